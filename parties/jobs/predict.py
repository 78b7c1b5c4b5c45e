"""An owner's side of a prediction."""

from vertree.core.protocols.jobs.predict import Prediction
from vertree.parties.jobs.opening import Opening
from vertree.parties.programs import program_for


def take_part(prediction: Prediction, opening: Opening) -> None:
    """Read this owner's file, and help predict its rows."""
    job, part, table = opening.begin_with_model(prediction, labelled=False)
    program_for(job).predict(prediction.question, part, table)

"""An owner's side of an evaluation."""

from vertree.core.protocols.jobs.evaluate import Evaluation
from vertree.parties.jobs.opening import Opening
from vertree.parties.programs import program_for


def take_part(evaluation: Evaluation, opening: Opening) -> None:
    """Read this owner's file with any label, and help measure the model."""
    job, part, table = opening.begin_with_model(evaluation, labelled=True)
    program_for(job).evaluate(evaluation.question, part, table)

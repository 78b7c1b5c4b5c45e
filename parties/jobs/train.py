"""An owner's side of a training."""

from vertree.core.protocols.jobs.train import Training
from vertree.parties.jobs.opening import Opening
from vertree.parties.programs import program_for
from vertree.parties.training import dataset_for


def take_part(training: Training, opening: Opening) -> None:
    """Read this owner's dataset, and train on it under the job's protocol."""
    dataset = dataset_for(training.settings, opening.admission.source, opening.site.name)
    job = opening.begin(dataset.labels is not None, dataset.notes)
    program_for(job).train(training.settings, dataset)

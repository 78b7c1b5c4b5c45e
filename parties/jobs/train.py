"""An owner's side of a training."""

from vertree.core.prepare.dataset import Dataset
from vertree.core.protocols.jobs.train import OnTrainingRows, Training
from vertree.parties.job import Job
from vertree.parties.jobs.opening import Opening
from vertree.parties.programs import program_for
from vertree.parties.training import dataset_for


def take_part(training: Training, opening: Opening) -> None:
    """Read this owner's dataset, and train on it under the job's protocol."""
    job, dataset = begin_with_dataset(training, opening)
    program_for(job).train(training.settings, dataset)


def begin_with_dataset(work: OnTrainingRows, opening: Opening) -> tuple[Job, Dataset]:
    """Read this owner's dataset as for a training, and begin the job."""
    dataset = dataset_for(work.settings, opening.admission.source, opening.site.name)
    return opening.begin(dataset.labels is not None, dataset.notes), dataset

"""An owner's side of a training."""

from dataclasses import replace

from vertree.core.prepare.dataset import Dataset
from vertree.core.protocols.jobs.train import OnTrainingRows, Training
from vertree.parties.job import Job
from vertree.parties.jobs.opening import Opening
from vertree.parties.programs import program_for
from vertree.parties.training import dataset_for
from vertree.parties.unfinished import Attempt


def take_part(training: Training, opening: Opening) -> None:
    """Read this owner's dataset, and train on it under the job's protocol."""
    opening.admission.check_room()
    job, dataset = begin_with_dataset(training, opening)
    if training.keeps_checkpoint:
        job = replace(
            job, attempt=Attempt(job.admission, job.site.name, job.terms, training, dataset)
        )
    program_for(job).train(training.settings, dataset)


def begin_with_dataset(work: OnTrainingRows, opening: Opening) -> tuple[Job, Dataset]:
    """Read this owner's dataset as for a training, and begin the job."""
    dataset = dataset_for(work.settings, opening.admission.source, opening.site.name)
    return opening.begin(dataset.labels is not None, dataset.notes), dataset

"""Which program an owner runs to train, predict or evaluate under a job's protocol."""

from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Question
from vertree.core.prepare.dataset import Dataset
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import imported
from vertree.core.tables.table import Table
from vertree.parties.half import OwnerJobs
from vertree.parties.job import Job
from vertree.parties.prediction import evaluate_openly, predict_openly
from vertree.parties.training import train_fold_by_fold


class _OpenJoinJobs(OwnerJobs):
    """The programs of the protocols that only grow trees, where owners learn their common rows."""

    def train(self, settings: JobSettings, dataset: Dataset) -> None:
        train_fold_by_fold(self.job, settings, dataset)

    def predict(self, question: Question, part: OwnerPart, table: Table) -> None:
        predict_openly(self.job, question, part, table)

    def evaluate(self, question: Question, part: OwnerPart, table: Table) -> None:
        evaluate_openly(self.job, question, part, table)


def program_for(job: Job) -> OwnerJobs:
    """The protocol's own programs if it has them, and otherwise those around an open join."""
    protocol = job.terms.protocol
    if protocol and protocol.has_own_jobs:
        program: OwnerJobs = imported(protocol.owner_half)(job)
        return program
    return _OpenJoinJobs(job)

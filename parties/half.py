"""What an owner's half of a protocol is given, and what it must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from vertree.core.errors import expect
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Question
from vertree.core.prepare.dataset import BinnedColumns, Dataset
from vertree.core.prepare.targets import Targets
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.tables.table import Table
from vertree.parties.job import Job


@dataclass(frozen=True)
class OwnerFold:
    """One fold of a training job, as one owner knows it."""

    job: Job
    settings: JobSettings
    rows: int
    """The number of training rows."""
    binned: BinnedColumns
    """This owner's bins for the training rows, in the job's order."""

    def check_level(self, level: int) -> None:
        """Refuse a level beyond the job's terms, counting from 0 at the root."""
        deepest = self.settings.tree.max_depth or self.rows
        expect(level < deepest, "a level beyond the job's max_depth was asked for")


class OwnerHalf(ABC):
    """An owner's half of a protocol, for one fold."""

    def __init__(self, fold: OwnerFold) -> None:
        self.fold = fold
        self.channel = fold.job.channel
        self.keys = fold.job.keys

    def disguised(self, targets: Targets) -> Targets:
        """At the label owner, return what a tree is grown on in place of the rows' `targets`."""
        return targets

    @abstractmethod
    def grow(self, name: str, targets: Targets | None) -> None:
        """Take part in growing one tree. Only the label owner has the rows' `targets`.

        `name` is the tree's, once in the job. Put it in every label and subject.

        This is a straight program over `self.channel`, of any number of rounds. It runs once,
        even if connections drop, and returns when the next message is not one of its protocol's.
        """


class OwnerJobs(ABC):
    """An owner's program for one whole job, once the keys are agreed."""

    def __init__(self, job: Job) -> None:
        self.job = job

    @abstractmethod
    def train(self, settings: JobSettings, dataset: Dataset) -> None:
        """Take part in training, and store this owner's part."""

    @abstractmethod
    def predict(self, question: Question, part: OwnerPart, table: Table) -> None:
        """Take part in predicting the rows of `table`. The label owner stores the predictions."""

    @abstractmethod
    def evaluate(self, question: Question, part: OwnerPart, table: Table) -> None:
        """Take part in measuring the model on `table`, which at the label owner has labels."""

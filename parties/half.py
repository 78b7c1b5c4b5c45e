"""What an owner's half of a protocol is given, and what it must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from vertree.core.errors import expect
from vertree.core.prepare.dataset import BinnedColumns
from vertree.core.prepare.folds import Fold
from vertree.core.prepare.targets import Targets
from vertree.core.protocols.terms import JobSettings
from vertree.core.system.arrays import Ints
from vertree.parties.job import Job


@dataclass(frozen=True)
class OwnerFold:
    """One fold of a training job, as one owner knows it."""

    job: Job
    settings: JobSettings
    fold: Fold
    train: Ints
    """(rows,): the training rows' places in the job's order."""
    binned: BinnedColumns

    @property
    def rows(self) -> int:
        """The number of training rows."""
        return len(self.train)

    @property
    def name(self) -> str:
        """Part of every label and subject, so that none serves two folds."""
        return f"fold {self.fold.number}{' trial' if self.fold.for_pruning else ''}"

    def check_level(self, level: int) -> None:
        """Refuse a level beyond the job's terms, counting from 0 at the root."""
        deepest = self.settings.tree.max_depth or self.rows
        expect(level < deepest, "a level beyond the job's max_depth was asked for")


class OwnerHalf(ABC):
    """An owner's half of a protocol, for one fold."""

    def __init__(self, fold: OwnerFold) -> None:
        self.fold, self.channel, self.keys = fold, fold.job.channel, fold.job.keys

    def disguised(self, targets: Targets) -> Targets:
        """At the label owner, what the tree is grown on. Held-out rows keep their true labels."""
        return targets

    @abstractmethod
    def grow(self, targets: Targets | None) -> None:
        """Take part in growing one tree. Only the label owner has `targets`.

        This is a straight program over `self.channel`, of any number of rounds. It runs once,
        even if connections drop, and returns when the next message is not one of its protocol's.
        """

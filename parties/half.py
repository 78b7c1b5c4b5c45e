"""What a protocol's half is given, and what it must offer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from vertree.core.crypto.agreement import Keys
from vertree.core.errors import expect
from vertree.core.prepare.dataset import Binned
from vertree.core.prepare.folds import Fold
from vertree.core.settings.training import JobSettings
from vertree.core.system.threads import ALL_THREADS, Threads
from vertree.parties.steps import Handlers, Order


@dataclass(frozen=True)
class Growth:
    """The growing of one tree, as one owner knows it."""

    keys: Keys
    settings: JobSettings
    fold: Fold
    binned: Binned
    shares_host: bool

    def neighbours(self, busy_owners: int) -> int:
        """Of the owners that take a step at the same time, those on this host."""
        return busy_owners if self.shares_host else 1

    def threads(self, busy_owners: int) -> Threads:
        return ALL_THREADS.shared_by(self.neighbours(busy_owners))

    @property
    def rows(self) -> int:
        return len(self.binned.train)

    @property
    def name(self) -> str:
        """Part of every label and subject, so that none serves two trees."""
        return f"fold {self.fold.number}{' trial' if self.fold.for_pruning else ''}"

    def check_level(self, level: int) -> None:
        """Counting from 0 at the root."""
        deepest = self.settings.tree.max_depth or self.rows
        expect(level < deepest, "a level beyond the job's max_depth was asked for")


class Half(ABC):
    """An owner's half of a protocol, for one tree."""

    def __init__(self, growth: Growth) -> None:
        self.growth = growth

    @staticmethod
    @abstractmethod
    def order(keys: Keys) -> Order:
        """The legal order of its steps for this owner, from `Prepare` on."""

    @abstractmethod
    def handlers(self) -> Handlers: ...

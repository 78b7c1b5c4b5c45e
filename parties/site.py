"""What an owner's jobs need from the place where it runs: data, policy, storage and an operator."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import Predictions
from vertree.core.protocols.terms import Terms
from vertree.core.settings.reading import ReadSettings
from vertree.core.tree.metrics import RegressionMetrics

Ending = Literal["finished", "failed", "abandoned"]
"""A job is abandoned when its coordinator falls silent, perhaps after committing the model."""


@dataclass(frozen=True)
class DataSource:
    data: Path | bytes
    """A file, or a table in Arrow's stream format."""
    reading: ReadSettings
    class_weight: dict[str, float] | None = None
    positive: str | None = None
    """The class that a threshold is about."""


@dataclass(frozen=True)
class Matching:
    """For this owner's operator alone."""

    rows: int
    common: int
    id_pattern: str
    header: tuple[str, ...]

    @property
    def is_poor(self) -> bool:
        return self.common < self.rows / 2


class Desk(ABC):
    shares_host = False
    """Whether the other owners draw on the same cores and memory."""

    def __init__(self, name: str, identity: Identity, coordinator: Certificate) -> None:
        self.name, self.identity, self.coordinator = name, identity, coordinator

    @abstractmethod
    def admit(self, terms: Terms) -> tuple[Sequence[Certificate], DataSource]:
        """Each owner's pinned certificate and the data to use, or a `RefusalError`."""

    @abstractmethod
    def admit_roles(self, terms: Terms, label_owner: int) -> None:
        """Called once the owners have said who holds the label. May refuse the job."""

    @abstractmethod
    def aligned(self, terms: Terms, matching: Matching) -> None:
        """Called before anything about the cells leaves. May refuse the job."""

    @abstractmethod
    def part(self, terms: Terms, model_job: str) -> OwnerPart: ...

    @abstractmethod
    def stage(self, terms: Terms, part: OwnerPart) -> None: ...

    @abstractmethod
    def deliver(self, terms: Terms, result: Predictions | RegressionMetrics) -> None: ...

    @abstractmethod
    def answering(self, job: str, step: str) -> None:
        """Called before the first answer to each kind of step leaves."""

    @abstractmethod
    def note(self, job: str, text: str) -> None:
        """For this owner's operator alone, so it may quote the data."""

    @abstractmethod
    def ended(self, job: str, terms: Terms | None, ending: Ending, cause: Exception | None) -> None:
        """Called once, perhaps while a step of the job is still under way."""

"""What the parties of a local job are told, and what they report back to their one user."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.rounds import Traffic
from vertree.core.errors import InputError, VertreeError
from vertree.core.model.parts import CoordinatorPart, OwnerPart
from vertree.core.model.predictions import Predictions
from vertree.core.protocols.terms import Terms
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.progress import Progress
from vertree.core.tree.metrics import Metrics, RegressionMetrics
from vertree.parties.site import Matching


class LocalMessage(BaseModel):
    """Passes between the launcher and a party as a line of JSON."""

    model_config = ConfigDict(
        ser_json_bytes="base64",
        val_json_bytes="base64",
        ser_json_inf_nan="constants",
        defer_build=True,
    )


class OwnerSetup(LocalMessage):
    name: str
    path: Path | None = None
    arrow: bytes = b""
    """The table, if it is in no file."""
    reading: ReadSettings
    class_weight: dict[str, float] | None = None
    positive: str | None = None
    part: OwnerPart | None = None

    @classmethod
    def of(cls, name: str, data: Path | bytes, reading: ReadSettings) -> Self:
        if isinstance(data, bytes):
            return cls(name=name, arrow=data, reading=reading)
        return cls(name=name, path=data, reading=reading)


class CoordinatorSetup(LocalMessage):
    terms: Terms
    part: CoordinatorPart | None = None
    verdicts: tuple[int, ...] = ()


class Report(LocalMessage):
    fault: str | None = None
    bad_input: bool = False
    cpu_seconds: float = 0.0
    peak_memory: int = 0

    def blame(self, error: Exception, party: str) -> None:
        self.bad_input = isinstance(error, InputError)
        expected = isinstance(error, VertreeError)
        self.fault = str(error) if expected else f"{party} met a fault: {error!r}"


class OwnerReport(Report):
    abandoned: bool = False
    notes: list[str] = []
    matching: Matching | None = None
    part: OwnerPart | None = None
    result: Predictions | RegressionMetrics | None = None


class CoordinatorReport(Report):
    alignment: Alignment | None = None
    traffic: Traffic = Traffic()
    part: CoordinatorPart | None = None
    fit_seconds: float = 0.0
    scores: Metrics | None = None


class Reports(LocalMessage):
    coordinator: CoordinatorReport
    owners: dict[str, OwnerReport]
    startup_cpu_seconds: float = 0.0

    def checked(self) -> Self:
        """Raise the job's failure, in the words of the party that knows its cause best."""
        matchings = {name: it.matching for name, it in self.owners.items() if it.matching}
        if self.coordinator.fault is None:
            return self
        if matchings and not any(matching.common for matching in matchings.values()):
            raise InputError(f"no ID is common to all owners. {id_patterns(matchings)}")
        for report in (*self.owners.values(), self.coordinator):
            if report.fault:
                raise (InputError if report.bad_input else VertreeError)(report.fault)
        return self


def id_patterns(matchings: dict[str, Matching]) -> str:
    return "IDs at " + "; at ".join(f"{name}: {it.id_pattern}" for name, it in matchings.items())


Backend = Callable[[CoordinatorSetup, Sequence[OwnerSetup], Progress], Reports]
"""A way to bring the parties together."""

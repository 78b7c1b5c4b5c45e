"""What the parties of a local job are told, and what they report back to their one user."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, field_serializer, field_validator

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.traffic import Traffic
from vertree.core.assessment.segments import Measurement
from vertree.core.errors import InputError, VertreeError
from vertree.core.model.findings import AnyFinding
from vertree.core.model.parts import CoordinatorPart, OwnerPart
from vertree.core.model.predictions import Predictions
from vertree.core.prepare.id_habits import IdStyle, side_by_side
from vertree.core.protocols.terms import Terms
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.sources import PostgresDatabase, SqliteFile, source_of
from vertree.core.system.progress import Progress
from vertree.core.tree.metrics import Metrics
from vertree.parties.site import Matching


class LocalMessage(BaseModel):
    """Passes between the launcher and a party as a line of JSON."""

    model_config = ConfigDict(
        ser_json_bytes="base64",
        val_json_bytes="base64",
        ser_json_inf_nan="constants",
        defer_build=True,
    )


def arrow_bytes(table: pa.Table) -> bytes:
    """A table in Arrow's stream format, for another process."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def arrow_table(data: bytes) -> pa.Table:
    """Read a table that `arrow_bytes` wrote."""
    return pa.ipc.open_stream(data).read_all()


class OwnerSetup(LocalMessage):
    """An owner's data, and its part of the model if the job uses one."""

    name: str
    data: Any
    """A `Path`, a `Database`, or an Arrow table, which becomes bytes only to leave this process."""
    reading: ReadSettings
    class_weight: dict[str, float] | None = None
    part: OwnerPart | None = None
    unfinished: Path | None = None
    """The folder for its record of a training that keeps a checkpoint."""

    @field_serializer("data", when_used="json")
    def _write_data(self, data: Path | pa.Table) -> dict[str, str]:
        if isinstance(data, Path):
            return {"path": str(data)}
        if isinstance(data, SqliteFile):
            return {"url": str(data)}
        if isinstance(data, PostgresDatabase):
            return {"url": data.secret_url()}  # The line to this owner's process is private.
        return {"arrow": b64encode(arrow_bytes(data)).decode()}

    @field_validator("data")
    @classmethod
    def _read_data(cls, data: Any) -> Path | pa.Table:
        if not isinstance(data, dict):
            return data
        if "url" in data:
            return source_of(data["url"])
        return Path(data["path"]) if "path" in data else arrow_table(b64decode(data["arrow"]))


class CoordinatorSetup(LocalMessage):
    """The job's terms, and the coordinator's part of the model if the job uses one."""

    terms: Terms
    part: CoordinatorPart | None = None
    verdicts: tuple[int, ...] = ()
    """For an evaluation, the class that each leaf predicts."""
    checkpoint: Path | None = None
    """The folder of a training that keeps one."""


class Report(LocalMessage):
    """How a job ended at one party, and what it cost there."""

    fault: str | None = None
    bad_input: bool = False
    cpu_seconds: float = 0.0
    peak_memory: int = 0

    def blame(self, error: Exception, party: str) -> None:
        """Record the error that ended the job."""
        self.bad_input = isinstance(error, InputError)
        expected = isinstance(error, VertreeError)
        self.fault = str(error) if expected else f"{party} met a fault: {error!r}"


class OwnerReport(Report):
    """All that an owner would have told its own operator."""

    abandoned: bool = False
    notes: list[str] = []
    matching: Matching | None = None
    columns: list[str] = []
    part: OwnerPart | None = None
    result: Predictions | Metrics | Measurement | None = Field(
        default=None, union_mode="left_to_right"
    )
    """Trying the other kinds on long predictions would take far longer than reading them."""
    finding: AnyFinding | None = None


class CoordinatorReport(Report):
    """All that the coordinator would have told its own operator."""

    alignment: Alignment | None = None
    has_no_overlap: bool = False
    has_few_matches: bool = False
    traffic: Traffic = Traffic()
    part: CoordinatorPart | None = None
    fit_seconds: float = 0.0
    measured: Measurement | None = None
    finding: AnyFinding | None = None


class Reports(LocalMessage):
    """Every party's report."""

    coordinator: CoordinatorReport
    owners: dict[str, OwnerReport]
    startup_cpu_seconds: float | None = None
    """What the parties' parent spent on imports. None if they are threads of the launcher."""

    @property
    def id_styles(self) -> dict[str, IdStyle]:
        """How each owner that got as far as matching writes its IDs."""
        return {
            name: report.matching.ids for name, report in self.owners.items() if report.matching
        }

    def checked(self) -> Self:
        """Raise the job's failure, in the words of the party that knows its cause best."""
        if self.coordinator.fault is None:
            return self
        if self.coordinator.has_no_overlap or self.coordinator.has_few_matches:
            styles = self.id_styles
            pairs = list(combinations(styles, 2))
            raise InputError(f"{self.coordinator.fault}. {side_by_side(styles, pairs)}")
        for report in (*self.owners.values(), self.coordinator):
            if report.fault:
                raise (InputError if report.bad_input else VertreeError)(report.fault)
        return self


Backend = Callable[[CoordinatorSetup, Sequence[OwnerSetup], Progress], Reports]
"""A way to bring the parties together."""

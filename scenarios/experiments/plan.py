"""A plan file: some tables, and the axes to cross them with."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from vertree.core.protocols.protocol import ProtocolName
from vertree.core.settings.base import Name, Settings, only
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TreeSettings
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.table import Table
from vertree.scenarios.data import builtin
from vertree.scenarios.local.network import NETWORKS, Network

T = TypeVar("T")
Axis = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]
Deal = Literal["blocks", "random", "skewed"]
Count = Annotated[int, Field(ge=2)]


def _named_network(value: Any) -> Any:
    if isinstance(value, str) and value not in ("local", *NETWORKS):
        raise ValueError("should be local, lan, wan or {latency_ms = …, mbit_per_s = …}")
    return NETWORKS.get(value) if isinstance(value, str) else value


class Synthetic(Settings):
    rows: int = Field(default=10_000, ge=10)
    columns: int = Field(default=30, ge=4, le=10_000)
    classes: int = Field(default=2, ge=2, le=1_000)


class TableSource(ReadSettings):
    data: Path | None = None
    bundled: builtin.Bundled | None = None
    synthetic: Synthetic | None = None

    @property
    def sources(self) -> int:
        return sum(source is not None for source in (self.data, self.bundled, self.synthetic))

    @property
    def title(self) -> str:
        return self.data.name if self.data else self.bundled or "synthetic"

    def checked(self) -> Self:
        if self.sources != 1:
            raise ValueError("a table needs exactly one of data, bundled and synthetic")
        if self.data and self.label is None:
            raise ValueError("label must name the column to predict")
        return self

    def read(self) -> Table:
        if self.data:
            return read_table(self.data, only(ReadSettings, self)).labelled()
        if self.bundled:
            return builtin.bundled(self.bundled)
        return builtin.synthetic(**dict(self.synthetic or ()))


class Grid(Settings):
    owners: Axis[Count] = (2,)
    taking_part: Axis[Count] | None = Field(default=None, description="Only the first k owners.")
    deal: Axis[Deal] = ("blocks",)
    protocol: Axis[ProtocolName] = ("shuffle",)
    learner: Axis[str] | None = None
    rows: Axis[Count] | None = None
    key_bits: Axis[int] = (2048,)
    network: Axis[Annotated[Network | None, BeforeValidator(_named_network)]] = (None,)
    repeats: int = Field(default=1, ge=1)


class Plan(TableSource):
    tables: dict[Name, Annotated[TableSource, AfterValidator(TableSource.checked)]] = {}
    test_fraction: float = Field(default=0.25, gt=0, lt=1)
    seed: int = Field(default=0, ge=0, lt=2**62)
    audit: bool = False
    tree: TreeSettings = Field(default_factory=TreeSettings)
    grid: Grid = Field(default_factory=Grid)

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        if self.tables and self.model_fields_set & TableSource.model_fields.keys():
            raise ValueError("with [tables], each table's settings go under its own name")
        return self if self.tables else self.checked()

    @property
    def named_tables(self) -> dict[str, TableSource]:
        return self.tables or {self.title: self}

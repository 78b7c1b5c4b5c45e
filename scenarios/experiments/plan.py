"""A plan file: some tables, and the axes to cross them with."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from vertree.core.errors import InputError
from vertree.core.prepare.special_columns import read_for_training
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import PROTOCOLS, ProtocolName
from vertree.core.settings.base import Name, Settings, only, parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.sources import Database, SourceSetting
from vertree.core.settings.training import LEARNERS, TreeSettings
from vertree.core.system.arrays import Flags
from vertree.core.tables.table import Table
from vertree.scenarios.audit.findings import AttackOptions, configured
from vertree.scenarios.data import builtin
from vertree.scenarios.data.dealing import Correlation, Imbalance
from vertree.scenarios.local.network import NETWORKS, Network

T = TypeVar("T")
Axis = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]
Deal = Literal["blocks", "random", "skewed"]
NoiseOn = Literal["columns", "label", "both"]
Count = Annotated[int, Field(ge=2)]
Epsilon = Annotated[
    Annotated[float, Field(gt=0, allow_inf_nan=False)] | None,
    BeforeValidator(lambda value: None if value in ("none", math.inf) else value),
]
_KEYS_BESIDE_AXES = ("audit", "audit_repeats", "plot_over")


def _named_network(value: Any) -> Any:
    if isinstance(value, str) and value not in ("local", *NETWORKS):
        raise ValueError("should be local, lan, wan or {latency_ms = …, mbit_per_s = …}")
    return NETWORKS.get(value) if isinstance(value, str) else value


class Synthetic(Settings):
    """The size of a generated table."""

    rows: int = Field(default=10_000, ge=10)
    columns: int = Field(default=30, ge=4, le=10_000)
    classes: int = Field(default=2, ge=2, le=1_000)


class TableSource(ReadSettings):
    """Where one table comes from, and how to read it."""

    data: SourceSetting | None = None
    bundled: builtin.Bundled | None = None
    synthetic: Synthetic | None = None

    @property
    def sources(self) -> int:
        """How many of `data`, `bundled` and `synthetic` are set."""
        return sum(source is not None for source in (self.data, self.bundled, self.synthetic))

    @property
    def title(self) -> str:
        """The table's name in the results, if the plan gives it none."""
        if isinstance(self.data, Database):
            return Path(str(self.data).partition("?")[0]).name
        return self.data.name if self.data else self.bundled or "synthetic"

    def checked(self) -> Self:
        """This source, or a `ValueError` if it does not name one labelled table."""
        if self.sources != 1:
            raise ValueError("a table needs exactly one of data, bundled and synthetic")
        if self.data and self.label is None:
            raise ValueError("label must name the column to predict")
        if not self.data and (self.weight is not None or self.hold_out):
            raise ValueError("weight and hold_out name columns of a file, so they need data")
        return self

    def read(self) -> tuple[Table, Flags | None]:
        """The table's labelled rows, and the (rows,) of them that its `hold_out` picks."""
        if self.data:
            table, held = read_for_training(self.data, only(ReadSettings, self))
            assert table.label is not None
            return table.labelled(), None if held is None else held[~table.label.missing]
        if self.bundled:
            return builtin.bundled(self.bundled), None
        return builtin.synthetic(**dict(self.synthetic or ())), None


class Grid(Settings):
    """A plan's axes, each a value or a list. Any setting or option of a job or its
    tree may be one."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Axis[Any]] = Field(init=False)

    owners: Axis[Count] = (2,)
    taking_part: Axis[Count] | None = Field(default=None, description="Only the first k owners.")
    deal: Axis[Deal] | None = None
    imbalance: Axis[Imbalance] | None = None
    correlation: Axis[Correlation] | None = None
    noise: Axis[Epsilon] | None = Field(default=None, description='ε, or "none".')
    noise_on: Axis[NoiseOn] = Field(
        default=("columns",), description="Every column of the partners, the label, or both."
    )
    protocol: Axis[ProtocolName] | None = None
    learner: Axis[str] | None = None
    rows: Axis[Count] | None = None
    overlap: Axis[Annotated[float, Field(gt=0, le=1)]] | None = Field(
        default=None, description="The share of the label owner's rows that its partners have."
    )
    network: Axis[Annotated[Network | None, BeforeValidator(_named_network)]] = (None,)
    repeats: int = Field(default=1, ge=1)

    @classmethod
    def known_keys(cls) -> list[str]:
        """The grid's own axes, and then every setting and option."""
        keys = [*cls.model_fields, *JobSettings.known_keys(), *TreeSettings.known_keys()]
        return [key for key in keys if key != "tree"]

    @model_validator(mode="after")
    def _check_noise(self) -> Self:
        if "noise_on" in self.model_fields_set and not self.noise:
            raise ValueError("noise_on needs noise, which gives ε")
        return self

    @property
    def optional_axes(self) -> list[str]:
        """The grid's own axes that results.csv lists only if the plan uses them."""
        used = [key for key in ("overlap", "imbalance", "correlation") if getattr(self, key)]
        return [*used, "noise", "noise_on"] if self.noise else used

    @property
    def has_label_noise(self) -> bool:
        """Whether any cell puts noise on the label."""
        return any(self.noise or ()) and self.noise_on != ("columns",)

    def dealings(self) -> list[dict[str, Any]]:
        """The fields of a cell for each way to deal. The three axes add up, and are not crossed."""
        dealings: list[dict[str, Any]] = [{"deal": deal} for deal in self.deal or ()]
        dealings += [{"deal": "unequal", "imbalance": value} for value in self.imbalance or ()]
        dealings += [
            {"deal": "correlated", "correlation": value} for value in self.correlation or ()
        ]
        return dealings or [{"deal": "blocks"}]

    def noises(self) -> list[dict[str, Any]]:
        """The fields of a cell for each ε and each thing to apply it to."""
        noises: list[dict[str, Any]] = []
        for epsilon in self.noise or [None]:
            noises += (
                [{"noise": epsilon, "noise_on": on} for on in self.noise_on] if epsilon else [{}]
            )
        return noises

    @property
    def setting_axes(self) -> dict[str, tuple[Any, ...]]:
        """The values of each axis that is a setting or an option, but protocol and learner."""
        return dict(self.model_extra or {})


class Plan(TableSource):
    """A plan file. Protocols' options may stand at its top level, as in a scenario."""

    model_config = ConfigDict(extra="allow")

    tables: dict[Name, Annotated[TableSource, AfterValidator(TableSource.checked)]] = {}
    test_fraction: float = Field(default=0.25, gt=0, lt=1)
    seed: int = Field(default=0, ge=0, lt=2**62)
    audit: bool | tuple[str, ...] = Field(default=False, description="Or the attacks to run.")
    audit_repeats: Literal["first", "all"] = "first"
    plot_over: str | None = Field(default=None, description="The plots' numeric axis.")
    attacks: dict[str, dict[str, Any]] = {}
    tree: TreeSettings = Field(default_factory=TreeSettings)
    grid: Grid = Field(default_factory=Grid)

    @classmethod
    def known_keys(cls) -> list[str]:
        """The plan's own keys, and then every protocol's options."""
        options = (key for key in JobSettings.known_keys() if key not in JobSettings.model_fields)
        return [*cls.model_fields, *options]

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        if self.tables and self.model_fields_set & TableSource.model_fields.keys():
            raise ValueError("with [tables], each table's settings go under its own name")
        return self if self.tables else self.checked()

    @model_validator(mode="after")
    def _check_holding_out(self) -> Self:
        has_fraction = "test_fraction" in {*self.model_fields_set, *self.grid.setting_axes}
        if has_fraction and all(source.hold_out for source in self.named_tables.values()):
            raise ValueError("hold_out takes the place of test_fraction, so leave that out")
        return self

    @model_validator(mode="after")
    def _check_attacks(self) -> Self:
        if self.audit or self.attacks:
            configured({name: {} for name in self.only_attacks} | self.attacks)
        return self

    @property
    def only_attacks(self) -> tuple[str, ...]:
        """The attacks that `audit` names. It is empty if the audit runs them all, or none."""
        return () if isinstance(self.audit, bool) else self.audit

    @property
    def named_tables(self) -> dict[str, TableSource]:
        """Every table, under the name that the results give it."""
        return self.tables or {self.title: self}

    def overridden(
        self, tree: Mapping[str, Any], axes: Mapping[str, Any], attacks: AttackOptions
    ) -> Self:
        """A checked copy with these tree settings, grid axes and attacks' options.

        Each replaces what the plan says of the same key. `axes` may also hold `audit`,
        `audit_repeats` and `plot_over`.
        """
        values = self.model_dump(exclude_unset=True)
        grid = {key: axis for key, axis in values.get("grid", {}).items() if key not in tree}
        values["grid"] = {**grid, **axes}
        values |= {key: values["grid"].pop(key) for key in _KEYS_BESIDE_AXES if key in axes}
        values["tree"] = {**values.get("tree", {}), **tree}
        values["attacks"] = {
            name: {**self.attacks.get(name, {}), **attacks.get(name, {})}
            for name in (*self.attacks, *attacks)
        }
        return parse(type(self), values)

    def jobs(self) -> list[JobSettings]:
        """The settings of each job that the grid asks for, with the seed of its first repeat.

        Raises `InputError` at an impossible combination, or at an axis that no job takes.
        """
        return [job.for_local_job()[0].spelled_out() for job in self._jobs_as_written()]

    def notes(self) -> list[str]:
        """Why some cells of a plan that names no protocol do not run under the default, and
        what noise on the label does to the scores."""
        notes = [note for job in self._jobs_as_written() for note in job.for_local_job()[1]]
        if self.grid.has_label_noise:
            notes.append("held-out labels get noise too, so scores understate those cells' models")
        return list(dict.fromkeys(notes))

    def _jobs_as_written(self) -> list[JobSettings]:
        jobs = []
        unused = self.grid.setting_axes
        learners = self.grid.learner or [self.tree.learner]
        for learner, protocol in product(learners, self.grid.protocol or [None]):
            options = PROTOCOLS[protocol or JobSettings().protocol].options
            job_keys = {*JobSettings.model_fields, *options.model_fields}
            tree_keys = {*TreeSettings.model_fields, *LEARNERS[learner].options.model_fields}
            unused = {key: unused[key] for key in unused if key not in job_keys | tree_keys}
            for point in self._points(job_keys | tree_keys):
                job: dict[str, Any] = {"test_fraction": self.test_fraction, "seed": self.seed}
                job |= {"protocol": protocol} if protocol else {}
                job |= self.model_extra or {}
                job |= {key: point[key] for key in point if key in job_keys}
                tree = self.tree.model_dump(exclude_unset=True) | {"learner": learner}
                tree |= {key: point[key] for key in point if key in tree_keys}
                jobs.append(parse(JobSettings, job | {"tree": tree}, "grid"))
        if unused:
            key = next(iter(unused))
            takers = " or ".join(JobSettings.takers_of(key) + TreeSettings.takers_of(key))
            raise InputError(f"grid: no cell takes {key}, which is an option of {takers}")
        if not all(job.test_fraction for job in jobs):
            raise InputError("grid: test_fraction must be above 0, or a cell has no held-out rows")
        return jobs

    def _points(self, keys: set[str]) -> Iterator[dict[str, Any]]:
        """Every combination of values on those setting axes that are among `keys`."""
        axes = {key: values for key, values in self.grid.setting_axes.items() if key in keys}
        for values in product(*axes.values()):
            yield dict(zip(axes, values, strict=True))

"""The cells of a plan's grid, each of which is one job, and what is stored of a cell's run."""

import json
from hashlib import sha256
from itertools import product
from typing import Any, Literal

from vertree.core.errors import InputError, RefusalError
from vertree.core.model.parts import Record
from vertree.core.prepare.dataset import Dataset, identifies_rows
from vertree.core.prepare.folds import Fold
from vertree.core.prepare.labels import ClassLabels
from vertree.core.protocols.job_settings import JobSettings, check_served
from vertree.core.protocols.terms import MAX_OWNERS
from vertree.core.render.summary import Json
from vertree.core.settings.base import only
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.data.dealing import check_searchable
from vertree.scenarios.data.split import cut
from vertree.scenarios.experiments.plan import Deal, NoiseOn, Plan, TableSource
from vertree.scenarios.experiments.provenance import Uses
from vertree.scenarios.local.messages import arrow_bytes
from vertree.scenarios.local.network import NETWORKS, Network

MAIN_SETTINGS = (
    "protocol",
    "learner",
    "max_depth",
    "min_leaf",
    "max_bins",
    "prune",
    "test_fraction",
    "key_bits",
)
"""The settings that every results.csv lists."""


class Cell(Record):
    """One job of an experiment: a table, how it is dealt out, a network and the job's settings."""

    table: str
    table_digest: str
    reading: ReadSettings
    rows: int
    owners: int
    taking_part: int
    deal: Deal | Literal["unequal", "correlated"]
    imbalance: float | None = None
    correlation: float | None = None
    noise: float | None = None
    """The ε of randomised response, on each thing that `noise_on` names."""
    noise_on: NoiseOn | None = None
    overlap: float = 1.0
    """The fraction of the rows that the label owner's partners have. All have the same rows."""
    network: Network | None
    repeat: int
    """Which repeat of its point in the grid this is, counted from 1."""
    settings: JobSettings
    audit: bool
    attacks: dict[str, Json]
    """The attacks' options, if the cell is audited."""
    only_attacks: tuple[str, ...] = ()
    """The attacks that the audit runs, if not all."""

    def key(self, code: str = "") -> str:
        """A hash of the cell, its table's contents, and the digest of the code that runs it."""
        return sha256((self.model_dump_json() + code).encode()).hexdigest()[:16]

    @property
    def uses(self) -> Uses:
        """The protocol, the learner and whether it is audited, which decide the code
        that it runs."""
        return self.settings.protocol, self.settings.tree.learner, self.audit

    def setting(self, key: str) -> Any:
        """A setting or option as a number or text. None if the cell's job does not take it."""
        job = self.settings.model_dump(mode="json")
        axes = self.model_dump(include={"overlap", "imbalance", "correlation", "noise", "noise_on"})
        value = (job | job["tree"] | axes).get(key)
        return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value

    def axes(self) -> Json:
        """The columns with which every results.csv begins."""
        return {
            "table": self.table,
            "rows": self.rows,
            "owners": self.owners,
            "taking_part": self.taking_part,
            "deal": self.deal,
            **{key: self.setting(key) for key in MAIN_SETTINGS},
            "network": _network_name(self.network),
            "repeat": self.repeat,
            "seed": self.settings.seed,
        }


class CellResult(Record):
    """What is stored of a cell."""

    format: Literal[1] = 1
    error: str | None = None
    result: Json = {}
    pooled_metrics: Json = {}
    pooled_score: float | None = None
    """The verdict's metric for the model of all columns pooled."""
    dealt: dict[str, float] = {}
    """The imbalance and the correlation that a tuned dealing reached, by column of results.csv."""
    equals_pooled: bool | None = None
    audit: Json | None = None
    tree_svg: str = ""
    """A picture of the single tree, or of a boosted model's first tree."""
    versions: dict[str, str] = {}
    code: str = ""
    """The digest of the code that made it. Empty if that is not known."""


def cells_of(plan: Plan, name: str, source: TableSource) -> tuple[bytes, list[Cell]]:
    """A table's Arrow bytes and its cells. An impossible cell is an error, before any has run."""
    grid = plan.grid
    jobs = plan.jobs()
    table, held = source.read()
    if held is not None:
        jobs = [job.changed(test_fraction=0) for job in jobs]
    usable = [
        place for place, column in enumerate(table.columns) if not identifies_rows(column, source)
    ]
    if (owners := max(grid.owners)) > min(len(usable), MAX_OWNERS):
        raise InputError(f"grid: {owners} owners cannot share the {len(usable)} columns of {name}")
    if (taking_part := max(grid.taking_part or [0])) > owners:
        raise InputError(f"grid: {taking_part} of {owners} owners cannot take part")
    if (rows := max(grid.rows or [0])) > len(table):
        raise InputError(f"grid: {name} has {len(table):,} labelled rows, not {rows:,}")
    if grid.correlation:
        check_searchable(len(usable))
    reading = only(ReadSettings, source)
    for job in jobs:
        dataset = Dataset(table, job, reading, held)
        _check_possible(job, dataset, name)
        if grid.has_label_noise and not isinstance(dataset.labels, ClassLabels):
            raise InputError(f"grid: the label of {name} is a number, so it cannot have noise")
    portion = cut(table, reading, {name: usable}, held)[name]
    data = arrow_bytes(portion.arrow())
    table_digest = sha256(data).hexdigest()
    participation = [
        (owners, taking_part)
        for owners in grid.owners
        for taking_part in grid.taking_part or [owners]
        if taking_part <= owners
    ]
    samples = grid.rows or [len(table)]
    dealings = product(grid.dealings(), grid.overlap or [1.0], grid.noises())
    points = product(range(grid.repeats), samples, grid.network, dealings, participation, jobs)
    cells = []
    for repeat, rows, network, (dealing, overlap, noise), (owners, taking_part), job in points:
        audited = bool(plan.audit) and (repeat == 0 or plan.audit_repeats == "all")
        cell = Cell(
            table=name,
            table_digest=table_digest,
            reading=portion.reading,
            rows=rows,
            owners=owners,
            taking_part=taking_part,
            overlap=overlap,
            network=network,
            repeat=repeat + 1,
            settings=job.changed(seed=job.seed + repeat),
            audit=audited,
            attacks=plan.attacks if audited else {},
            only_attacks=plan.only_attacks if audited else (),
            **dealing,
            **noise,
        )
        cells.append(cell)
    return data, cells


def _check_possible(job: JobSettings, dataset: Dataset, table: str) -> None:
    try:
        check_served(job, dataset)
        dataset.sampler.uses(Fold())
    except RefusalError as error:
        raise InputError(f"grid: on {table}, {error}") from None


def _network_name(network: Network | None) -> str:
    if network is None:
        return "local"
    for name, named in NETWORKS.items():
        if dict(named) == dict(network):
            return name
    return f"{network.latency_ms:g} ms at {network.mbit_per_s:g} Mbit/s"

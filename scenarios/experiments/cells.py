"""One cell of a grid: what it is, and running it. A cell needs nothing but its table's bytes."""

import json
import math
import platform
from dataclasses import replace
from functools import partial
from hashlib import sha256
from importlib import metadata
from itertools import product
from typing import Any, Literal

import numpy as np

from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.fit.pooled import POOLED
from vertree.core.model.parts import Record
from vertree.core.model.storage import Model
from vertree.core.prepare.dataset import Dataset, identifies_rows
from vertree.core.prepare.folds import Fold
from vertree.core.prepare.special_columns import read_for_training
from vertree.core.protocols.terms import MAX_OWNERS, JobSettings, check_served
from vertree.core.render.naming import name_tree
from vertree.core.render.pictures import as_svg
from vertree.core.render.summary import Json, column_importance
from vertree.core.settings.base import only
from vertree.core.settings.reading import ReadSettings
from vertree.scenarios.audit.findings import audit
from vertree.scenarios.data.split import blocks, cut
from vertree.scenarios.experiments.plan import Deal, Plan, TableSource
from vertree.scenarios.experiments.provenance import Uses, code_digest
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import OwnerSetup, arrow_bytes, arrow_table
from vertree.scenarios.local.network import NETWORKS, Network
from vertree.scenarios.train import fit_scenario, train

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
    deal: Deal
    overlap: float = 1.0
    """The share of the rows that the label owner's partners have. They all have the same."""
    network: Network | None
    repeat: int
    """Counted from 1."""
    settings: JobSettings
    audit: bool
    attacks: dict[str, Json]
    """The attacks' options, if the cell is audited."""

    def key(self, code: str = "") -> str:
        """A hash of the cell, its table's contents, and the digest of the code that runs it."""
        return sha256((self.model_dump_json() + code).encode()).hexdigest()[:16]

    @property
    def uses(self) -> Uses:
        """What decides which code the cell runs."""
        return self.settings.protocol, self.settings.tree.learner, self.audit

    def setting(self, key: str) -> Any:
        """A setting or option as a number or text. None if the cell's job does not take it."""
        job = self.settings.model_dump(mode="json")
        value = (job | job["tree"] | {"overlap": self.overlap}).get(key)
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
    equals_pooled: bool | None = None
    audit: Json | None = None
    tree_svg: str = ""
    """Of the single tree, or the first of a boosted model."""
    versions: dict[str, str] = {}
    code: str = ""
    """The digest of the code that made it. Empty if that is not known."""


def cells_of(plan: Plan, name: str, source: TableSource) -> tuple[bytes, list[Cell]]:
    """A table's Arrow bytes and its cells. An impossible cell is an error, before any has run."""
    grid, jobs, (table, held) = plan.grid, plan.jobs(), source.read()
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
    reading = only(ReadSettings, source)
    for job in jobs:
        _check_possible(job, Dataset(table, job, reading, held), name)
    share = cut(table, reading, {name: usable}, held)[name]
    data = arrow_bytes(share.arrow())
    table_digest = sha256(data).hexdigest()
    participation = [
        (owners, taking_part)
        for owners in grid.owners
        for taking_part in grid.taking_part or [owners]
        if taking_part <= owners
    ]
    samples = grid.rows or [len(table)]
    dealings = product(grid.deal, grid.overlap or [1.0])
    points = product(range(grid.repeats), samples, grid.network, dealings, participation, jobs)
    cells = []
    for repeat, rows, network, (deal, overlap), (owners, taking_part), job in points:
        audited = plan.audit and repeat == 0
        cell = Cell(
            table=name,
            table_digest=table_digest,
            reading=share.reading,
            rows=rows,
            owners=owners,
            taking_part=taking_part,
            deal=deal,
            overlap=overlap,
            network=network,
            repeat=repeat + 1,
            settings=job.changed(seed=job.seed + repeat),
            audit=audited,
            attacks=plan.attacks if audited else {},
        )
        cells.append(cell)
    return data, cells


def run_cell(cell_json: str, data: bytes) -> str:
    """Run a `Cell` on its table's Arrow bytes, and give its `CellResult`, which may be a failure.

    Both are JSON, so that a cluster's workers exchange no objects of ours.
    """
    code = ""
    try:
        cell = Cell.model_validate_json(cell_json)
        code = code_digest(cell.uses)
        outcome = _run(cell, data)
        code_digest(cell.uses)  # Raises if the code was edited while the cell ran.
    except Exception as error:
        outcome = CellResult(error=str(error) if isinstance(error, VertreeError) else repr(error))
    versions = {name: metadata.version(name) for name in ("vertree", "grpcio", "numpy", "gmpy2")}
    versions["python"] = platform.python_version()
    return outcome.model_copy(update={"versions": versions, "code": code}).model_dump_json()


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


def _run(cell: Cell, data: bytes) -> CellResult:
    everyone = _dealt_out(cell, data)
    setups = everyone[: cell.taking_part]
    result = train(cell.settings, setups, partial(as_processes, network=cell.network))
    reference = fit_scenario(cell.settings, setups)
    everything = (
        reference if cell.taking_part == cell.owners else fit_scenario(cell.settings, everyone)
    )
    if cell.network:
        delay = cell.network.delay(result.cost["trips"], result.cost["critical_bytes"])
        result.cost["network_seconds"] = delay
    return CellResult(
        result={
            key: value
            for key, value in result.as_json().items()
            if key not in ("tree", "trees", "subtrees")
        },
        pooled_metrics=everything.metrics["test"],
        equals_pooled=_are_equal(result.model, reference.model),
        audit=audit(cell.settings, setups, cell.attacks) if cell.audit else None,
        tree_svg=as_svg(name_tree(result.model)) if cell.repeat == 1 else "",
    )


def _dealt_out(cell: Cell, data: bytes) -> list[OwnerSetup]:
    """Every owner's share of the cell's sample, whether or not it takes part."""
    generator = np.random.default_rng(cell.settings.seed)
    table, held = read_for_training(arrow_table(data), cell.reading)
    rows = np.sort(generator.permutation(len(table))[: cell.rows])
    table, held = table.take(rows), None if held is None else held[rows]
    order = list(range(len(table.columns)))
    if cell.deal == "random":
        generator.shuffle(order)
    elif cell.deal == "skewed":
        (whole,) = cut(table, cell.reading, {POOLED: order}, held).values()
        model = fit_scenario(cell.settings, [whole.setup(POOLED)]).model
        order = np.argsort(column_importance(model), kind="stable").tolist()
    shares = cut(table, cell.reading, blocks(order, cell.owners), held)
    known = np.sort(generator.permutation(len(table))[: math.ceil(cell.overlap * len(table))])
    return [
        (share if share.table.label else replace(share, table=share.table.take(known))).setup(name)
        for name, share in shares.items()
    ]


def _are_equal(model: Model, reference: Model) -> bool:
    """Split for split and leaf for leaf. A boosted model's leaves are with the label owner."""
    (trees, label), (pooled_trees, pooled_label) = model.whole(), reference.whole()
    return trees.same_tree(pooled_trees) and label.boosting == pooled_label.boosting

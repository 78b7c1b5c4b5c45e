"""One cell of a grid: what it is, and running it. A cell needs nothing but its table's bytes."""

import json
import platform
from dataclasses import replace
from functools import partial
from hashlib import sha256
from importlib import metadata
from itertools import product
from typing import Any, Literal

import numpy as np

from vertree.core.errors import InputError, VertreeError
from vertree.core.fit import pooled
from vertree.core.model.parts import Record
from vertree.core.model.storage import Model
from vertree.core.prepare.dataset import Dataset, identifies_rows
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.protocols.terms import MAX_OWNERS, JobSettings
from vertree.core.render.naming import name_tree
from vertree.core.render.pictures import as_svg
from vertree.core.render.summary import Json, column_importance, summary
from vertree.core.settings.base import only
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.table import Table
from vertree.scenarios.audit.findings import audit
from vertree.scenarios.data.split import blocks, cut
from vertree.scenarios.experiments.plan import Deal, Plan, TableSource
from vertree.scenarios.experiments.provenance import Uses, code_digest
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import arrow_bytes, arrow_table
from vertree.scenarios.local.network import NETWORKS, Network
from vertree.scenarios.train import train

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
        value = (job | job["tree"]).get(key)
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
    versions: dict[str, str] = {}
    code: str = ""
    """The digest of the code that made it. Empty if that is not known."""


def cells_of(plan: Plan, name: str, source: TableSource) -> tuple[bytes, list[Cell]]:
    """A table's Arrow bytes and its cells. An impossible cell is an error, before any has run."""
    grid, jobs, table = plan.grid, plan.jobs(), source.read()
    usable = [
        place for place, column in enumerate(table.columns) if not identifies_rows(column, source)
    ]
    if (owners := max(grid.owners)) > min(len(usable), MAX_OWNERS):
        raise InputError(f"grid: {owners} owners cannot share the {len(usable)} columns of {name}")
    if (taking_part := max(grid.taking_part or [0])) > owners:
        raise InputError(f"grid: {taking_part} of {owners} owners cannot take part")
    if (rows := max(grid.rows or [0])) > len(table):
        raise InputError(f"grid: {name} has {len(table):,} labelled rows, not {rows:,}")
    share = cut(table, only(ReadSettings, source), {name: usable})[name]
    data = arrow_bytes(share.arrow())
    table_digest = sha256(data).hexdigest()
    participation = [
        (owners, taking_part)
        for owners in grid.owners
        for taking_part in grid.taking_part or [owners]
        if taking_part <= owners
    ]
    samples = grid.rows or [len(table)]
    points = product(range(grid.repeats), samples, grid.network, grid.deal, participation, jobs)
    cells = []
    for repeat, rows, network, deal, (owners, taking_part), job in points:
        audited = plan.audit and repeat == 0
        cell = Cell(
            table=name,
            table_digest=table_digest,
            reading=share.reading,
            rows=rows,
            owners=owners,
            taking_part=taking_part,
            deal=deal,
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


def _network_name(network: Network | None) -> str:
    if network is None:
        return "local"
    for name, named in NETWORKS.items():
        if dict(named) == dict(network):
            return name
    return f"{network.latency_ms:g} ms at {network.mbit_per_s:g} Mbit/s"


def _run(cell: Cell, data: bytes) -> CellResult:
    generator = np.random.default_rng(cell.settings.seed)
    table = read_table(arrow_table(data), cell.reading)
    table = table.take(np.sort(generator.permutation(len(table))[: cell.rows]))
    order = list(range(len(table.columns)))
    if cell.deal == "random":
        generator.shuffle(order)
    elif cell.deal == "skewed":
        order = np.argsort(column_importance(_pooled(cell, table, order)), kind="stable").tolist()
    places = dict(list(blocks(order, cell.owners).items())[: cell.taking_part])
    setups = [share.setup(name) for name, share in cut(table, cell.reading, places).items()]
    result = train(cell.settings, setups, partial(as_processes, network=cell.network))
    dealt = [place for owned in places.values() for place in owned]
    reference = _pooled(cell, table, dealt)
    everything = reference if dealt == order else _pooled(cell, table, order)
    if cell.network:
        delay = cell.network.delay(result.cost["rounds"], result.cost["critical_bytes"])
        result.cost["network_seconds"] = delay
    return CellResult(
        result={
            key: value for key, value in result.as_json().items() if key not in ("tree", "trees")
        },
        pooled_metrics=summary(everything)["metrics"]["test"],
        equals_pooled=result.model.whole()[0].same_tree(reference.whole()[0]),
        audit=audit(cell.settings, setups, cell.attacks) if cell.audit else None,
        tree_svg=as_svg(name_tree(result.model)) if cell.repeat == 1 else "",
    )


def _pooled(cell: Cell, table: Table, order: list[int]) -> Model:
    chosen = replace(table, columns=tuple(table.columns[place] for place in order))
    dataset = Dataset(chosen, cell.settings.spelled_out(), cell.reading)
    counts_only = PROTOCOLS[cell.settings.protocol].counts_only
    return pooled.fit_joined({pooled.POOLED: dataset}, counts_only=counts_only)[0]

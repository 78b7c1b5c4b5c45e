"""One cell of a grid: what it is, and running it. A cell needs nothing but its table's bytes."""

import platform
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from hashlib import sha256
from importlib import metadata
from itertools import product
from typing import Literal

import numpy as np

from vertree.core.errors import InputError, VertreeError
from vertree.core.fit import pooled
from vertree.core.model.parts import Record
from vertree.core.model.storage import Model
from vertree.core.prepare.dataset import Dataset, identifies_rows
from vertree.core.protocols.terms import MAX_OWNERS, JobSettings
from vertree.core.render.naming import name_tree
from vertree.core.render.pictures import as_svg
from vertree.core.render.summary import Json, column_importance, summary
from vertree.core.settings.base import only, parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.table import Table
from vertree.scenarios import train as runs
from vertree.scenarios.audit.findings import audit
from vertree.scenarios.data.split import blocks, cut
from vertree.scenarios.experiments.plan import Deal, Plan, TableSource
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import arrow_bytes, arrow_table
from vertree.scenarios.local.network import NETWORKS, Network


class Cell(Record):
    table: str
    table_digest: str
    reading: ReadSettings
    rows: int
    owners: int
    taking_part: int
    deal: Deal
    network: Network | None
    repeat: int
    settings: JobSettings
    audit: bool

    @property
    def key(self) -> str:
        """Changes with anything that could change the result, the table's cells included."""
        return sha256(self.model_dump_json().encode()).hexdigest()[:16]

    def axes(self) -> Json:
        network = "local"
        if own := self.network:
            figures = f"{own.latency_ms:g} ms at {own.mbit_per_s:g} Mbit/s"
            network = next(
                (name for name, it in NETWORKS.items() if dict(it) == dict(own)), figures
            )
        return {
            "table": self.table,
            "rows": self.rows,
            "owners": self.owners,
            "taking_part": self.taking_part,
            "deal": self.deal,
            "protocol": self.settings.protocol,
            "learner": self.settings.tree.learner,
            **self.settings.tree.model_dump(include={"max_depth", "min_leaf", "max_bins", "prune"}),
            "test_fraction": self.settings.test_fraction,
            "key_bits": dict(self.settings.options).get("key_bits"),
            "network": network,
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


def cells_of(plan: Plan, name: str, source: TableSource) -> tuple[bytes, list[Cell]]:
    """A table's bytes and its cells. An impossible cell is an error, before any has run."""
    table = source.read()
    usable = [at for at, it in enumerate(table.columns) if not identifies_rows(it, source)]
    share = cut(table, only(ReadSettings, source), {name: usable})[name]
    data, grid = arrow_bytes(share.arrow()), plan.grid
    common = {"table": name, "table_digest": sha256(data).hexdigest(), "reading": share.reading}
    cells = []
    axes = product(
        range(grid.repeats), grid.rows or [len(table)], grid.network, grid.deal, grid.owners
    )
    for repeat, rows, network, deal, owners in axes:
        if owners > min(len(usable), MAX_OWNERS):
            raise InputError(
                f"grid: {owners} owners cannot share the {len(usable)} columns of {name}"
            )
        if rows > len(table):
            raise InputError(f"grid: {name} has {len(table):,} labelled rows, not {rows:,}")
        for taking_part, settings in product(grid.taking_part or [owners], _settings(plan, repeat)):
            if taking_part > max(grid.owners):
                raise InputError(f"grid: {taking_part} of {owners} owners cannot take part")
            if taking_part > owners:
                continue
            own: Json = {"rows": rows, "owners": owners, "taking_part": taking_part, "deal": deal}
            own |= {"network": network, "repeat": repeat + 1, "settings": settings}
            cells.append(Cell.model_validate(common | own | {"audit": plan.audit and not repeat}))
    return data, cells


def run_cell(cell_json: str, data: bytes) -> str:
    """Takes and gives JSON, so that a cluster's workers exchange no objects of ours."""
    try:
        outcome = _run(Cell.model_validate_json(cell_json), data)
    except Exception as error:
        outcome = CellResult(error=str(error) if isinstance(error, VertreeError) else repr(error))
    versions = {name: metadata.version(name) for name in ("vertree", "grpcio", "numpy", "gmpy2")}
    versions["python"] = platform.python_version()
    return outcome.model_copy(update={"versions": versions}).model_dump_json()


def _settings(plan: Plan, repeat: int) -> Iterator[JobSettings]:
    grid, tree = plan.grid, plan.tree.model_dump(exclude_unset=True)
    for learner, protocol in product(grid.learner or [plan.tree.learner], grid.protocol):
        for size in (
            [{"key_bits": bits} for bits in grid.key_bits] if protocol == "paillier" else [{}]
        ):
            job = {
                "protocol": protocol,
                "test_fraction": plan.test_fraction,
                "seed": plan.seed + repeat,
            }
            yield parse(JobSettings, job | size | {"tree": tree | {"learner": learner}}, "grid")


def _run(cell: Cell, data: bytes) -> CellResult:
    chance, table = (
        np.random.default_rng(cell.settings.seed),
        read_table(arrow_table(data), cell.reading),
    )
    table = table.take(np.sort(chance.permutation(len(table))[: cell.rows]))
    order = list(range(len(table.columns)))
    if cell.deal == "random":
        chance.shuffle(order)
    elif cell.deal == "skewed":
        order = np.argsort(column_importance(_pooled(cell, table, order)), kind="stable").tolist()
    hands = dict(list(blocks(order, cell.owners).items())[: cell.taking_part])
    setups = [share.setup(name) for name, share in cut(table, cell.reading, hands).items()]
    result = runs.train(cell.settings, setups, partial(as_processes, network=cell.network))
    dealt = [place for hand in hands.values() for place in hand]
    reference = _pooled(cell, table, dealt)
    everything = reference if dealt == order else _pooled(cell, table, order)
    if cell.network:
        delay = cell.network.delay(result.cost["rounds"], result.cost["critical_bytes"])
        result.cost["network_seconds"] = delay
    return CellResult(
        result={key: value for key, value in result.as_json().items() if key != "tree"},
        pooled_metrics=summary(everything)["metrics"]["test"],
        equals_pooled=result.model.whole()[0].same_tree(reference.whole()[0]),
        audit=audit(cell.settings, setups) if cell.audit else None,
        tree_svg=as_svg(name_tree(result.model)) if cell.repeat == 1 else "",
    )


def _pooled(cell: Cell, table: Table, order: list[int]) -> Model:
    chosen = replace(table, columns=tuple(table.columns[place] for place in order))
    return pooled.fit(Dataset(chosen, cell.settings, cell.reading))[0]

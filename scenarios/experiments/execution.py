"""Running one cell of a grid, which needs nothing but the cell and its table's bytes."""

import math
import platform
from dataclasses import replace
from functools import partial
from importlib import metadata

import numpy as np

from vertree.core.errors import VertreeError
from vertree.core.fit.pooled import POOLED
from vertree.core.model.storage import Model
from vertree.core.prepare.special_columns import read_for_training
from vertree.core.render.importance import column_importance
from vertree.core.render.naming import name_tree
from vertree.core.render.pictures import as_svg
from vertree.scenarios.audit.findings import audit
from vertree.scenarios.data.split import blocks, cut
from vertree.scenarios.experiments.cells import Cell, CellResult
from vertree.scenarios.experiments.provenance import code_digest
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import OwnerSetup, arrow_table
from vertree.scenarios.train import fit_scenario, train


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
    """Return every owner's portion of the cell's sample, whether or not that owner takes part."""
    generator = np.random.default_rng(cell.settings.seed)
    table, held = read_for_training(arrow_table(data), cell.reading)
    rows = np.sort(generator.permutation(len(table))[: cell.rows])
    table = table.take(rows)
    if held is not None:
        held = held[rows]
    order = list(range(len(table.columns)))
    if cell.deal == "random":
        generator.shuffle(order)
    elif cell.deal == "skewed":
        (whole,) = cut(table, cell.reading, {POOLED: order}, held).values()
        model = fit_scenario(cell.settings, [whole.setup(POOLED)]).model
        order = np.argsort(column_importance(model), kind="stable").tolist()
    portions = cut(table, cell.reading, blocks(order, cell.owners), held)
    known = np.sort(generator.permutation(len(table))[: math.ceil(cell.overlap * len(table))])
    return [
        (
            portion if portion.table.label else replace(portion, table=portion.table.take(known))
        ).setup(name)
        for name, portion in portions.items()
    ]


def _are_equal(model: Model, reference: Model) -> bool:
    """Return whether two models have the same splits and leaves.

    A boosted model's leaves are in the label owner's part, so that is compared too.
    """
    (trees, label) = model.whole()
    (pooled_trees, pooled_label) = reference.whole()
    return trees.same_tree(pooled_trees) and label.boosting == pooled_label.boosting

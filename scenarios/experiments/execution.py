"""Running one cell of a grid, which needs nothing but the cell and its table's bytes."""

import math
import platform
from collections.abc import Sequence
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
from vertree.core.render.summary import Json
from vertree.core.system.arrays import Flags
from vertree.core.tables.table import Table
from vertree.scenarios.audit.findings import configured, findings
from vertree.scenarios.audit.recording import record
from vertree.scenarios.data import dealing
from vertree.scenarios.data.split import Portion, blocks, cut
from vertree.scenarios.experiments.cells import Cell, CellResult
from vertree.scenarios.experiments.provenance import code_digest
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import OwnerSetup, arrow_table
from vertree.scenarios.results import Result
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
    table, places, everyone = _dealt_out(cell, data)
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
        pooled_score=_score(everything),
        dealt=_measured_dealing(cell, table, places, everything),
        equals_pooled=_are_equal(result.model, reference.model),
        audit=_audit(cell, setups) if cell.audit else None,
        tree_svg=as_svg(name_tree(result.model)) if cell.repeat == 1 else "",
    )


def _score(result: Result) -> float | None:
    """Return the verdict's metric on the held-out rows, if they can measure it."""
    joint = result.as_json().get("assessment", {}).get("test", {}).get("joint")
    return joint["value"] if joint else None


def _audit(cell: Cell, setups: Sequence[OwnerSetup]) -> Json:
    attacks = configured(cell.attacks)
    chosen = {name: attacks[name] for name in cell.only_attacks or attacks}
    return findings(record(cell.settings, setups), chosen)


def _measured_dealing(
    cell: Cell, table: Table, places: dealing.Places, everything: Result
) -> dict[str, float]:
    """Return what a tuned dealing reached. Importance is that in the model of `everything`."""
    if cell.imbalance is None and cell.correlation is None:
        return {}
    importance = everything.importance["owners"]
    by_owner = [importance.get(owner, 0.0) for owner in places]
    measures = {"measured_imbalance": dealing.imbalance_of(by_owner)}
    if len(table.columns) <= dealing.MOST_CORRELATED_COLUMNS:
        correlations = dealing.rank_correlations(dealing.values_of(table.columns))
        measures["measured_correlation"] = dealing.icor(correlations, places.values())
    return measures


def _dealt_out(cell: Cell, data: bytes) -> tuple[Table, dealing.Places, list[OwnerSetup]]:
    """Return the cell's sample, its dealing, and every owner, whether or not it takes part."""
    generator = np.random.default_rng(cell.settings.seed)
    table, held = read_for_training(arrow_table(data), cell.reading)
    rows = np.sort(generator.permutation(len(table))[: cell.rows])
    table = table.take(rows)
    if held is not None:
        held = held[rows]
    places = _places(cell, table, held, generator)
    known = np.sort(generator.permutation(len(table))[: math.ceil(cell.overlap * len(table))])
    setups = []
    for name, portion in cut(table, cell.reading, places, held).items():
        if not portion.table.label:
            portion = replace(portion, table=portion.table.take(known))
        setups.append(_with_noise(cell, portion).setup(name))
    return table, places, setups


def _places(
    cell: Cell, table: Table, held: Flags | None, generator: np.random.Generator
) -> dealing.Places:
    """Deal the sample's columns as the cell asks."""
    order = list(range(len(table.columns)))
    if cell.deal == "random":
        generator.shuffle(order)
    elif cell.deal == "skewed":
        (whole,) = cut(table, cell.reading, {POOLED: order}, held).values()
        model = fit_scenario(cell.settings, [whole.setup(POOLED)]).model
        order = np.argsort(column_importance(model), kind="stable").tolist()
    elif cell.deal != "blocks":
        tuned = dealing.Dealing(
            owners=cell.owners,
            imbalance=cell.imbalance,
            correlation=cell.correlation,
            seed=cell.settings.seed,
        )
        return tuned.places(dealing.values_of(table.columns))
    return blocks(order, cell.owners)


def _with_noise(cell: Cell, portion: Portion) -> Portion:
    """Set the cell's ε for the label of the label owner, or for each column of a partner."""
    label = portion.table.label
    if cell.noise_on not in ("both", "label" if label else "columns"):
        return portion
    noise = {column.name: cell.noise for column in ([label] if label else portion.table.columns)}
    return replace(portion, reading=portion.reading.changed(noise=portion.reading.noise | noise))


def _are_equal(model: Model, reference: Model) -> bool:
    """Return whether two models have the same splits and leaves.

    A boosted model's leaves are in the label owner's part, so that is compared too.
    """
    (trees, label) = model.whole()
    (pooled_trees, pooled_label) = reference.whole()
    return trees.same_tree(pooled_trees) and label.boosting == pooled_label.boosting

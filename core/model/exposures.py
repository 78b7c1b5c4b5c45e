"""A later table's exposures, by which a model's rates become expected counts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted
from vertree.core.model.parts import LARGEST_FLOAT, Exposure, LabelPart
from vertree.core.prepare.counts import checked_counts, checked_exposures
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.spelling import category_key
from vertree.core.tables.table import Table
from vertree.core.tree.poisson import as_amounts


def with_exposures(
    table: Table, exposure: Exposure, data: Path | pa.Table, reading: ReadSettings
) -> Table:
    """Read the exposures of a table that came from this `data`.

    Without that column, a table that is to be scored gets a note, and one with a label is refused.
    """
    name = exposure.name
    if category_key(name) in map(category_key, table.header):
        only = read_table(data, reading.changed(label=None), {name: exposure.type}, table.origin)
        return replace(table, exposure=only.columns[0])
    lack = f"{table.origin} has no column {quoted(name)} of exposures"
    if table.label:
        raise InputError(f"{lack}, without which its counts cannot be set against the model's")
    unit = "one second" if exposure.type.kind == "duration" else "1"
    note = f"{lack}, so each prediction is the count for an exposure of {unit}"
    return replace(table, notes=(*table.notes, note))


def expected_counts(rates: Floats, exposures: Floats) -> list[float]:
    """Multiply (rows,) rates by the rows' exposures."""
    with np.errstate(over="ignore"):
        counts: list[float] = (rates * exposures).clip(max=LARGEST_FLOAT).tolist()
    return counts


def explained(why: dict[str, Floats], name: str, exposures: Floats) -> dict[str, Floats]:
    """Add the (rows,) exposures to any explanations, which then add up to a count's logarithm."""
    if not why:
        return why
    key = f"why:{name}"
    return why | {f"{key} (exposure)" if key in why else key: np.log(exposures)}


def later_amounts(label: LabelPart, table: Table, rows: Ints) -> Ints:
    """Return these rows' (rows, 2) counts and exposures, as core/tree/poisson.py takes them.

    If either is larger than in training, both scales grow together, so the rates keep theirs.
    """
    counts = checked_counts(table, rows) / label.span
    exposures = checked_exposures(table, rows)
    in_training = label.exposure.longest if label.exposure else 1.0
    longest = max(counts.max(initial=0), exposures.max(initial=0), in_training)
    return as_amounts(counts / longest, exposures / longest)

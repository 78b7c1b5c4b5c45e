"""What the Poisson loss requires of a label and its exposures, in training and afterwards."""

import numpy as np

from vertree.core.errors import InputError, quoted
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.table import Column, Table


def checked_counts(table: Table, rows: Ints) -> Floats:
    """Return the label of these rows, which all have one, or raise an `InputError`."""
    assert table.label is not None
    counts = _numbers_in(table, table.label, "label")[rows]
    _refuse(table, table.label, rows, counts < 0, "negative; the Poisson loss needs 0 or more")
    return counts


def checked_exposures(table: Table, rows: Ints) -> Floats:
    """Return these rows' exposures, which are 1 if the table has none, or raise an `InputError`."""
    if table.exposure is None:
        return np.ones(len(rows))
    exposures = _numbers_in(table, table.exposure, "exposure")[rows]
    is_faulty = ~(np.isfinite(exposures) & (exposures > 0))
    fault = "missing, zero or negative; an exposure must be above 0, so correct or remove the row"
    _refuse(table, table.exposure, rows, is_faulty, fault)
    return exposures


def _numbers_in(table: Table, column: Column, role: str) -> Floats:
    if column.type.kind not in ("number", "duration"):
        raise InputError(
            f"{table.origin}: the Poisson loss needs numbers, and the {role} "
            f"{quoted(column.name)} has other values"
        )
    return np.asarray(column.values, float)


def _refuse(table: Table, column: Column, rows: Ints, is_faulty: Flags, fault: str) -> None:
    if is_faulty.any():
        first = quoted(table.ids[rows[is_faulty.argmax()]])
        others = int(is_faulty.sum()) - 1
        more = f" (and of {others:,} more)" if others else ""
        raise InputError(
            f"{table.origin}: the {quoted(column.name)} of ID {first}{more} is {fault}"
        )

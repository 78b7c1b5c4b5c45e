"""What a request's values are checked for, beyond their types.

`predict` compares a whole file with training's. A request has too few rows for that, and a row's
answer must not depend on its neighbours, so each cell is judged alone.
"""

from collections.abc import Iterator

import numpy as np

from vertree.core.errors import InputError, quoted
from vertree.core.model.drift import is_foreign
from vertree.core.model.parts import ColumnProfile, OwnerPart
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tables.spelling import TRUTH_VALUES, spelling_key
from vertree.core.tables.table import Column, Table

_RAREST_GAP = 1 / 2000
"""If a smaller fraction of training's rows lacked a value, one gap is already beyond chance."""


def doubtful_columns(part: OwnerPart, table: Table) -> list[Column]:
    """Return the columns but for those that have no gap and keep to training's range."""

    def is_in_range(column: Column) -> bool:
        before = part.profiles.get(column.name)
        training = before.distribution if before and column.ordered else None
        return training is not None and all(
            training.lowest <= value <= training.highest for value in column.values.tolist()
        )

    return [column for column in table.columns if not is_in_range(column)]


def cautions_for(
    part: OwnerPart, column: Column, bins: Ints, is_sent: Flags
) -> Iterator[tuple[int, str]]:
    """Yield a row and a sentence for each doubtful cell among the (rows,) that `is_sent` marks.

    `bins` are the column's (rows,) bins. Raises an `InputError` if a column of true and false has
    any other value.
    """
    used = part.columns[column.name]
    name = f"column {quoted(column.name)}"
    before = part.profiles.get(column.name)
    if before and before.missing <= _RAREST_GAP * before.rows:
        for row in np.flatnonzero(column.missing & is_sent).tolist():
            yield row, f"{name} is missing, which training hardly ever saw"
    if column.ordered:
        if before:
            yield from _out_of_range(column, is_sent, before, used.type.percent_sign, name)
        return
    for row in np.flatnonzero(bins > len(used.bins)).tolist():
        value = quoted(column.categories[column.values[row]])
        if used.bins and all(
            spelling_key(text) in TRUTH_VALUES for group in used.bins for text in group
        ):
            raise InputError(f"the request, row {row + 1}, {name}: {value} is not true or false")
        yield row, f"{name} has the value {value}, which training never saw"


def _out_of_range(
    column: Column, is_sent: Flags, before: ColumnProfile, had_percent_sign: bool, name: str
) -> Iterator[tuple[int, str]]:
    """Find values beyond training's range that look like a placeholder, or like another unit."""
    training = before.distribution
    if training is None:
        return
    is_outside = (column.values < training.lowest) | (column.values > training.highest)
    for row in np.flatnonzero(is_outside & is_sent).tolist():
        value = float(column.values[row])
        found = f"{name} has the value {column.type.text(value)}"
        if had_percent_sign:
            is_rescaled = not column.type.percent_sign and abs(value) >= 10 * before.magnitude
        else:
            is_rescaled = column.type.percent_sign and abs(value) <= before.magnitude / 10
        if is_rescaled and value:
            yield row, f"{found}, which seems to be on another scale: 20% is 0.2"
        elif is_foreign(column, training, value):
            yield row, f"{found}, which is far outside training's range"

"""Comparing a later file with the one that an owner trained on.

A tree sends unseen and missing values down some branch without complaint, so a recoded or blanked
column would change the predictions silently. The whole file is compared, before alignment, so that
a refusal says nothing about the rows that another owner asked for.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from vertree.core.errors import InputError, quoted
from vertree.core.model.parts import ColumnProfile, OwnerPart, UsedColumn
from vertree.core.model.predictor import comparable
from vertree.core.system.arrays import Floats
from vertree.core.tables.spelling import category_key
from vertree.core.tables.table import Column, Table
from vertree.core.tree.objectives import x_log_x

FEWEST_ROWS = 5
SMALLEST_JUMP = 0.1
"""An error needs this many affected rows, and their share to have risen by this much."""

_BEYOND_CHANCE = 15.0
"""The G statistic that two samples of one population exceed about once in 10,000 times."""

_WITHOUT_PROFILE = ColumnProfile(rows=1000, missing=800, singletons=400)
"""For a model of format 1, only a column that is mostly unseen or all but blank is an error."""


def profiles_of(table: Table, names: Collection[str]) -> dict[str, ColumnProfile]:
    """Profile the table's columns that have these names."""
    return {column.name: _profile(column) for column in table.columns if column.name in names}


def compare_with_training(part: OwnerPart, table: Table, accepted: Collection[str]) -> Table:
    """The table with notes on lesser differences, or an `InputError` that names a column.

    In the `accepted` columns, or in all if that holds `*`, any difference is only a note.
    """
    notes = list(table.notes)
    waived = set(map(category_key, accepted))
    for column in table.columns:
        used = part.columns[column.name]
        profile = part.profiles.get(column.name)
        before = profile or _WITHOUT_PROFILE
        for rows, then, what in _differences(column, used, before):
            jumped = _has_jumped(then, before.rows, rows, len(table))
            text = f"{table.origin}, column {quoted(column.name)}: {rows:,} of {len(table):,} rows"
            text += f" {what}"
            text += f", where training suggests {then / max(before.rows, 1):.0%}" if profile else ""
            if jumped and not waived & {"*", category_key(column.name)}:
                raise InputError(
                    f"{text}; correct the file, map its values with rename, "
                    "or list the column under accept_drift"
                )
            notes.append(text)
    return replace(table, notes=tuple(notes))


def _profile(column: Column) -> ColumnProfile:
    present = column.values[~column.missing]
    profile = ColumnProfile(rows=len(column.values), missing=len(column.values) - len(present))
    if not column.ordered:
        return profile.model_copy(update={"singletons": int((np.bincount(present) == 1).sum())})
    return profile.model_copy(update={"magnitude": _magnitude(present)})


def _magnitude(values: Floats) -> float:
    sizes = np.abs(values[values != 0])
    return float(np.quantile(sizes, 0.5, method="lower")) if len(sizes) else 0.0


def _differences(
    column: Column, used: UsedColumn, before: ColumnProfile
) -> Iterator[tuple[int, int, str]]:
    """Each kind worth a word: its rows now, as many training rows, and what is wrong with them."""
    rows = len(column.values)
    missing = int(column.missing.sum())
    rose = missing * before.rows > before.missing * rows
    if rose and (
        not before.missing or _g(before.missing, before.rows, missing, rows) > _BEYOND_CHANCE
    ):
        yield missing, before.missing, "are missing"
    if column.type.percent_sign != used.type.percent_sign and before.magnitude:
        # 40% is 0.4, but a bare 40 may have meant either.
        ratio = _magnitude(column.values[~column.missing]) / before.magnitude
        if ratio and not 0.1 < ratio < 10:
            yield rows - missing, 0, "are on another scale, with or without a per cent sign"
    if not column.ordered:
        unseen = column.values[comparable(column, used) > len(used.bins)]
        if len(unseen):
            example = quoted(column.categories[np.bincount(unseen).argmax()])
            yield (
                len(unseen),
                before.singletons,
                f"have a value that training never saw, such as {example}",
            )


def _has_jumped(then: int, rows_then: int, now: int, rows_now: int) -> bool:
    rise = now / rows_now - then / max(rows_then, 1)
    return (
        now >= FEWEST_ROWS
        and rise >= SMALLEST_JUMP
        and _g(then, rows_then, now, rows_now) > _BEYOND_CHANCE
    )


def _g(then: int, rows_then: int, now: int, rows_now: int) -> float:
    """The likelihood-ratio statistic for two shares being one."""
    cells = np.array([[then, rows_then - then], [now, rows_now - now]], float)
    margins = x_log_x(cells.sum(axis=0)).sum() + x_log_x(cells.sum(axis=1)).sum()
    bits = x_log_x(cells).sum() - margins + x_log_x(np.array(cells.sum()))
    return float(2 * np.log(2) * bits)

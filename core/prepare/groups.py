"""Groups: rows that belong together, such as one customer's months, and are never divided.

A model can learn a customer's label from one month and repeat it in another. If the two lay on
different sides of a division, any column that tells customers apart would seem to predict.
"""

import numpy as np
import pyarrow.compute as pc

from vertree.core.errors import quoted
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tables.read.arrow import distinct, strings
from vertree.core.tables.table import KEY_JOINER, RULES, Column, ColumnType, Table

_MANY_GROUPS = 100
"""With fewer, a quarter of them may well be too few for an interval."""
_LARGE_FRACTION = 0.1
"""A group with more of the rows than this makes the divisions uneven."""


def key_columns(table: Table) -> list[Column]:
    """Return the columns that make up a table's IDs, with their texts as categories."""
    parts = pc.split_pattern(strings(table.ids), KEY_JOINER)
    as_ids = ColumnType(kind="category", rules=RULES, keep_case=True)
    columns = []
    for place, name in enumerate(table.id_names):
        texts, codes = distinct(pc.list_slice(parts, place, place + 1).flatten())
        columns.append(Column(name, as_ids, codes, tuple(texts.to_pylist())))
    return columns


def default_group(table: Table) -> Column | None:
    """Return the key's column with the most distinct values, if the key has several columns."""
    if len(table.id_names) < 2:
        return None
    # Names break a tie, so that the order in which the key is listed does not matter.
    return min(key_columns(table), key=lambda column: (-len(column.categories), column.name))


def joins_rows(group: Column) -> bool:
    """Return whether any two rows have the same value in this column of categories."""
    return bool(np.bincount(group.values[~group.missing]).max(initial=0) > 1)


def group_notes(table: Table, usable: Ints, held: Flags | None, is_default: bool) -> list[str]:
    """Return what a user should know about dividing the `usable` rows by the table's groups.

    `held` marks the rows of the file that `hold_out` picks.
    """
    if (group := table.group) is None:
        return []
    name = quoted(group.name)
    codes = group.values[usable]
    sizes = np.bincount(codes[codes >= 0])
    blanks = int((codes < 0).sum())
    count = np.count_nonzero(sizes) + blanks
    notes = []
    if is_default:
        notes.append(
            f"rows are grouped by {name}, the key's column with the most values; set group to "
            "another column, or to false if every row stands alone"
        )
    if blanks:
        notes.append(f"{blanks:,} of {len(codes):,} rows have no {name}, so each stands alone")
    if count < _MANY_GROUPS:
        notes.append(
            f"the groups by {name} number only {count}, and an interval needs 20 that are held "
            "out; folds hold out every one"
        )
    elif (largest := sizes.max(initial=0) / len(codes)) > _LARGE_FRACTION:
        notes.append(
            f"{largest:.0%} of the rows have the {name} "
            f"{quoted(group.categories[sizes.argmax()])}, so the figures depend on which side that "
            "group falls; if the value means unknown, list it under missing"
        )
    if held is not None:
        is_held = held[usable]
        if known := np.isin(codes[is_held & (codes >= 0)], codes[~is_held]).sum():
            notes.append(
                f"{known:,} of the {is_held.sum():,} rows that hold_out picks share their {name} "
                "with a training row, so a column that only tells groups apart can show a lift; "
                "to measure on new groups, use test_fraction or folds"
            )
    return [f"{table.origin}: {note}" for note in notes]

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
_GIVEN_UP = 0.25
"""At most this fraction of the training rows is left out, so that `hold_out` tests new groups."""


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


def on_wrong_side(group: Column, usable: Ints, held: Flags, lots: Ints) -> Flags:
    """Mark the rows to leave out, so that `hold_out` puts no group on both sides.

    A group that has both kinds of `usable` rows keeps only one kind. In the order of their `lots`,
    such groups keep their `held` rows, until that has cost `_GIVEN_UP` of the training rows. The
    others keep their training rows. `held`, `lots` and the result cover all the file's rows.
    """
    codes = group.values[usable]
    is_held = held[usable]
    both = np.intersect1d(codes[is_held], codes[~is_held])
    is_parted = np.isin(codes, both[both >= 0])
    lots = lots[usable]
    at_stake = np.sort(lots[is_parted & ~is_held])
    most = int(_GIVEN_UP * np.count_nonzero(~is_held))
    is_tested = lots < at_stake[most] if most < len(at_stake) else np.ones(len(lots), bool)
    is_wrong = np.zeros(len(held), bool)
    is_wrong[usable] = is_parted & (is_held != is_tested)
    return is_wrong


def wrong_side_note(table: Table, held: Flags, is_wrong: Flags) -> str:
    """Describe the rows that are `on_wrong_side`, and say how to keep them."""
    assert table.group is not None
    name = quoted(table.group.name)
    return (
        f"{table.origin}: left out {(is_wrong & ~held).sum():,} training rows and "
        f"{(is_wrong & held).sum():,} that hold_out picks, so that no {name} is on both sides; "
        f"group = false keeps them, but even noise can then show a lift by recognising a {name}"
    )


def group_notes(table: Table, usable: Ints, is_default: bool) -> list[str]:
    """Return what a user should know about dividing the `usable` rows by the table's groups."""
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
    return [f"{table.origin}: {note}" for note in notes]

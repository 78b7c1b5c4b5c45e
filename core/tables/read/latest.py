"""Of several rows with one ID, choosing the last by some columns, whatever the file's order."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from vertree.core.errors import InputError, quoted
from vertree.core.system.arrays import Ints
from vertree.core.tables.read.arrow import distinct, from_numpy, integers
from vertree.core.tables.read.cells import Spellings
from vertree.core.tables.read.ids import Ids
from vertree.core.tables.read.raw import Cells, RawTable
from vertree.core.tables.table import Column


def latest_rows(raw: RawTable, ids: Ids, times: Sequence[Column], used: Sequence[Cells]) -> Ints:
    """Return the last row of each ID, in the file's order, and add a note on the others.

    The first of `times` decides, and each further one breaks ties. A blank is the earliest. Rows
    that still tie must agree in the `used` columns, or `InputError` is raised.
    """
    for column in times:
        if not column.ordered:
            raise InputError(
                f"{raw.origin}: latest needs dates or numbers, and {quoted(column.name)} has "
                "neither; list its values under ordinal, earliest first"
            )
    people = distinct(ids.matched)[1]
    keys = [people, *(np.where(column.missing, -np.inf, column.values) for column in times)]
    order = np.lexsort(keys[::-1])
    last_of_person = order[np.append(np.diff(people[order]) != 0, True)]
    last = last_of_person[people]
    is_last = np.all([key == key[last] for key in keys[1:]], axis=0)
    rows = np.flatnonzero(is_last)
    names = " and ".join(quoted(column.name) for column in times)
    if len(rows) > len(last_of_person):
        for cells in used:
            _check_ties(raw, ids, cells, rows, last[rows], names)
        # Rows that tie may still spell their ID differently.
        rows = rows[integers(pc.sort_indices(ids.written.take(from_numpy(rows))))]
        rows = np.sort(rows[np.unique(people[rows], return_index=True)[1]])
    note = (
        f"{raw.origin}: kept each ID's last row by {names}, and left out "
        f"{len(people) - len(rows):,} of {len(people):,} rows"
    )
    if blanks := int((times[0].missing & ~is_last).sum()):
        note += (
            f", among them {blanks:,} without a {quoted(times[0].name)}, which count as earliest"
        )
    raw.notes.append(note)
    return rows


def _check_ties(
    raw: RawTable, ids: Ids, cells: Cells, rows: Ints, rivals: Ints, names: str
) -> None:
    """Raise `InputError` if any of `rows` differs in this column from its place in `rivals`."""
    spellings = Spellings.of(raw, cells)
    values = distinct(spellings.text)[1][spellings.of_row]
    if (differs := values[rows] != values[rivals]).any():
        row = int(rows[differs][0])
        raise InputError(
            f"{raw.origin}: ID {ids.shown(row)} has two last rows by {names}, on {raw.line_word}s "
            f"{raw.lines[row]} and {raw.lines[rivals[differs][0]]}, which differ in "
            f"{quoted(cells.name)}; remove one, or add a column to latest that breaks the tie"
        )

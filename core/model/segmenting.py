"""Cutting the label owner's rows into named segments, by one of its columns.

The cut goes by all its rows, since it does not know which of them match.
"""

import numpy as np

from vertree.core.assessment.segments import FEWEST_ROWS
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Column

MISSING = "(missing)"
OTHERS = "(others)"
_ROWS_IN_A_RANGE = 2 * FEWEST_ROWS
"""A range of values has about this many rows or more, which leaves room for some not to match."""


def segments_of(column: Column, most: int) -> tuple[Ints, list[str]]:
    """Return each row's segment as (rows,), and the names of the `most` segments or fewer.

    Few values are a segment each. Of many categories the commonest are, and the others share one.
    Many ordered values are cut into ranges of about equal size.
    """
    is_present = ~column.missing
    places: Ints
    values, places = np.unique(column.values[is_present], return_inverse=True)
    room = most if is_present.all() else most - 1
    if not column.ordered:
        names = [column.categories[value] for value in values]
    elif len(values) <= room:
        names = [*map(column.type.text, values.tolist())]
    else:
        count = max(min(room, len(places) // _ROWS_IN_A_RANGE), 1)
        places, starts = _ranges(places, count)
        ends = [*values[starts[1:] - 1].tolist(), *values[-1:].tolist()]
        names = [
            " to ".join(dict.fromkeys(map(column.type.text, pair)))
            for pair in zip(values[starts].tolist(), ends, strict=True)
        ]
    segments = np.full(len(is_present), len(names))
    segments[is_present] = places
    if not is_present.all():
        names.append(MISSING)
    return _without_small(segments, names, most, keeps_order=column.ordered)


def _ranges(places: Ints, count: int) -> tuple[Ints, Ints]:
    """Join distinct values into ranges. Return each row's range, and each range's first value."""
    sizes = np.bincount(places)
    middles = (np.cumsum(sizes) - sizes / 2) / len(places)
    _, starts, ranges = np.unique(
        (middles * count).astype(int), return_index=True, return_inverse=True
    )
    return ranges[places], starts


def _without_small(
    segments: Ints, names: list[str], most: int, keeps_order: bool
) -> tuple[Ints, list[str]]:
    """Put the segments that are too small or too many into a last one, and the rest by size."""
    sizes = np.bincount(segments, minlength=len(names))
    by_size = sorted(range(len(names)), key=lambda number: (-sizes[number], names[number]))
    kept = [number for number in by_size if sizes[number] >= FEWEST_ROWS]
    do_all_fit = len(names) <= min(most, len(kept) + 1)  # A lone small segment keeps its name.
    kept = by_size if do_all_fit else kept[: most - 1]
    if keeps_order:
        kept.sort()
    numbers = np.full(len(names), len(kept))
    numbers[kept] = np.arange(len(kept))
    kept_names = [names[number] for number in kept]
    return numbers[segments], kept_names if len(kept) == len(names) else [*kept_names, OTHERS]

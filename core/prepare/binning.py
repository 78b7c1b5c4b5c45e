"""Cutting a column into bins, from all the rows of its owner's file."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.settings.training import LEARNERS, TreeSettings
from vertree.core.system.arrays import Floats, Ints, narrow, run_starts
from vertree.core.tables.table import Column
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.regrouping import WHOLE, tails_for

_DAY = 86_400
_ROWS_IN_CACHE = 2**15


@dataclass(frozen=True)
class OrderedBins:
    """Bin i holds the values above `tops[i - 1]`, up to and including `tops[i]`."""

    tops: Floats
    """The largest value of each bin but the last."""
    bottoms: Floats
    """The smallest value of each bin but the first."""
    dates: bool

    @property
    def shape(self) -> ColumnShape:
        """The column's `ColumnShape`, which counts the bin for missing values too."""
        return ColumnShape(len(self.tops) + 2, ordered=True)

    def of(self, values: Floats) -> Ints:
        """The bin of each of these (rows,) values, in the narrowest unsigned type."""
        if len(self.tops) > 64:
            bins = narrow(np.searchsorted(self.tops, values), self.shape.bins)
        else:
            # For few bins, comparing with every edge is several times faster than a search.
            bins = np.empty(len(values), np.uint8)
            for start in range(0, len(values), _ROWS_IN_CACHE):
                block = slice(start, start + _ROWS_IN_CACHE)
                above = (values[block] > self.tops[:, None]).view(np.uint8)
                above.sum(axis=0, dtype=np.uint8, out=bins[block])
        bins[np.isnan(values)] = self.shape.missing
        return bins

    def threshold(self, cut: int) -> float | None:
        """A short number midway between bin `cut` and the next. None after the last bin."""
        if cut >= len(self.tops):
            return None
        low = float(self.tops[cut])
        high = float(self.bottoms[cut])
        middle = low / 2 + high / 2
        tidy = [middle // _DAY * _DAY, middle // 1]
        if not self.dates:
            rounded = (float(f"{middle:.{digits}g}") for digits in range(6, 16))
            tidy = [value for value in rounded if abs(value - middle) <= (high / 2 - low / 2) / 50]
        return next((value for value in (*tidy, middle) if low <= value < high), low)


@dataclass(frozen=True)
class CategoryBins:
    """A bin for each category, except that the rarest may share one."""

    members: tuple[tuple[int, ...], ...]
    """The categories in each bin."""

    @property
    def shape(self) -> ColumnShape:
        """The column's `ColumnShape`, which counts the bin for missing values too."""
        return ColumnShape(len(self.members) + 1, ordered=False)

    def of(self, values: Ints) -> Ints:
        """The bin of each of these (rows,) categories, in the narrowest unsigned type."""
        # Missing is -1, and so finds the spare entry at the end.
        lookup = np.full(int(values.max(initial=0)) + 2, self.shape.missing)
        for number, categories in enumerate(self.members):
            lookup[list(categories)] = number
        return narrow(lookup, self.shape.bins)[values]


Bins = OrderedBins | CategoryBins


def shapes_for(settings: TreeSettings, cuts: Iterable[Bins]) -> tuple[ColumnShape, ...]:
    """Return each column's `ColumnShape`, noting the bins that the learner cannot tell apart.

    Those are the bins within the learner's resolution of each other, and only in a column with a
    bin for each value. Where bins hold many values, the original algorithm would find a gap close
    to any edge.
    """
    resolution = LEARNERS[settings.learner].resolution

    def column_shape(cut: Bins) -> ColumnShape:
        if resolution and isinstance(cut, OrderedBins) and (cut.bottoms[:-1] == cut.tops[1:]).all():
            reach = np.searchsorted(cut.bottoms, cut.tops + resolution, side="right")
            if (near := np.append(reach - np.arange(len(reach)), 0)).any():
                return replace(cut.shape, near=tuple(near.tolist()))
        return cut.shape

    return tuple(map(column_shape, cuts))


def make_bins(column: Column, max_bins: int, is_boosting: bool = False) -> Bins:
    """Cut at most `max_bins` bins besides that for missing values, or with 0 one for each value.

    Boosting has its categories numbered from the commonest, and some cuts near a number's ends.
    """
    if not column.ordered:
        repeats = np.bincount(column.values + 1)[1:]
        members = _group_categories(repeats, max_bins).members
        if is_boosting:  # A bin of rare categories stays last.
            members = tuple(sorted(members, key=lambda group: (len(group) > 1, -repeats[group[0]])))
        return CategoryBins(members)
    values = np.sort(column.values)
    values = values[: np.searchsorted(values, np.nan)]
    starts = run_starts(values)
    if max_bins and len(starts) > max_bins:
        nearest = np.searchsorted(starts, tails_for(is_boosting, max_bins) / WHOLE * len(values))
        tails = np.unique(starts[nearest.clip(1, len(starts) - 1)])
        repeats = np.diff(starts, append=len(values))
        starts = np.union1d(starts[quantile_starts(repeats, max_bins - len(tails))], tails)
    return OrderedBins(values[starts[1:] - 1], values[starts[1:]], column.type.kind == "date")


def quantile_starts(repeats: Ints, bins: int) -> Ints:
    """The first value of each bin, given how often each of more than `bins` values occurs.

    A value frequent enough to fill a bin gets one to itself, and counts as just one bin's worth
    of rows. The other values share the remaining bins evenly.
    """
    cap = repeats.sum() / bins
    heavy = np.flatnonzero(repeats >= cap)
    while len(heavy):
        cap = (repeats.sum() - repeats[heavy].sum()) / (bins - len(heavy))
        known = len(heavy)
        heavy = np.flatnonzero(repeats >= cap)
        if len(heavy) == known:
            break
    ends = np.cumsum(np.minimum(repeats, cap))
    starts = [0]
    for left in range(bins, 1, -1):
        start = starts[-1]
        before = ends[start - 1] if start else 0.0
        goal = before + (ends[-1] - before) / left
        stop = int(np.searchsorted(ends, goal))
        # The value that straddles the goal goes to the nearer side, but no bin stays empty.
        overshoot = ends[stop] - goal
        shortfall = goal - ends[stop - 1]
        if stop == start or overshoot <= shortfall:
            stop += 1
        if len(ahead := heavy[heavy >= start]):  # A heavy value shares its bin with no other.
            stop = min(stop, max(int(ahead[0]), start + 1))
        starts.append(min(stop, len(repeats) - left + 1))
    return np.array(starts)


def _group_categories(repeats: Ints, max_bins: int) -> CategoryBins:
    """A bin for each category. If there are too many, the rarest share the last."""
    present = np.flatnonzero(repeats)
    if not max_bins or len(present) <= max_bins:
        return CategoryBins(tuple((category,) for category in present.tolist()))
    ranked = present[np.argsort(-repeats[present], kind="stable")].tolist()
    common = sorted(ranked[: max_bins - 1])
    rare = sorted(ranked[max_bins - 1 :])
    return CategoryBins((*((category,) for category in common), tuple(rare)))

"""Histograms: all that a learner ever sees of the data.

Each row contributes a short vector of integers, its *statistics*, and a histogram holds their sums
by node and bin. An `Objective` says what they mean. Where each row has a 1 in its class's place,
the histogram is a count table.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vertree.core.system.arrays import Flags, Ints, run_starts

FINE_BINS = 1008
"""The most bins that a fine column has, with the one for missing values."""


@dataclass(frozen=True)
class ColumnShape:
    """What every party may know of a column."""

    bins: int
    """The last bin holds the missing values, and is there even if none is missing."""
    ordered: bool
    near: tuple[int, ...] = ()
    """For each bin but the missing one, how many of the next bins the learner cannot tell it from.
    Empty if it can tell all apart."""
    is_complete: bool = False
    """Whether the missing bin is known to be empty, which spares boosting half its candidates."""
    is_fine: bool = False
    """Whether it has more bins than the learner takes, which core/tree/regrouping.py merges."""
    direction: int = 0
    """1 if the score may only rise with it, and −1 if only fall. See core/tree/monotone.py."""

    @property
    def missing(self) -> int:
        """The bin of the missing values."""
        return self.bins - 1

    @property
    def modulus(self) -> int:
        """What the column's bins are padded and masked modulo."""
        return FINE_BINS if self.is_fine else self.bins


@dataclass(frozen=True)
class Histogram:
    """One column's sums of statistics, for nodes numbered from 0.

    Only the cells with a sum other than 0 are kept, sorted by node and then bin. So a histogram is
    never larger than its rows, and is the same whichever protocol added it up.
    """

    node: Ints
    """(cells,)"""
    bin: Ints
    """(cells,)"""
    sums: Ints
    """(statistics, cells), int64"""

    @classmethod
    def summing(cls, node: Ints, bins: Ints, sums: Ints) -> "Histogram":
        """Add up cells that come in any order and may repeat or cancel.

        `node` and `bins` are (cells,), and `sums` is (statistics, cells).
        """
        order = np.lexsort((bins, node))
        node = node[order]
        bins = bins[order]
        starts = run_starts(node.astype(np.int64) << 32 | bins)
        table = cls(node[starts], bins[starts], np.add.reduceat(sums[:, order], starts, axis=1))
        return table.where(np.asarray(table.sums.any(axis=0)))

    def where(self, kept: Flags) -> "Histogram":
        """Return a histogram of only the cells that the (cells,) flags `kept` mark."""
        return Histogram(self.node[kept], self.bin[kept], self.sums[:, kept])

    @cached_property
    def starts(self) -> Ints:
        """The first cell of each node that has one."""
        return run_starts(self.node)

    @cached_property
    def sizes(self) -> Ints:
        """The number of cells of each node that has one."""
        return np.diff(self.starts, append=len(self.node))

    def totals(self, nodes: int) -> Ints:
        """(statistics, nodes), int64: each node's sums over all its bins."""
        totals = np.zeros((len(self.sums), nodes), np.int64)
        totals[:, self.node[self.starts]] = np.add.reduceat(self.sums, self.starts, axis=1)
        return totals

    def running_totals(self) -> Ints:
        """(statistics, cells): the sums over each cell and the earlier ones of its node."""
        running = np.cumsum(self.sums, axis=1)
        before = running[:, self.starts] - self.sums[:, self.starts]
        running -= np.repeat(before, self.sizes, axis=1)
        return running

    def dense(self, nodes: int, bins: int) -> Ints:
        """Return the sums as a (statistics, nodes, bins) int64 array, with 0 in the empty cells."""
        sums = np.zeros((len(self.sums), nodes, bins), np.int64)
        sums[:, self.node, self.bin] = self.sums
        return sums

    def cells_of(self, node: int) -> slice:
        """Return the slice of the cells that belong to `node`."""
        return slice(*self.node.searchsorted((node, node + 1)))


@dataclass(frozen=True)
class Statistics:
    """The vector of integers that each row adds to a histogram.

    With `classes`, the vector has a place for each class. The row's class holds its one amount, or
    1 if there are no amounts, and the other places hold 0. Without `classes`, the vector is the
    row's amounts. If `counted` is set, a final 1 counts the row.
    """

    amounts: Ints
    """(amounts, rows), int64"""
    classes: Ints | None = None
    """(rows,), each below `class_count`."""
    class_count: int = 0
    counted: bool = False

    @classmethod
    def of_classes(cls, classes: Ints, class_count: int) -> "Statistics":
        """Return statistics that count rows by class, given the (rows,) class of each row."""
        return cls(np.empty((0, len(classes)), np.int64), classes, class_count)

    @property
    def rows(self) -> int:
        """The number of rows."""
        return int(self.amounts.shape[1])

    @property
    def width(self) -> int:
        """The number of statistics."""
        return (self.class_count or len(self.amounts)) + self.counted

    def take(self, rows: Ints | slice) -> "Statistics":
        """Return the statistics of the given rows, in the given order."""
        classes = None if self.classes is None else self.classes[rows]
        return replace(self, amounts=self.amounts[:, rows], classes=classes)

    def dense(self) -> Ints:
        """Return every row's vector, as a (statistics, rows) int64 array."""
        return self.summed(np.arange(self.rows), self.rows)

    def totals(self) -> Ints:
        """Return the sums over all rows, as a (statistics,) int64 array."""
        return np.asarray(self.summed(np.zeros(self.rows, np.intp), 1)[:, 0])

    def summed(self, group: Ints, groups: int) -> Ints:
        """(statistics, groups), int64: the sums by each row's (rows,) `group`."""
        sums = np.zeros((self.width, groups), np.int64)
        group = group.astype(np.intp, copy=False)
        if self.classes is None:
            for total, amounts in zip(sums, self.amounts, strict=False):
                np.add.at(total, group, amounts)
        else:
            place = self.classes.astype(np.intp) * groups + group
            np.add.at(sums.reshape(-1), place, self.amounts[0] if len(self.amounts) else 1)
        if self.counted:
            sums[-1] = np.bincount(group, minlength=groups)
        return sums


class HistogramBuilder:
    """Adds up the rows of a batch of nodes, for any column whose rows are in the same order."""

    def __init__(self, node: Ints, batch: range, statistics: Statistics) -> None:
        """Prepare for the nodes in `batch`. The (rows,) `node` is each row's node in the level."""
        self._nodes = len(batch)
        inside = (node >= batch.start) & (node < batch.stop)
        self._rows: Ints | slice = slice(None)
        # Rows outside the batch go to a spare node, unless picking the others out is cheaper.
        if np.count_nonzero(inside) < len(node) // 2:
            self._rows = np.flatnonzero(inside)
        statistics = statistics.take(self._rows)
        self._statistics = statistics
        self._only_counts = not len(statistics.amounts) and not statistics.counted
        self._groups = (self._nodes + 1) * (statistics.width if self._only_counts else 1)
        place = node[self._rows].astype(np.min_scalar_type(max(self._groups, batch.stop)))
        self._node = np.where(inside[self._rows], place - batch.start, self._nodes)
        self._group = self._node
        if self._only_counts and statistics.classes is not None:
            self._group = self._node * statistics.width + statistics.classes.astype(place.dtype)

    def totals(self) -> Ints:
        """(statistics, nodes), int64: the sums over each node's rows."""
        return np.ascontiguousarray(self._statistics.summed(self._node, self._nodes + 1)[:, :-1])

    def has_one_mean(self) -> Flags:
        """Return (nodes,) flags for the nodes whose rows all have the same target.

        The statistics must be a regression's: weight times target, and then any weight.
        """
        products, *weights = self._statistics.amounts
        targets = products // weights[0] if weights else products
        sample_target = np.zeros(self._nodes + 1, np.int64)
        sample_target[self._node] = targets
        differing = np.bincount(
            self._node[targets != sample_target[self._node]], minlength=len(sample_target)
        )
        return np.asarray(differing[:-1] == 0)

    def histogram(self, bins: Ints, bin_count: int) -> Histogram:
        """Return the histogram of a column with these (rows,) `bins`, each below `bin_count`."""
        statistics = self._statistics
        bins = bins[self._rows]
        cells = (self._nodes + 1) * bin_count
        if self._groups * bin_count > 4 * len(bins) + 4096:  # Most cells would be empty.
            keys, cell = np.unique(
                self._node.astype(np.int64) * bin_count + bins, return_inverse=True
            )
            found = Histogram(
                keys // bin_count, keys % bin_count, statistics.summed(cell, len(keys))
            )
            return found.where((found.node < self._nodes) & found.sums.any(axis=0))
        size = self._groups * bin_count
        key = self._group.astype(np.min_scalar_type(size) if size < 2**32 else np.int64)
        key *= bin_count
        key += bins.astype(key.dtype, copy=False)
        dense: Ints
        if self._only_counts:  # One class for each row is the fast path: a single pass of counting.
            counts = np.bincount(key, minlength=size).reshape(-1, statistics.width, bin_count)
            dense = counts.transpose(1, 0, 2)[:, :-1]
        else:
            dense = statistics.summed(key, cells).reshape(statistics.width, -1, bin_count)[:, :-1]
        node, cell_bin = np.nonzero(dense.any(axis=0))
        return Histogram(node, cell_bin, np.ascontiguousarray(dense[:, node, cell_bin]))

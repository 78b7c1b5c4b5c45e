"""Histograms: all that a learner ever sees of the data.

Each row contributes a short vector of integers, its *statistics*, and a histogram holds their sums
by node and bin. An `Objective` says what they mean. Where each row has a 1 in its class's place,
the histogram is a count table.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vertree.core.system.arrays import Flags, Ints, run_starts


@dataclass(frozen=True)
class ColumnShape:
    """What every party may know of a column."""

    bins: int
    """The last bin holds the missing values, and is there even if none is missing."""
    ordered: bool
    near: tuple[int, ...] = ()
    """For each bin but the missing one, how many of the next bins the learner cannot tell it from.
    Empty if it can tell all apart."""

    @property
    def missing(self) -> int:
        """The bin of the missing values."""
        return self.bins - 1


@dataclass(frozen=True)
class Histogram:
    """One column's sums of statistics, for nodes numbered from 0.

    Only the cells that hold a row are kept, sorted by node and then bin. So a histogram is never
    larger than its rows, and is the same whichever protocol counted it.
    """

    node: Ints
    """(cells,)"""
    bin: Ints
    """(cells,)"""
    sums: Ints
    """(statistics, cells), int64"""

    @classmethod
    def summing(cls, node: Ints, bins: Ints, sums: Ints) -> "Histogram":
        """From cells in any order, which may repeat or cancel."""
        order = np.lexsort((bins, node))
        node, bins = node[order], bins[order]
        starts = run_starts(node.astype(np.int64) << 32 | bins)
        table = cls(node[starts], bins[starts], np.add.reduceat(sums[:, order], starts, axis=1))
        return table.where(np.asarray(table.sums.any(axis=0)))

    def where(self, kept: Flags) -> "Histogram":
        """Only the cells that these (cells,) flags mark."""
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

    def cells_of(self, node: int) -> slice:
        """Where a node's cells lie."""
        return slice(*self.node.searchsorted((node, node + 1)))


class HistogramBuilder:
    """Counts the rows of a batch of nodes, for any column whose rows are in the same order."""

    def __init__(self, node: Ints, batch: range, classes: Ints, class_count: int) -> None:
        """`node` and `classes` hold one number for each row."""
        self._nodes, self._class_count = len(batch), class_count
        inside = (node >= batch.start) & (node < batch.stop)
        self._rows: Ints | slice = slice(None)
        # Rows outside the batch go to a spare node, unless picking the others out is cheaper.
        if np.count_nonzero(inside) < len(node) // 2:
            self._rows = np.flatnonzero(inside)
        groups = (self._nodes + 1) * class_count
        place = node[self._rows].astype(np.min_scalar_type(max(groups, batch.stop)))
        place = np.where(inside[self._rows], place - batch.start, self._nodes)
        self._group = place * class_count + classes[self._rows].astype(place.dtype)

    def totals(self) -> Ints:
        """(statistics, nodes), int64: the sums over each node's rows."""
        counts = np.bincount(self._group, minlength=(self._nodes + 1) * self._class_count)
        return np.ascontiguousarray(counts.reshape(-1, self._class_count)[:-1].T)

    def histogram(self, bins: Ints, bin_count: int) -> Histogram:
        """Of a column with these (rows,) `bins`, each below `bin_count`."""
        size = (self._nodes + 1) * self._class_count * bin_count
        key = self._group.astype(np.min_scalar_type(size) if size < 2**32 else np.int64)
        key *= bin_count
        key += bins[self._rows].astype(key.dtype, copy=False)
        if size <= 4 * len(key) + 4096:
            dense = np.bincount(key, minlength=size).reshape(-1, self._class_count, bin_count)[:-1]
            node, cell_bin = np.nonzero(dense.any(axis=1))
            return Histogram(node, cell_bin, np.ascontiguousarray(dense[node, :, cell_bin].T))
        keys, repeats = np.unique(
            key[self._group < self._nodes * self._class_count], return_counts=True
        )
        group, cell_bin = np.divmod(keys.astype(np.int64), bin_count)
        node, cell_class = np.divmod(group, self._class_count)
        cells, cell = np.unique(node * bin_count + cell_bin, return_inverse=True)
        counts = np.zeros((self._class_count, len(cells)), np.int64)
        counts[cell_class, cell] = repeats
        return Histogram(cells // bin_count, cells % bin_count, counts)

"""The kinds of split, each searched for all nodes of a histogram at once."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from vertree.core.system.arrays import Flags, Floats, Ints, run_starts
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.objectives import Merit, Objective, x_log_x

MAX_EXHAUSTIVE = 10
"""Up to this many categories in a node, besides missing, every subset is tried."""

_SUBSET_COUNTS_AT_ONCE = 2**20


@dataclass(frozen=True)
class SplitFinder:
    """Finds a column's best split of each node in a batch, by any of the kinds of split."""

    objective: Objective
    totals: Ints
    """(statistics, nodes), int64"""
    min_leaf: int
    tie: float
    """Gains this close are equal, and the earlier split wins."""

    @cached_property
    def rows(self) -> Ints:
        """(nodes,): each node's number of rows."""
        return self.objective.rows(self.totals)

    @cached_property
    def merit(self) -> Merit:
        """The objective's, for groups within these nodes."""
        return self.objective.merit(self.totals)

    @property
    def nodes(self) -> int:
        """The number of nodes in the batch."""
        return len(self.rows)

    def thresholds(
        self, histogram: Histogram, shape: ColumnShape, fewest: Floats | None = None
    ) -> tuple[Candidates, Ints]:
        """The best cut, lowest on a tie, and the number of cuts with `fewest` rows each side."""
        absent = histogram.bin == shape.missing
        has_missing = bool(absent.any())
        present = histogram.where(~absent) if has_missing else histogram
        left, node = present.running_totals(), present.node
        gains = self._gains(left, node, fewest)
        missing_left = np.zeros(len(node), bool)
        if has_missing:
            joined = left + histogram.where(absent).totals(self.nodes)[:, node]
            joined_gains = self._gains(joined, node, fewest)
            missing_left = joined_gains > gains + self.tie
            gains = np.where(missing_left, joined_gains, gains)
            left = np.where(missing_left, joined, left)
        following = np.append(present.bin[1:], 0)
        is_last = np.append(node[1:], -1) != node
        if shape.near:
            gains[
                ~is_last & (following - present.bin <= np.array(shape.near)[present.bin])
            ] = -np.inf
        winners, best = self._first_best(gains, node)
        gain, cut = np.full(self.nodes, -np.inf), np.zeros(self.nodes, np.int64)
        gain[winners] = gains[best]
        # The cut falls midway across the bins that hold none of the node's rows.
        midway = (present.bin[best] + following[best] - 1) // 2
        cut[winners] = np.where(is_last[best], shape.missing - 1, midway)
        placed = np.stack([winners, np.full(len(best), shape.missing), ~missing_left[best]])
        placed = (
            placed[:, np.isin(winners, histogram.node[absent])] if has_missing else placed[:, :0]
        )
        sides = np.stack([left[:, best], self.totals[:, winners] - left[:, best]], axis=2)
        branches = Histogram(
            winners.repeat(2), np.arange(2 * len(best)) % 2, sides.reshape(len(left), -1)
        )
        tried = np.bincount(node[gains > -np.inf], minlength=self.nodes)
        return Candidates(gain, cut, placed, branches), tried

    def multiway(self, histogram: Histogram) -> Candidates:
        """A branch for each value, provided that two branches have `min_leaf` rows."""
        merits = np.add.reduceat(self.merit(histogram.sums, histogram.node), histogram.starts)
        large = np.add.reduceat(
            self.objective.rows(histogram.sums) >= self.min_leaf, histogram.starts, dtype=int
        )
        gain = np.where(large >= 2, merits - self._own_merit, -np.inf)
        return self._by_cell(
            histogram, gain, np.arange(len(histogram.node)) - histogram.starts[histogram.node]
        )

    def one_against_rest(self, histogram: Histogram) -> Candidates:
        """The value with the best gain ratio, against all others."""
        gains = self._gains(histogram.sums, histogram.node)
        weight = self.objective.weight
        share = weight(histogram.sums) / weight(self.totals)[histogram.node]
        information = np.maximum(-x_log_x(share) - x_log_x(1 - share), self.tie)
        winners, best = self._first_best(gains / information, histogram.node)
        gain, chosen = np.full(self.nodes, -np.inf), np.zeros(len(histogram.node), bool)
        gain[winners], chosen[best] = gains[best], True
        return self._two_sided(histogram, gain, chosen)

    def subsets(self, histogram: Histogram, shape: ColumnShape) -> Candidates:
        """The best division of the values in two."""
        gain, chosen = np.full(self.nodes, -np.inf), np.zeros(len(histogram.node), bool)
        has_missing = histogram.bin[histogram.starts + histogram.sizes - 1] == shape.missing
        few = histogram.sizes - has_missing <= MAX_EXHAUSTIVE
        for size in np.unique(histogram.sizes[few & (histogram.sizes > 1)]).tolist():
            nodes = np.flatnonzero(few & (histogram.sizes == size))
            step = max(1, _SUBSET_COUNTS_AT_ONCE // (self.objective.width << size))
            for start in range(0, len(nodes), step):
                self._try_every_subset(histogram, nodes[start : start + step], size, gain, chosen)
        if not few.all():
            self._try_prefixes(histogram, ~few, gain, chosen)
        return self._two_sided(histogram, gain, chosen)

    def _try_every_subset(
        self, histogram: Histogram, nodes: Ints, size: int, gain: Floats, chosen: Flags
    ) -> None:
        subsets = _subsets_with_first(size)
        cells = histogram.starts[nodes, None] + np.arange(size)
        left = (histogram.sums[:, cells] @ subsets.T).reshape(self.objective.width, -1)
        node = nodes.repeat(len(subsets))
        gains = self._gains(left, node)
        winners, best = self._first_best(gains, node)
        gain[winners] = gains[best]
        chosen[cells[best // len(subsets)]] = subsets[best % len(subsets)]

    def _try_prefixes(
        self, histogram: Histogram, nodes: Flags, gain: Floats, chosen: Flags
    ) -> None:
        """Try every prefix of each of the objective's orderings of the values."""
        for keys, applies in self.objective.orderings(histogram.sums, self.totals):
            cells = np.flatnonzero((nodes & applies)[histogram.node])
            cells = cells[np.lexsort((keys[cells], histogram.node[cells]))]
            ranked = Histogram(
                histogram.node[cells], histogram.bin[cells], histogram.sums[:, cells]
            )
            gains = self._gains(ranked.running_totals(), ranked.node)
            winners, best = self._first_best(gains, ranked.node)
            better = gains[best] > gain[winners] + self.tie
            gain[winners[better]] = gains[best[better]]
            last = np.full(self.nodes, -1)
            last[winners[better]] = best[better]
            improved = last[ranked.node] >= 0
            chosen[cells[improved]] = (np.arange(len(cells)) <= last[ranked.node])[improved]

    def _two_sided(self, histogram: Histogram, gain: Floats, chosen: Flags) -> Candidates:
        # The first branch holds the lowest bin, so that its side says nothing about classes.
        branch = chosen != chosen[histogram.starts][histogram.node]
        return self._by_cell(histogram, gain, branch.astype(np.int64))

    def _by_cell(self, histogram: Histogram, gain: Floats, branch: Ints) -> Candidates:
        kept = gain[histogram.node] > -np.inf
        histogram, branch = histogram.where(kept), branch[kept]
        return Candidates(
            gain,
            np.zeros(self.nodes, np.int64),
            np.stack([histogram.node, histogram.bin, branch]),
            Histogram.summing(histogram.node, branch, histogram.sums),
        )

    @cached_property
    def _own_merit(self) -> Floats:
        return self.merit(self.totals, np.arange(self.nodes))

    def _gains(self, left: Ints, node: Ints, fewest: Floats | None = None) -> Floats:
        """The gain of each proposed first branch, or minus infinity where a side is too small."""
        right = self.totals.take(node, axis=1) - left
        gains = self.merit(left, node) + self.merit(right, node) - self._own_merit[node]
        rows = self.objective.rows(left)
        smaller = np.minimum(rows, self.rows[node] - rows)
        gains[smaller < (self.min_leaf if fewest is None else fewest[node])] = -np.inf
        return gains

    def _first_best(self, scores: Floats, node: Ints) -> tuple[Ints, Ints]:
        """The nodes with a finite score, and for each its first proposal that ties for best."""
        top, starts = np.full(self.nodes, -np.inf), run_starts(node)
        top[node[starts]] = np.maximum.reduceat(scores, starts)
        tied = np.flatnonzero((scores >= top[node] - self.tie) & (scores > -np.inf))
        best = tied[run_starts(node[tied])]
        return node[best], best


@cache
def _subsets_with_first(size: int) -> Ints:
    """(subsets, size) flags: every proper subset that holds the first value."""
    return np.asarray((np.arange(1, 2**size - 1, 2)[:, None] >> np.arange(size)) & 1)

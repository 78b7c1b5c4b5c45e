"""The kinds of split, each searched for all nodes of a histogram at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from vertree.core.system.arrays import Flags, Floats, Ints, narrow, run_starts
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.exact import first_greatest, sort_keys
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.objectives import Gini, Impurity, Merit, Objective, x_log_x

MAX_EXHAUSTIVE = 10
"""For a column of up to this many categories, besides missing, every subset is tried."""

_SUMS_AT_ONCE = 2**20


@dataclass(frozen=True)
class SplitFinder:
    """Finds a column's best split of each node in a batch, by any of the kinds of split."""

    objective: Impurity
    totals: Ints
    """(statistics, nodes), int64"""
    min_leaf: int
    tie: float
    """Gains this close are equal, unless the objective can compare them exactly."""
    settled: Flags | None = None
    """(nodes,): those that no split can improve, if the source of the histograms knows."""

    @cached_property
    def rows(self) -> Ints:
        """(nodes,): each node's number of rows."""
        return self.objective.rows(self.totals)

    @cached_property
    def merit(self) -> Merit:
        """The objective's function for the merits of groups within these nodes."""
        return self.objective.merit(self.totals)

    @property
    def nodes(self) -> int:
        """The number of nodes in the batch."""
        return len(self.rows)

    def thresholds(
        self, histogram: Histogram, shape: ColumnShape, fewest: Floats | None = None
    ) -> tuple[Candidates, Ints]:
        """Find each node's best cut of an ordered column, taking the lowest on a tie.

        A cut must leave the node's (nodes,) `fewest` instances on each side, if that is given.
        Return the candidates, and the (nodes,) number of cuts that were allowed.
        """
        absent = histogram.bin == shape.missing
        has_missing = bool(absent.any())
        present = histogram.where(~absent) if has_missing else histogram
        left = present.running_totals()
        node = present.node
        following = np.append(present.bin[1:], 0)
        is_last = np.append(node[1:], -1) != node
        # At each cut the missing values go right, and then, if there are any, left.
        ways = 2 if has_missing else 1
        if has_missing:
            joined = left + histogram.where(absent).totals(self.nodes)[:, node]
            left = np.stack([left, joined], axis=2).reshape(len(left), -1)
        gains = self._gains(left, node.repeat(ways), fewest).reshape(-1, ways)
        if shape.near:
            is_near = following - present.bin <= np.array(shape.near)[present.bin]
            gains[is_near & ~is_last] = -np.inf
        tried = np.bincount(node[(gains > -np.inf).any(axis=1)], minlength=self.nodes)
        winners, best = self._first_best(
            gains.ravel(), node.repeat(ways), lambda proposals: left[:, proposals]
        )
        cell, missing_left = np.divmod(best, ways)
        gain = np.full(self.nodes, -np.inf)
        cut = np.zeros(self.nodes, np.int64)
        gain[winners] = gains.ravel()[best]
        # The cut falls midway across the bins that hold none of the node's rows.
        midway = (present.bin[cell] + following[cell] - 1) // 2
        cut[winners] = np.where(is_last[cell], shape.missing - 1, midway)
        placed = np.stack([winners, np.full(len(best), shape.missing), 1 - missing_left])
        placed = placed[:, np.isin(winners, histogram.node[absent]) if has_missing else []]
        sides = np.stack([left[:, best], self.totals[:, winners] - left[:, best]], axis=2)
        branches = Histogram(
            winners.repeat(2), np.arange(2 * len(best)) % 2, sides.reshape(len(left), -1)
        )
        return Candidates(gain, cut, placed, branches), tried

    def multiway(self, histogram: Histogram) -> Candidates:
        """Propose a branch for each value, in the nodes where two branches have `min_leaf` rows."""
        merits = np.add.reduceat(self.merit(histogram.sums, histogram.node), histogram.starts)
        large = np.add.reduceat(
            self.objective.rows(histogram.sums) >= self.min_leaf, histogram.starts, dtype=int
        )
        gain = np.where(large >= 2, merits - self._unsplit_merit, -np.inf)
        return self._by_cell(
            histogram, gain, np.arange(len(histogram.node)) - histogram.starts[histogram.node]
        )

    def one_against_rest(self, histogram: Histogram) -> Candidates:
        """Propose for each node to set one value against all others, chosen by gain ratio."""
        gains = self._gains(histogram.sums, histogram.node)
        weight = self.objective.weight
        fraction = weight(histogram.sums) / weight(self.totals)[histogram.node]
        information = np.maximum(-x_log_x(fraction) - x_log_x(1 - fraction), self.tie)
        winners, best = self._first_best(gains / information, histogram.node)
        gain = np.full(self.nodes, -np.inf)
        chosen = np.zeros(len(histogram.node), bool)
        gain[winners] = gains[best]
        chosen[best] = True
        return self._two_sided(histogram, gain, chosen)

    def subsets(self, histogram: Histogram, shape: ColumnShape) -> Candidates:
        """The best division of the categories in two.

        Which divisions are tried, and in which order, depends on the column and not on the node, so
        that a protocol can try the same ones without seeing which bins are empty.
        """
        gain = np.full(self.nodes, -np.inf)
        chosen = np.zeros(len(histogram.node), bool)
        is_exhaustive = shape.missing <= MAX_EXHAUSTIVE
        search = self._best_subsets if is_exhaustive else self._best_prefixes
        for size in np.unique(histogram.sizes[histogram.sizes > 1]).tolist():
            nodes = np.flatnonzero(histogram.sizes == size)
            tried = 2**size if is_exhaustive else size * min(size, self.objective.width)
            step = max(1, _SUMS_AT_ONCE // (self.objective.width * tried))
            for start in range(0, len(nodes), step):
                chunk = nodes[start : start + step]
                cells = histogram.starts[chunk, None] + np.arange(size)
                places, gains, members = search(histogram.sums[:, cells], chunk)
                gain[chunk[places]] = gains
                chosen[cells[places]] = members
        return self._two_sided(histogram, gain, chosen)

    def _best_subsets(self, sums: Ints, nodes: Ints) -> tuple[Ints, Floats, Flags]:
        """Try every division of the cells of `nodes`, given their (statistics, nodes, cells) sums.

        Return the places in `nodes` of those that can split, their gains, and (those nodes, cells)
        flags for the cells of one branch.
        """
        subsets = subsets_without_last(sums.shape[2])
        left = (sums @ subsets.T).reshape(len(sums), -1)
        node = nodes.repeat(len(subsets))
        gains = self._gains(left, node)
        _, best = self._first_best(gains, node, lambda proposals: left[:, proposals])
        places, subset = np.divmod(best, len(subsets))
        return places, gains[best], subsets[subset].astype(bool)

    def _best_prefixes(self, sums: Ints, nodes: Ints) -> tuple[Ints, Floats, Flags]:
        """Try the prefixes of each ordering of the cells, taking and returning what `_best_subsets`
        does.

        A tie goes to the earlier ordering, and then to the prefix whose last cell has the lower
        bin.
        """
        orders = _distinct_orders(*self.objective.orderings(sums))
        ranks = np.empty_like(orders)
        np.put_along_axis(ranks, orders, np.arange(sums.shape[2]), axis=2)
        ranks = ranks.transpose(1, 0, 2)  # (nodes, orderings, cells)
        if isinstance(self.objective, Gini) and self.objective.width > sums.shape[2]:
            gains = self._gini_of_prefixes(self.objective, sums, nodes, orders, ranks)
        else:
            gains = np.empty(ranks.shape)
            for number, order in enumerate(orders):
                left = np.take_along_axis(sums, order[None], axis=2).cumsum(axis=2)
                by_rank = self._gains(left.reshape(len(sums), -1), nodes.repeat(order.shape[1]))
                gains[:, number] = np.take_along_axis(
                    by_rank.reshape(order.shape), ranks[:, number], 1
                )

        def members(proposals: Ints) -> tuple[Ints, Flags]:
            place, ordering, last = np.unravel_index(proposals, ranks.shape)
            return place, ranks[place, ordering] <= ranks[place, ordering, last][:, None]

        def left_of(proposals: Ints) -> Ints:
            place, in_prefix = members(proposals)
            return np.asarray(np.einsum("spc,pc->sp", sums[:, place], in_prefix))

        node = nodes.repeat(gains[0].size)
        gains = gains.ravel()
        # Different orderings often have the same best prefix, which need be looked at only once.
        tied = self._shortlist(gains, node)
        distinct = tied[_first_of_each(np.column_stack(members(tied)))]
        gains[np.setdiff1d(tied, distinct)] = -np.inf
        _, best = self._first_best(gains, node, left_of)
        places, flags = members(best)
        return places, gains[best], flags

    def _gini_of_prefixes(
        self, gini: Gini, sums: Ints, nodes: Ints, orders: Ints, ranks: Ints
    ) -> Floats:
        """(nodes, orderings, cells) gains, without adding up every class for every prefix.

        Σsₖ² of a set of cells is the sum of their inner products, which serve every ordering.
        """
        gains = np.empty(ranks.shape)
        for place, node in enumerate(nodes.tolist()):
            mass = gini.mass(sums[:, place])
            order = orders[:, place]
            rank = ranks[place]
            mass = mass[mass.any(axis=1)]
            # Not a matrix product, for which BLAS would keep threads spinning between nodes.
            inner = np.einsum("ki,kj->ij", mass, mass)
            weights = mass.sum(axis=0)
            # By rank: what a cell adds to the squares of the cells before it, or of those after it.
            added = 2 * _sums_over_earlier(inner, order) + inner.diagonal()[order]
            taken = 2 * inner.sum(axis=1)[order] - added
            weight = weights[order].cumsum(axis=1)
            other_weight = _sums_after(weights[order])
            merits = added.cumsum(axis=1) / weight + _sums_after(taken) / np.maximum(
                other_weight, 1
            )
            by_rank = merits / weights.sum() - self._unsplit_merit[node]
            rows = gini.rows(sums[:, place])[order].cumsum(axis=1)
            by_rank[np.minimum(rows, self.rows[node] - rows) < self.min_leaf] = -np.inf
            gains[place] = np.take_along_axis(by_rank, rank, axis=1)
        return gains

    def _two_sided(self, histogram: Histogram, gain: Floats, chosen: Flags) -> Candidates:
        # The first branch holds the lowest bin, so that its side says nothing about classes.
        branch = chosen != chosen[histogram.starts][histogram.node]
        return self._by_cell(histogram, gain, branch.astype(np.int64))

    def _by_cell(self, histogram: Histogram, gain: Floats, branch: Ints) -> Candidates:
        kept = gain[histogram.node] > -np.inf
        histogram = histogram.where(kept)
        branch = branch[kept]
        return Candidates(
            gain,
            np.zeros(self.nodes, np.int64),
            np.stack([histogram.node, histogram.bin, branch]),
            Histogram.summing(histogram.node, branch, histogram.sums),
        )

    @cached_property
    def _unsplit_merit(self) -> Floats:
        return self.merit(self.totals, np.arange(self.nodes))

    def _gains(self, left: Ints, node: Ints, fewest: Floats | None = None) -> Floats:
        """The gain of each proposed first branch, or minus infinity where a side is too small."""
        right = self.totals.take(node, axis=1) - left
        gains = self.merit(left, node) + self.merit(right, node) - self._unsplit_merit[node]
        rows = self.objective.rows(left)
        gains[np.minimum(rows, self.rows[node] - rows) < self.min_leaf] = -np.inf
        if fewest is not None:
            instances = self.objective.instances
            gains[np.minimum(instances(left), instances(right)) < fewest[node]] = -np.inf
        if self.settled is not None:
            gains[self.settled[node]] = -np.inf
        return gains

    def _shortlist(self, scores: Floats, node: Ints) -> Ints:
        """The proposals whose finite score may be their node's best. `node` is sorted."""
        top = np.full(self.nodes, -np.inf)
        starts = run_starts(node)
        top[node[starts]] = np.maximum.reduceat(scores, starts)
        least = top[node] - (self.tie + self.objective.slack)
        return np.flatnonzero((scores >= least) & (scores > -np.inf))

    def _first_best(
        self, scores: Floats, node: Ints, left_of: Callable[[Ints], Ints] | None = None
    ) -> tuple[Ints, Ints]:
        """The nodes with a finite score, and for each its first best proposal.

        If the scores are gains, `left_of` gives some proposals' sums for their first branch.
        """
        tied = self._shortlist(scores, node)
        if left_of:
            tied = settle_ties(self.objective, self.totals, tied, node[tied], left_of)
        best = tied[run_starts(node[tied])]
        return node[best], best


def settle_ties(
    objective: Objective, totals: Ints, tied: Ints, node: Ints, left_of: Callable[[Ints], Ints]
) -> Ints:
    """Keep each node's first exact best among two-way proposals that floats cannot tell apart.

    `tied` holds the proposals' numbers, and the sorted `node` holds the node of each. `left_of`
    gives some proposals' (statistics, proposals) sums for their first branch. Return the numbers
    that are kept, which is all of them if the objective has no exact fractions.
    """
    contested = np.bincount(node)[node] > 1
    if not contested.any():
        return tied
    left = left_of(tied[contested])
    sides = np.stack([left, totals[:, node[contested]] - left], axis=2).reshape(len(left), -1)
    merits = objective.split_merits(sides, np.arange(0, sides.shape[1], 2))
    if merits is None:
        return tied
    return np.sort(
        np.append(tied[~contested], tied[contested][first_greatest(merits, node[contested])])
    )


@cache
def subsets_without_last(size: int) -> Ints:
    """(subsets, size) flags: every way to divide that many bins in two, as rising binary numbers.

    Leaving empty bins out keeps the order in which the divisions of the others first come.
    """
    return np.asarray((np.arange(1, 2 ** (size - 1))[:, None] >> np.arange(size)) & 1)


def _distinct_orders(numerators: Ints, denominators: Ints) -> Ints:
    """(orderings, nodes, cells): the cells in rising order of each ordering's fractions.

    Many classes sort the bins alike, above all those without rows, and only the first could win.
    """
    is_wanted = np.asarray(numerators.any(axis=(1, 2)))
    is_wanted[is_wanted.argmin()] = True
    orders = np.argsort(sort_keys(numerators[is_wanted], denominators), axis=2, kind="stable")
    return orders[_first_of_each(narrow(orders.reshape(len(orders), -1), orders.shape[2]))]


def _first_of_each(rows: Ints) -> Ints:
    """In rising order, the place of the first of each distinct row of a matrix."""
    # As strings of bytes, rows sort many times faster than with `unique(axis=0)`.
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}")
    return np.sort(np.unique(keys, return_index=True)[1])


def _sums_over_earlier(pairs: Floats, order: Ints) -> Floats:
    """(orderings, cells), by rank: a cell's (cells, cells) `pairs`, summed over earlier cells."""
    sums = np.empty(order.shape)
    running = np.zeros(order.shape)
    orderings = np.arange(len(order))
    for rank, cell in enumerate(order.T):
        sums[:, rank] = running[orderings, cell]
        running += pairs.take(cell, axis=0)
    return sums


def _sums_after(values: Floats) -> Floats:
    """Return the sum of the values after each place, along the second axis.

    They are added up from the end. Subtracting from the total would lose the precision of a small
    side.
    """
    rest = np.zeros(values.shape)
    rest[:, :-1] = values[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return rest

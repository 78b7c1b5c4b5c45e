"""A boosted tree's best split of each node, as core/tree/boost.py finds it in the clear."""

import math
from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.comparison import widened
from vertree.core.crypto.masked.private import AtCoordinator, Coordinator, gathered
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.protocols.mpc.choosing import NO_SPLIT, WORDS_PER_CANDIDATE, both_sides, winners
from vertree.core.protocols.mpc.places import Listing, Places
from vertree.core.protocols.mpc.sizes import Bounds, blocks
from vertree.core.tree.boost import left_sums, split_of
from vertree.core.tree.tree import Split


@dataclass(frozen=True)
class GradientSearch:
    """The search for one fold's trees. Their statistics are w·g, w·h, and with weights a count."""

    places: Places
    bounds: Bounds
    l2: Masked
    """(1,): Λ, in the ring of the merits."""
    least: tuple[int, ...]
    """The least H that each side must have, and with weights its least count."""

    def widened(self, sums: Masked) -> Masked:
        """Bring G and H of (nodes, trees, statistics, places) histograms into the merits' ring."""
        return widened(sums[:, :, :2], self.l2.ring)

    def splits(self, sums: Masked, wide_sums: Masked) -> AtCoordinator[list[Split | None]]:
        """Find the best split of each node in each tree in turn, from both forms of histograms."""
        count = math.prod(sums.shape[:2])
        if not self.places.alike:
            return sums.party.only_at(Coordinator, [None] * count)
        narrow = sums.reshape(count, *sums.shape[2:]).transpose(1, 0, 2)
        wide = wide_sums.reshape(count, *wide_sums.shape[2:]).transpose(1, 0, 2)
        by_block = [
            self._choose(narrow[:, nodes], wide[:, nodes])
            for nodes in blocks(count, 2 * self.places.count * WORDS_PER_CANDIDATE, multiple=1)
        ]
        return gathered(by_block).map(lambda found: [split for part in found for split in part])

    def _choose(self, sums: Masked, wide_sums: Masked) -> AtCoordinator[list[Split | None]]:
        candidates = self._candidates(sums[1:])
        sides = both_sides(concatenate([sums[1:, :, :1], candidates.values], axis=2))
        margins = sides - np.array(self.least)[:, None, None]
        merits, unsplit = self._merits(*wide_sums)

        def split(winner: int) -> Split | None:
            if winner == NO_SPLIT:
                return None
            column = int(candidates.column[winner])
            return split_of(int(candidates.within[winner]), column, self.places.shapes[column])

        best = winners(merits, margins, unsplit, self.bounds)
        return best.map(lambda by_node: [*map(split, by_node.tolist())])

    def _candidates(self, sums: Masked) -> Listing:
        """Turn (…, places) sums into the (…, candidates) sums of each left side."""
        tables = self.places.by_shape(sums).items()
        return self.places.listing(
            [left_sums(table, shape, concatenate) for shape, table in tables]
        )

    def _merits(self, gradients: Masked, curvatures: Masked) -> tuple[Shares, Masked]:
        """Turn (nodes, places) sums into (2, nodes, candidates) fractions, and the unsplit node's.

        Let g be the left side's share of the node's G, and h and h′ the sides' curvatures with Λ
        added. Their sum S is the same for all candidates, and

            g² / h + (G − g)² / h′ = (g·u + G²·h) / (h·h′), where u = g·S − 2·G·h.

        As u is linear in g and h, it takes a product for each bin and not for each candidate.
        """
        total = gradients[:, :1]
        weight = curvatures[:, :1] + self.l2
        both_weights = weight + self.l2
        u_by_bin = gradients * both_weights - curvatures * total.times(2)
        products = concatenate([u_by_bin, total * self.l2, total * total], axis=1).masked()
        by_bin = products[:, :-2]
        total_times_l2 = products[:, -2:-1]
        square = products[:, -1:]
        g, h, u = self._candidates(stack([gradients, curvatures, by_bin])).values
        h += self.l2
        u -= total_times_l2.times(2)
        return stack([g * u + square * h, h * (both_weights - h)]), stack([square, weight])

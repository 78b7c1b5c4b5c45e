"""A boosted tree's best split of each node, as core/tree/boost.py finds it in the clear."""

import math
from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.comparison import widened
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.protocols.mpc.choosing import NO_SPLIT, WORDS_PER_CANDIDATE, both_sides, winners
from vertree.core.protocols.mpc.places import Listing, Places
from vertree.core.protocols.mpc.sizes import Bounds, blocks
from vertree.core.tree.boost import left_sums, split_of
from vertree.core.tree.tree import Split


@dataclass(frozen=True)
class GradientSearch:
    """For one fold's trees. Their statistics are w·g, w·h, and with weights a count."""

    places: Places
    bounds: Bounds
    l2: Masked
    """(1,): Λ, in the ring of the merits."""
    least: tuple[int, ...]
    """What each side must have of each statistic but the first."""

    def widened(self, sums: Masked) -> Masked:
        """Of (nodes, trees, statistics, places) histograms, G and H in the ring of the merits."""
        return widened(sums[:, :, :2], self.l2.ring)

    def splits(self, sums: Masked, wide_sums: Masked) -> list[Split | None]:
        """At the coordinator, for each node's trees in turn, from both forms of its histograms."""
        count = math.prod(sums.shape[:2])
        if not self.places.alike:
            return [None] * count
        narrow, wide = (
            own.reshape(count, *own.shape[2:]).transpose(1, 0, 2) for own in (sums, wide_sums)
        )
        batches = blocks(count, 2 * self.places.count * WORDS_PER_CANDIDATE, multiple=1)
        return [own for batch in batches for own in self._choose(narrow[:, batch], wide[:, batch])]

    def _choose(self, sums: Masked, wide_sums: Masked) -> list[Split | None]:
        candidates = self._candidates(sums[1:])
        sides = both_sides(concatenate([sums[1:, :, :1], candidates.values], axis=2))
        margins = sides - np.array(self.least)[:, None, None]
        merits, unsplit = self._merits(*wide_sums)
        best = winners(merits, margins, unsplit, self.bounds)

        def split(at: int) -> Split:
            column = int(candidates.column[at])
            return split_of(int(candidates.within[at]), column, self.places.shapes[column])

        places = best.tolist() if sums.party.is_coordinator else []
        return [None if at == NO_SPLIT else split(at) for at in places]

    def _candidates(self, sums: Masked) -> Listing:
        """From (…, places) sums to the (…, candidates) sums of each left side."""
        tables = self.places.by_shape(sums).items()
        return self.places.listing([left_sums(own, shape, concatenate) for shape, own in tables])

    def _merits(self, gradients: Masked, curvatures: Masked) -> tuple[Shares, Masked]:
        """From (nodes, places) sums, the (2, nodes, candidates) fractions and the unsplit node's.

        Let g be the left side's share of the node's G, and h and h′ the sides' curvatures with Λ
        added. Their sum S is the same for all candidates, and

            g² / h + (G − g)² / h′ = (g·u + G²·h) / (h·h′), where u = g·S − 2·G·h.

        As u is linear in g and h, it takes a product for each bin and not for each candidate.
        """
        total, weight = gradients[:, :1], curvatures[:, :1] + self.l2
        both_weights = weight + self.l2
        u_by_bin = gradients * both_weights - curvatures * total.times(2)
        products = concatenate([u_by_bin, total * self.l2, total * total], axis=1).masked()
        by_bin, total_times_l2, square = products[:, :-2], products[:, -2:-1], products[:, -1:]
        g, h, u = self._candidates(stack([gradients, curvatures, by_bin])).values
        h, u = h + self.l2, u - total_times_l2.times(2)
        return stack([g * u + square * h, h * (both_weights - h)]), stack([square, weight])

"""A boosted tree's best split of each node, as core/tree/boost.py finds it in the clear."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.gates import all_of
from vertree.core.crypto.masked.private import AtCoordinator, Coordinator, gathered
from vertree.core.crypto.masked.rings import FLAGS
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.protocols.mpc.choosing import (
    NO_SPLIT,
    WORDS_PER_CANDIDATE,
    best_of,
    both_sides,
    winners_in,
)
from vertree.core.protocols.mpc.disclosures import WINNER
from vertree.core.protocols.mpc.places import Listing, Places
from vertree.core.protocols.mpc.sizes import Bounds, blocks
from vertree.core.system.arrays import Ints
from vertree.core.tree.boost import left_sums, sets_of, split_of
from vertree.core.tree.monotone import candidates_directions
from vertree.core.tree.tree import Split


@dataclass(frozen=True)
class GradientSearch:
    """The search for one fold's trees. Their statistics start with G and H, and end in a count."""

    places: Places
    bounds: Bounds
    l2: Masked
    """(1,): Λ, in the ring of the merits."""
    min_leaf: int
    rows: int
    """No node has more."""
    orientations: Sequence[int]
    """For each tree, whether its score runs with the monotone columns' directions or against."""

    def widened(self, sums: Masked) -> Masked:
        """Bring G and H of (nodes, trees, statistics, places) histograms into the merits' ring."""
        return widened(sums[:, :, :2], self.l2.ring)

    def splits(self, sums: Masked, wide_sums: Masked) -> AtCoordinator[list[Split | None]]:
        """Find the best split of each node in each tree in turn, from both forms of histograms."""
        count = math.prod(sums.shape[:2])
        if not self.places.alike:
            return sums.party.only_at(Coordinator, [None] * count)
        counts = sums[:, :, -1].reshape(count, -1)
        wide = wide_sums.reshape(count, *wide_sums.shape[2:]).transpose(1, 0, 2)
        orientations = np.resize(self.orientations, count)
        by_block = [
            self._choose(counts[nodes], wide[:, nodes], orientations[nodes])
            for nodes in blocks(count, 2 * self.places.count * WORDS_PER_CANDIDATE, multiple=1)
        ]
        return gathered(by_block).map(lambda found: [split for part in found for split in part])

    def _choose(
        self, counts: Masked, wide_sums: Masked, orientations: Ints
    ) -> AtCoordinator[list[Split | None]]:
        """The arrays are (nodes, places), (2, nodes, places) G and H, and (nodes,)."""
        candidates = self._candidates(counts)
        left, right = both_sides(concatenate([counts[:, :1], candidates.values], axis=1))
        missing = self.places.listing(
            [table[..., -1:] for table in self.places.by_shape(counts).values()]
        )
        least = min(self.min_leaf, self.rows + 1)
        margins = concatenate([left - least, right - least, left - right, -missing.values], axis=1)
        holds = ~is_negative(margins, self.rows + 1)
        count = len(candidates.column)
        *are_large, is_left_larger = holds[:, : 3 * count].reshape(-1, 3, count).transpose(1, 0, 2)
        has_no_missing = holds[:, 3 * count + missing.column.searchsorted(candidates.column)]

        merits, unsplit = self._merits(*wide_sums)
        is_allowed = list(are_large)
        if any(shape.direction and shape.missing > 1 for shape in self.places.alike):
            is_allowed.append(self._keeps_direction(wide_sums, candidates, orientations))
        is_best = best_of(merits, stack(is_allowed), unsplit, self.bounds)
        # A missing value that the node never saw goes with the winner's larger side.
        joins_left = all_of(stack([is_best[:, 1:], has_no_missing, is_left_larger])).sum(axis=1)

        def split(winner: int, joins_left: int) -> Split | None:
            if winner == NO_SPLIT:
                return None
            column = int(candidates.column[winner])
            shape = self.places.shapes[column]
            candidate = int(candidates.within[winner]) + joins_left * sets_of(shape)
            return split_of(candidate, column, shape)

        def splits(flags: Ints) -> list[Split | None]:
            return [*map(split, winners_in(flags[:, :-1]).tolist(), flags[:, -1].tolist())]

        return concatenate([is_best, joins_left[:, None]], axis=1).reveal(WINNER).map(splits)

    def _keeps_direction(
        self, wide_sums: Masked, candidates: Listing, orientations: Ints
    ) -> Masked:
        """Mark in (nodes, candidates) `FLAGS` those that no monotone column rules out.

        In the terms of `_merits`, the right side's value is the higher if g·S − G·h is positive.
        """
        directions = np.zeros(len(candidates.column), np.int64)
        for column in self.places.splittable:
            is_its = candidates.column == column
            directions[is_its] = candidates_directions(
                self.places.shapes[column], candidates.within[is_its]
            )
        constrained = np.flatnonzero(directions)
        gradients, curvatures = wide_sums
        g, h = self._candidates(wide_sums).values[..., constrained]
        rises = g * (curvatures[:, :1] + self.l2.times(2)) - (h + self.l2) * gradients[:, :1]
        # The bound on a merit's denominator is the square of more than half of S.
        most = 8 * self.bounds.sums * math.isqrt(self.bounds.denominator)
        is_wrong = is_negative(rises.times(orientations[:, None] * directions[constrained]), most)
        free = Masked.public(is_wrong.party, FLAGS, np.zeros((len(orientations), 1)))
        place = np.where(directions, np.cumsum(directions != 0), 0)
        return ~concatenate([free, is_wrong], axis=1)[:, place]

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

"""Grading a round's leaves without showing their sums. core/tree/grades.py is the clear form."""

import math

import numpy as np

from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.values import Masked, concatenate
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.disclosures import GRADES
from vertree.core.protocols.mpc.sizes import Bounds
from vertree.core.system.arrays import Ints
from vertree.core.tree.grades import COVER_BORDERS, WHOLE_COVER, Grades


class MaskedGrader:
    """The coordinator sees on which side of each border a value lies. That is its grade."""

    def __init__(
        self, party: Party, grades: Grades, bounds: Bounds, l2: AtLabelOwner[Ints]
    ) -> None:
        """`l2` is the label owner's (1,) Λ."""
        self._grades = grades
        # The bound on a merit's denominator is the square of more than half of H + Λ.
        curvature = 2 * math.isqrt(bounds.denominator)
        factor = max(grades.gradient_factor, 2 * WHOLE_COVER)
        self._bound = bounds.sums * factor + curvature * int(grades.borders[-1])
        self._l2 = Masked.from_label_owner(party, ring_for(self._bound), (1,), l2)

    def graded(self, leaf_sums: Masked) -> AtCoordinator[tuple[Ints, Ints]]:
        """Reveal complete trees' (trees, leaves) grades and (trees, inner nodes) covers.

        `leaf_sums` is (statistics, trees, leaves). It starts with G and H, and ends with a count.
        """
        grades = self._grades
        sums = widened(leaf_sums, self._l2.ring)
        gradients, curvatures = sums[:2]
        trees, leaves = gradients.shape
        pulls = gradients[..., None].times(np.array([grades.gradient_factor], object))
        borders = (curvatures[..., None] + self._l2).times(grades.borders)
        by_node = frames.node_sums(sums[-1])[..., None]
        covers = by_node[:, : leaves - 1].times(COVER_BORDERS)
        covers -= by_node[:, 1::2].times([2 * WHOLE_COVER])
        # Each margin is negative if its value is beyond its border: upwards, downwards, leftwards.
        margins = [borders + pulls, borders - pulls, covers]
        flat = concatenate([margin.reshape(trees, -1) for margin in margins], axis=1)

        def read(is_beyond: Ints) -> tuple[Ints, Ints]:
            each_way = leaves * len(grades.borders)
            upwards, downwards, leftwards = np.split(is_beyond, [each_way, 2 * each_way], axis=1)
            signed = (upwards - downwards).reshape(trees, leaves, -1).sum(axis=2)
            values = np.sign(signed) * grades.sizes[abs(signed)]
            return values, leftwards.reshape(trees, leaves - 1, -1).sum(axis=2)

        return is_negative(flat, self._bound).reveal(GRADES).map(read)

"""A boosted tree's values, in a form that shows nobody the sums behind them.

The exact sums of many trees' leaves can be solved for single rows. So a leaf is the *grade* that is
nearest to −rate·G / (H + Λ): 0, or plus or minus a power of √2. Of a split, only its *cover* is
kept, which is the part of the node's rows that go left, in 64ths. Both are found by comparing the
sums with public multiples of each other, which core/protocols/mpc/grades.py does under masks.
"""

from fractions import Fraction

import numpy as np

from vertree.core.system.arrays import Ints
from vertree.core.tree.losses import Loss
from vertree.core.tree.monotone import clipped
from vertree.core.tree.tree import Shape, children_in

WHOLE_COVER = 64
COVER_BORDERS = 2 * np.arange(WHOLE_COVER) + 1
"""A cover is the number of these b for which 2·64·left > b·rows. That rounds to the nearest."""


class Grades:
    """The values that a leaf can have, under one loss and learning rate.

    A leaf is beyond border j if `gradient_factor`·|G| > `borders[j]`·(H + Λ). The borders lie
    midway between the grades, and a leaf that is on one gets the smaller grade.
    """

    def __init__(self, loss: Loss, rate: float) -> None:
        half_octaves = np.arange(2 * loss.largest_grade.bit_length() - 1)
        self.sizes = np.unique([0, *np.rint(2 ** (half_octaves / 2))]).astype(np.int64)
        """The grades from 0 upwards, as scores."""
        step = 2 * Fraction(str(rate)) * loss.newton_step
        self.gradient_factor = step.numerator
        self.borders = (self.sizes[:-1] + self.sizes[1:]).astype(object) * step.denominator

    def of(self, sums: Ints, l2: int) -> Ints:
        """Grade the groups of rows that have these (statistics, groups) sums."""
        gradients, curvatures = sums[:2, :, None].astype(object)
        is_beyond = abs(gradients) * self.gradient_factor > (curvatures + l2) * self.borders
        return np.asarray(-np.sign(sums[0]) * self.sizes[is_beyond.sum(axis=1)])


def covers_of(shape: Shape, rows: Ints) -> Ints:
    """Return each node's cover, from the (nodes,) numbers of rows. A leaf's is 0."""
    left = np.array([rows[children[0]] if children else 0 for children in children_in(shape)])
    return np.asarray((2 * WHOLE_COVER * left[:, None] > rows[:, None] * COVER_BORDERS).sum(axis=1))


def node_values(shape: Shape, leaves: Ints, covers: Ints, directions: Ints | None = None) -> Ints:
    """Return the (nodes,) values: the grades of the `leaves`, and above them means by cover.

    If any of the (nodes,) splits have `directions`, the leaves are clipped to keep to them.
    """
    values = np.zeros(len(shape), np.int64)
    values[np.array(shape) == 0] = leaves
    for node, children in reversed(list(enumerate(children_in(shape)))):
        if children:
            left, right = values[children]
            weighted = covers[node] * left + (WHOLE_COVER - covers[node]) * right
            values[node] = (weighted + WHOLE_COVER // 2) // WHOLE_COVER
    if directions is None or not directions.any():
        return values
    return node_values(shape, clipped(shape, values, directions), covers)

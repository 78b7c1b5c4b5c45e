"""Monotone columns: as such a column's value rises, no row's score may move the wrong way.

A *direction* is 1 for rising, −1 for falling and 0 for free. A split whose sides' values run
against its direction is out. That is not enough, since later splits move the values on each side.
So once a tree has its grades, whoever holds them clips it from the top. Missing values are outside
the order.
"""

from collections.abc import Sequence

import numpy as np

from vertree.core.errors import RefusalError
from vertree.core.system.arrays import Ints
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.tree import Shape, Split, children_in


def orientations(shapes: Sequence[ColumnShape], classes: int, positive: int | None) -> list[int]:
    """Say for each output whether its score runs with the columns' directions (1) or against (−1).

    Directions are about the `positive` class, which is None if there is no obvious one. Of three or
    more classes the others' scores all run against it, so that its probability is monotone too.
    """
    if not classes or not any(shape.direction for shape in shapes):
        return [1] * outputs_for(classes)
    if positive is None:
        raise RefusalError("monotone is about one class, so the label owner must set positive")
    scored = range(classes)[-outputs_for(classes) :]
    return [1 if number == positive else -1 for number in scored]


def candidates_directions(shape: ColumnShape, candidates: Ints) -> Ints:
    """Return the directions of these of a column's candidates, as `left_sums` numbers them.

    The last prefix parts the missing values from all others, and so is free.
    """
    values = max(shape.missing, 1)
    return np.asarray(shape.direction * (candidates % values != values - 1))


def splits_directions(splits: Sequence[Split | None], shapes: Sequence[ColumnShape]) -> Ints:
    """Return the (nodes,) directions of a tree's splits."""

    def direction(split: Split | None) -> int:
        if split is None or not (shape := shapes[split.route.column]).direction:
            return 0
        return int(candidates_directions(shape, np.array(split.route.starts[1] - 1)))

    return np.array([*map(direction, splits)])


def clipped(shape: Shape, values: Ints, directions: Ints) -> Ints:
    """Return a tree's (leaves,) values, so that none runs against the (nodes,) `directions`.

    `values` is (nodes,), with means at the inner nodes. Below a split that has a direction, the two
    sides meet midway between their means.
    """
    lowest = np.full(len(shape), values.min())
    highest = np.full(len(shape), values.max())
    for node, children in enumerate(children_in(shape)):
        lowest[children] = lowest[node]
        highest[children] = highest[node]
        if directions[node]:
            lower, upper = children[:: directions[node]]
            middle = values[children].clip(lowest[node], highest[node]).sum() // 2
            highest[lower] = lowest[upper] = middle
    return np.asarray(values.clip(lowest, highest)[np.array(shape) == 0])

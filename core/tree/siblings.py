"""Sibling subtraction: the largest child's histogram is its parent's minus the other children's."""

from collections.abc import Sequence

import numpy as np

from vertree.core.tree.histogram import Histogram
from vertree.core.tree.partition import Move

_NONE = -1


class Siblings:
    """Plans which rows of a level are counted, and derives the other histograms by subtraction.

    Rows are counted in *groups*. The level's nodes are the first groups, and after them each parent
    has a group for the rows of its closed children. A parent's largest group is not counted. If
    that group is an open node, it is called the parent's *heir*.
    """

    def __init__(self, moves: Sequence[Move]) -> None:
        self._nodes = sum(move.open_children for move in moves)
        self._heir_of_parent = np.full(len(moves), _NONE)
        self.to_count: list[int] = []
        heirs = []
        first = 0
        for parent, move in enumerate(moves):
            groups = [*range(first, first + move.open_children), self._nodes + parent]
            first += move.open_children
            largest = int(np.argmax(move.rows))
            if largest < move.open_children:
                self._heir_of_parent[parent] = groups[largest]
            counted = [groups[code] for code in range(len(move.rows)) if code != largest]
            self.to_count += counted
            heirs += [self._heir_of_parent[parent]] * len(counted)
        self._heir_of_counted = np.array(heirs)

    def complete(self, parents: Histogram, counted: Histogram) -> Histogram:
        """Return the histogram of the whole level.

        `parents` is the histogram of the level above. `counted` is that of the groups in
        `to_count`, numbered by their place in that list.
        """
        node = np.concatenate(
            [
                np.array(self.to_count)[counted.node],
                self._heir_of_parent[parents.node],
                self._heir_of_counted[counted.node],
            ]
        )
        bins = np.concatenate([counted.bin, parents.bin, counted.bin])
        sums = np.concatenate([counted.sums, parents.sums, -counted.sums], axis=1)
        kept = (node != _NONE) & (node < self._nodes)
        return Histogram.summing(node[kept], bins[kept], sums[:, kept])

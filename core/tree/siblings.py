"""Sibling subtraction: the largest child's histogram is its parent's minus the other children's."""

from collections.abc import Sequence

import numpy as np

from vertree.core.tree.histogram import Histogram
from vertree.core.tree.partition import Move

_NONE = -1


class Siblings:
    """Plans the counting of a level. Its nodes are the first *groups*, and after them each parent
    has a group for the rows of its closed children."""

    def __init__(self, moves: Sequence[Move]) -> None:
        self._nodes = sum(move.open_children for move in moves)
        self._heir_of_parent = np.full(len(moves), _NONE)
        self.to_count: list[int] = []
        heirs, first = [], 0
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
        """The level's histogram, from those of the level above and of `to_count`, in its order."""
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

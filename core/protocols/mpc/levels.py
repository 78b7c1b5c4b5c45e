"""Sending rows down trees. Nobody knows a node's rows: they are a secret bit for each row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.bits import weighted_sum
from vertree.core.crypto.masked.rings import PACKED, Ring
from vertree.core.crypto.masked.values import Masked, concatenate, stack
from vertree.core.protocols.mpc.matrix import Matrix, flags_of
from vertree.core.protocols.mpc.sizes import blocks
from vertree.core.system.arrays import Ints
from vertree.core.tree.tree import Shape


@dataclass(frozen=True)
class Level:
    """The nodes at one depth of some trees that grow side by side."""

    matrix: Matrix
    statistics: Masked
    """(trees, statistics, rows), and 0 for a row that does not train."""
    members: Masked
    """(nodes, trees, bytes) `PACKED`. Rows that do not train are sent down too."""
    sums: Masked
    """(nodes, trees, statistics, places)"""

    @classmethod
    def of_roots(cls, matrix: Matrix, statistics: Masked) -> "Level":
        """With every row in each root."""
        everyone = np.ones((1, len(statistics), matrix.planes.shape[1]), np.uint8)
        members = Masked.public(statistics.party, PACKED, everyone)
        return cls(matrix, statistics, members, matrix.histograms(statistics))

    def below(self, parents: Ints, children: Masked) -> "Level":
        """Of the `children` of these nodes. A right child's sums are what the left one leaves."""
        left = self.matrix.histograms(self.statistics, children[::2])
        return Level(self.matrix, self.statistics, children, siblings(self.sums[parents], left))


def siblings(parents: Masked, left: Masked) -> Masked:
    """Along the first axis, each left child followed by the rest of its parent."""
    return stack([left, parents - left], axis=1).reshape(2 * len(left), *left.shape[1:])


def children_of(members: Masked, tests: Masked) -> Masked:
    """The children's rows, from their parents' and from the rows that go left. One trip."""
    return siblings(members, (members & tests).masked())


def leaves_of(shape: Shape, tests: Masked) -> Masked:
    """(leaves, trees, bytes): the rows of each leaf, from the tests of the inner nodes in order.

    All the trees have this `shape`. One trip for each level but the first.
    """
    members = Masked.public(tests.party, PACKED, np.ones((1, *tests.shape[1:]), np.uint8))
    leaves, is_inner, node, test = [], np.array(shape) > 0, 0, 0
    while True:
        inner = is_inner[node : node + len(members)]
        leaves.append(members[~inner])
        if not inner.any():
            return concatenate(leaves)
        own = tests[test : test + inner.sum()]
        members = children_of(members[inner], own) if node else siblings(members, own)
        node, test = node + len(inner), test + len(own)


def value_by_leaf(leaves: Masked, rows: int, ring: Ring, values: Callable[[], Ints]) -> Masked:
    """(rows,): the dealer's value for each row's leaf, summed over the (leaves, bytes) given."""
    own = leaves.party.at_dealer(values)
    sums = (
        weighted_sum(flags_of(leaves, block), ring, lambda: own)
        for block in blocks(rows, len(leaves))
    )
    return concatenate([*sums]).masked()

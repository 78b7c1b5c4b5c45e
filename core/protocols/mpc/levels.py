"""Sending rows down trees. Nobody knows a node's rows: they are a secret bit for each row."""

from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.bits import weighted_sum
from vertree.core.crypto.masked.private import AtLabelOwner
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
        """Start each tree with every row in its root."""
        everyone = np.ones((1, len(statistics), matrix.planes.shape[1]), np.uint8)
        members = Masked.public(statistics.party, PACKED, everyone)
        return cls(matrix, statistics, members, matrix.histograms(statistics))

    def below(self, parents: Ints, children: Masked) -> "Level":
        """Go on to the `children` of these nodes. A right child's sums are what the left leaves."""
        left = self.matrix.histograms(self.statistics, children[::2])
        return Level(self.matrix, self.statistics, children, siblings(self.sums[parents], left))


def siblings(parents: Masked, left: Masked) -> Masked:
    """List along the first axis each left child, followed by the rest of its parent."""
    return stack([left, parents - left], axis=1).reshape(2 * len(left), *left.shape[1:])


def children_of(members: Masked, tests: Masked) -> Masked:
    """Find the children's rows, from their parents' and from the rows that go left. One trip."""
    return siblings(members, (members & tests).masked())


def leaves_of(shape: Shape, tests: Masked) -> Masked:
    """Find the (leaves, trees, bytes) rows of each leaf, from the inner nodes' tests in order.

    All the trees have this `shape`. Each level but the first takes a trip.
    """
    members = Masked.public(tests.party, PACKED, np.ones((1, *tests.shape[1:]), np.uint8))
    is_inner = np.array(shape) > 0
    leaves = []
    nodes_above = tests_above = 0
    while True:
        inner = is_inner[nodes_above : nodes_above + len(members)]
        leaves.append(members[~inner])
        if not inner.any():
            return concatenate(leaves)
        passing = tests[tests_above : tests_above + inner.sum()]
        members = (
            children_of(members[inner], passing) if nodes_above else siblings(members, passing)
        )
        nodes_above += len(inner)
        tests_above += len(passing)


def value_by_leaf(leaves: Masked, rows: int, ring: Ring, values: AtLabelOwner[Ints]) -> Masked:
    """Give each row the value of its leaf, from each leaf's (bytes,) rows."""
    sums = (
        weighted_sum(flags_of(leaves, block), ring, values) for block in blocks(rows, len(leaves))
    )
    return concatenate([*sums]).masked()

"""Sending rows down trees. Nobody knows a node's rows: they are a secret bit for each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.crypto.masked.bits import from_digits
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.points import OnLine
from vertree.core.crypto.masked.private import AtCoordinator
from vertree.core.crypto.masked.products import bit_product
from vertree.core.crypto.masked.rings import FLAGS, PACKED, Ring
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.protocols.mpc.submatrix import Submatrix
from vertree.core.system.arrays import Ints
from vertree.core.tree.tree import Shape


@dataclass(frozen=True)
class Level:
    """The nodes at one depth of some trees that grow side by side."""

    matrix: Submatrix
    statistics: Masked
    """(trees, statistics, rows), and 0 for a row that does not train."""
    sample: Sequence[slice]
    """The stretches of the job's rows that the statistics cover."""
    members: Masked
    """(nodes, trees, bytes) `PACKED`. Rows that do not train are sent down too."""
    sums: Masked
    """(nodes, trees, statistics, places)"""

    @classmethod
    def of_roots(
        cls, matrix: Submatrix, statistics: Shares, sample: Sequence[slice] = ()
    ) -> "Level":
        """Start each tree with every row in its root. Without a `sample`, all have statistics."""
        sample = sample or [slice(0, matrix.sizes.rows)]
        everyone = np.ones((1, len(statistics), matrix.planes.shape[1]), np.uint8)
        members = Masked.public(statistics.party, PACKED, everyone)
        on_line = OnLine.of(statistics)
        return cls(matrix, on_line.masked, sample, members, matrix.sums_of_all(on_line, sample))

    def below(self, parents: Ints, children: Masked) -> "Level":
        """Go on to the `children` of these nodes. A right child's sums are what the left leaves."""
        left = self.matrix.sums_by_node(self.statistics, self.sample, children[::2])
        return replace(self, members=children, sums=siblings(self.sums[parents], left))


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


def as_bits(numbers: Ints, bits: int) -> Ints:
    """Write (count,) numbers as (count, bits), lowest bit first."""
    return np.asarray(numbers[:, None] >> np.arange(bits) & 1)


def bits_by_leaf(
    party: Party, leaves: int, bits: int, table: AtCoordinator[Ints]
) -> Callable[[Masked], Shares]:
    """Mask a (leaves, bits) table. Return what gives rows their leaf's bits, in (bits, bytes).

    A row is in just one leaf, so each of its bits is an XOR over the leaves. That is one product
    with the (leaves, bytes) rows of each leaf, whose traffic does not grow with the leaves.
    """
    masked = Masked.from_coordinator(party, FLAGS, (bits, leaves), table.map(np.transpose))
    return lambda members: masked.product(members, bit_product).map(np.asarray, PACKED)


def number_by_leaf(
    members: Masked, rows: int, ring: Ring, top: int, numbers: AtCoordinator[Ints]
) -> Masked:
    """Give each row its leaf's number, from 0 to `top`, given each leaf's (bytes,) rows."""
    bits = top.bit_length()
    table = numbers.map(lambda numbers: as_bits(numbers, bits))
    digits = bits_by_leaf(members.party, len(members), bits, table)(members).masked()
    return from_digits(digits.unpacked(rows), ring, 1 << np.arange(bits)).masked()

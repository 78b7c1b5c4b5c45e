"""A tree in numbers: columns, bins and classes have no names here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from vertree.core.system.arrays import Ints
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.objectives import Gradients, Target


@dataclass(frozen=True)
class Schema:
    """What is known of the training rows before the root is split."""

    columns: tuple[ColumnShape, ...]
    target: Target | Gradients
    totals: tuple[int, ...]
    """The root's sums of statistics."""
    rows: int


@dataclass(frozen=True)
class Route:
    """A branch for every bin of a column: from bin `starts[i]` on, it is `branches[i]`.

    The number after the missing bin stands for categories that training never saw.
    """

    column: int
    starts: tuple[int, ...]
    branches: tuple[int, ...]

    def branch_of(self, bins: Ints) -> Ints:
        """The branch for each of these bins, in the same shape."""
        return np.array(self.branches)[np.searchsorted(self.starts, bins, side="right") - 1]

    def recoded(self, codes: Sequence[int]) -> "Route":
        """The same route, with `codes[i]` in place of branch i."""
        return replace(self, branches=tuple(codes[branch] for branch in self.branches))


@dataclass(frozen=True)
class Split:
    """A node's test."""

    route: Route
    seen: tuple[int, ...]
    """The bins of categories, or the missing bin, that held any of the node's rows."""


@dataclass
class Node:
    """A node, and through its children a tree."""

    sums: Ints
    """(statistics,), int64: over its training rows."""
    depth: int = 0
    split: Split | None = None
    children: list["Node"] = field(default_factory=list)

    def walk(self) -> list["Node"]:
        """This node and those below, level by level. A node's place here is its number."""
        nodes = [self]
        for node in nodes:
            nodes += node.children
        return nodes

    def leaves(self) -> list["Node"]:
        """Return the leaves in the order of `walk`. A leaf's place here is its leaf number."""
        return [node for node in self.walk() if not node.children]


def sums_of(nodes: Sequence[Node]) -> Ints:
    """(statistics, nodes), int64: these nodes' sums side by side."""
    return np.stack([node.sums for node in nodes], axis=1)


Shape = Sequence[int]
"""The number of children of each node, in the order of `Node.walk`."""


def shape_of(root: Node) -> tuple[int, ...]:
    """Return the number of children of each node, in the order of `Node.walk`."""
    return tuple(len(node.children) for node in root.walk())


def routes_of(root: Node) -> dict[int, Route]:
    """The route of each inner node, by its number."""
    return {number: node.split.route for number, node in enumerate(root.walk()) if node.split}


def children_in(shape: Shape) -> list[range]:
    """The numbers of each node's children."""
    ends = np.cumsum([1, *shape]).tolist()
    return [range(start, start + count) for start, count in zip(ends, shape, strict=False)]


def depth_of(shape: Shape) -> int:
    """The number of splits on the longest way to a leaf."""
    depth = 0
    level = slice(0, 1)
    while children := sum(shape[level]):
        depth = depth + 1
        level = slice(level.stop, level.stop + children)
    return depth


def assemble(shape: Shape, sums: Sequence[Ints], splits: Sequence[Split | None]) -> Node:
    """The root of a tree, from each node's sums and split in the order of `Node.walk`."""
    nodes = [Node(totals, split=split) for totals, split in zip(sums, splits, strict=True)]
    for node, children in zip(nodes, children_in(shape), strict=True):
        node.children = [nodes[child] for child in children]
        for child in node.children:
            child.depth = node.depth + 1
    return nodes[0]


def cut_back(root: Node, to_leaves: Collection[int]) -> Node:
    """A copy of the tree in which the nodes with these numbers are leaves."""
    nodes = root.walk()
    copies = [replace(node) for node in nodes]
    for number, (copy, children) in enumerate(
        zip(copies, children_in(shape_of(root)), strict=True)
    ):
        copy.children = [] if number in to_leaves else [copies[child] for child in children]
        copy.split = copy.split if copy.children else None
    return copies[0]


def node_sums(shape: Shape, leaf_sums: Ints) -> Ints:
    """Add (statistics, leaves) sums up the tree, and return the (statistics, nodes) sums."""
    sums = np.zeros((len(leaf_sums), len(shape)), np.int64)
    sums[:, np.array(shape) == 0] = leaf_sums
    for node, children in reversed(list(enumerate(children_in(shape)))):
        if children:
            sums[:, node] = sums[:, children.start : children.stop].sum(axis=1)
    return sums

"""A tree in numbers: columns, bins and classes have no names here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.histogram import ColumnShape

TIE = 1e-12
"""Scores this close are equal. Rounding moves a score by about 1e-15, so it never breaks a tie."""


@dataclass(frozen=True)
class Target:
    """What is predicted: classes with weights, or the levels of a number."""

    weights: tuple[float, ...]
    levels: tuple[float, ...] | None = None
    """Regression: the mean of each level, rescaled to [0, 1]."""

    @property
    def classes(self) -> int:
        return len(self.weights)

    def outcomes(self, counts: Ints) -> Floats:
        """From (nodes, classes) counts, each node's class probabilities, or (nodes, 1) values."""
        weighted = counts * np.array(self.weights)
        shares = weighted / weighted.sum(axis=1, keepdims=True)
        if self.levels is None:
            return np.asarray(shares)
        return np.asarray((shares * self.levels).sum(axis=1, keepdims=True))


def likeliest(probabilities: Floats) -> Ints:
    """The most probable class in each row, and the earlier one on a tie."""
    best = probabilities.max(axis=1, keepdims=True)
    return np.asarray(np.argmax(probabilities >= best - TIE, axis=1))


@dataclass(frozen=True)
class Schema:
    """What is known of the training rows before the root is split."""

    columns: tuple[ColumnShape, ...]
    target: Target
    totals: tuple[int, ...]
    spread: float = 0.0
    """Regression: the sum of the rows' squared distances from their levels."""
    span: float = 1.0
    """Regression: the label's range, but only if a given alpha must be scaled by it."""

    @property
    def rows(self) -> int:
        return sum(self.totals)


@dataclass(frozen=True)
class Route:
    """A branch for every bin of a column: from bin `starts[i]` on, it is `branches[i]`.

    The number after the missing bin stands for categories that training never saw.
    """

    column: int
    starts: tuple[int, ...]
    branches: tuple[int, ...]

    def branch_of(self, bins: Ints) -> Ints:
        return np.array(self.branches)[np.searchsorted(self.starts, bins, side="right") - 1]

    def recoded(self, codes: Sequence[int]) -> "Route":
        return replace(self, branches=tuple(codes[branch] for branch in self.branches))


@dataclass(frozen=True)
class Split:
    route: Route
    seen: tuple[int, ...]
    """The bins of categories, or the missing bin, that held any of the node's rows."""


@dataclass
class Node:
    counts: Ints
    """(classes,)"""
    depth: int = 0
    split: Split | None = None
    children: list["Node"] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    def walk(self) -> list["Node"]:
        """This node and those below, level by level. A node's place here is its number."""
        nodes = [self]
        for node in nodes:
            nodes += node.children
        return nodes

    def leaves(self) -> list["Node"]:
        return [node for node in self.walk() if not node.children]

    def leaf_counts(self) -> Ints:
        """(leaves, classes)"""
        return np.stack([leaf.counts for leaf in self.leaves()])


Shape = Sequence[int]
"""The number of children of each node, in the order of `Node.walk`."""


def shape_of(root: Node) -> tuple[int, ...]:
    return tuple(len(node.children) for node in root.walk())


def routes_of(root: Node) -> dict[int, Route]:
    return {number: node.split.route for number, node in enumerate(root.walk()) if node.split}


def children_in(shape: Shape) -> list[range]:
    ends = np.cumsum([1, *shape]).tolist()
    return [range(start, start + count) for start, count in zip(ends, shape, strict=False)]


def depth_of(shape: Shape) -> int:
    depth, level = 0, slice(0, 1)
    while children := sum(shape[level]):
        depth, level = depth + 1, slice(level.stop, level.stop + children)
    return depth


def assemble(shape: Shape, counts: Sequence[Ints], splits: Sequence[Split | None]) -> Node:
    nodes = [Node(tally, split=split) for tally, split in zip(counts, splits, strict=True)]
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

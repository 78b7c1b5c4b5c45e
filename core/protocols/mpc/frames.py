"""A tree within a larger one, its *frame*, which is all that the owners see of its shape.

Where the tree has a leaf and its frame goes on, every row goes left. A tree's shape depends on who
matched and on the partners' values, so a label owner that saw it could choose its label to ask
about those. A boosted tree's frame is therefore the complete tree of its depth. A single tree's is
complete for `HIDDEN_LEVELS`, and follows the tree below that.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from vertree.core.crypto.masked.values import Masked, concatenate
from vertree.core.system.arrays import Ints
from vertree.core.tree.tree import Shape, children_in

T = TypeVar("T")

HIDDEN_LEVELS = 6
"""That is all the depth that a default policy allows. Each further level would double the cost."""


def complete(depth: int) -> tuple[int, ...]:
    """Return the shape of the complete tree. Node i has the children 2i + 1 and 2i + 2."""
    return (2,) * ((1 << depth) - 1) + (0,) * (1 << depth)


def hidden_levels(max_depth: int) -> int:
    """Count the levels for which a single tree's frame is complete. 0 is no limit of depth."""
    return min(max_depth or HIDDEN_LEVELS, HIDDEN_LEVELS)


def around(shape: Shape, levels: int) -> tuple[int, ...]:
    """Return the smallest frame that holds a tree of this shape, and is complete for `levels`."""
    children = children_in(shape)
    nodes: list[tuple[int | None, int]] = [(0, 0)]
    frame = []
    for node, depth in nodes:
        below: Sequence[int | None] = () if node is None else children[node]
        if not below and depth < levels:
            below = None, None
        frame.append(len(below))
        nodes += [(child, depth + 1) for child in below]
    return tuple(frame)


def depth_of(frame: Shape) -> int:
    """Count the splits on the way to the deepest leaf."""
    depths = [0]
    for node, children in enumerate(frame):
        depths += [depths[node] + 1] * children
    return depths[-1]


def paths(frame: Shape) -> Ints:
    """Return the (depth, leaves) nodes from each leaf up to a child of the root.

    A shorter path repeats its last node.
    """
    parents = np.append(0, np.repeat(np.arange(len(frame)), frame))
    nodes = [np.flatnonzero(np.array(frame) == 0)]
    while (above := parents[nodes[-1]]).any():
        nodes.append(np.where(above, above, nodes[-1]))
    return np.array(nodes)


def shape_within(splits: Sequence[bool]) -> tuple[int, ...]:
    """Return the shape of the tree that splits at these inner nodes of a complete one."""
    nodes = [0]
    shape = []
    for node in nodes:
        children = [2 * node + 1, 2 * node + 2] if node < len(splits) and splits[node] else []
        shape.append(len(children))
        nodes += children
    return tuple(shape)


def nodes_in(frame: Shape, shape: Shape) -> list[int]:
    """Find each node of a tree in the frame, and return their numbers there."""
    nodes = [0]
    children = children_in(frame)
    for number, count in enumerate(shape):
        nodes += children[nodes[number]][:count]
    return nodes


def leaves_in(frame: Shape, shape: Shape) -> Ints:
    """For each leaf of a tree, return the number of the frame's leaf that gets its rows."""
    ends = np.array(nodes_in(frame, shape))[np.array(shape) == 0]
    is_leaf = np.array(frame) == 0
    first_child = np.cumsum([1, *frame])
    while not is_leaf[ends].all():
        ends = np.where(is_leaf[ends], ends, first_child[ends])
    return np.asarray((np.cumsum(is_leaf) - 1)[ends])


def at_inner_nodes(frame: Shape, shape: Shape, by_node: Sequence[T | None]) -> list[T | None]:
    """List what a tree has at each node, such as a split, for the frame's inner nodes."""
    placed = dict(zip(nodes_in(frame, shape), by_node, strict=True))
    return [placed.get(node) for node, children in enumerate(frame) if children]


def at_leaves(frame: Shape, shape: Shape, by_leaf: Ints) -> Ints:
    """Move a tree's (leaves, …) numbers to the frame's leaves. Those that get no rows have 0."""
    framed = np.zeros((list(frame).count(0), *by_leaf.shape[1:]), by_leaf.dtype)
    framed[leaves_in(frame, shape)] = by_leaf
    return framed


def node_sums(leaf_sums: Masked) -> Masked:
    """Turn a complete tree's (…, leaves) sums into its (…, nodes) sums."""
    levels = [leaf_sums]
    while levels[0].shape[-1] > 1:
        levels.insert(0, levels[0][..., ::2] + levels[0][..., 1::2])
    return concatenate(levels, axis=-1)

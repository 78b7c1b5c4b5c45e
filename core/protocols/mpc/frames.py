"""A boosted tree within the complete tree of its depth, which is all that a partner sees of it.

Where the tree has a leaf and its *frame* goes on, every row goes left.
"""

from collections.abc import Sequence

import numpy as np

from vertree.core.system.arrays import Ints
from vertree.core.tree.tree import Shape, children_in


def complete(depth: int) -> tuple[int, ...]:
    """Return the shape of the complete tree. Node i has the children 2i + 1 and 2i + 2."""
    return (2,) * ((1 << depth) - 1) + (0,) * (1 << depth)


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

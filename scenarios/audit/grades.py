"""What the coordinator can work out from a sealed boosted model's splits and grades."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.model.parts import CoordinatorPart, NumberedTree
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.tree import children_in

Box = tuple[frozenset[int], ...]
"""For each column, the bins that a row may have."""

_MOST_PATHS = 20_000


@dataclass(frozen=True)
class _Path:
    """A way through the first few trees that some row could take."""

    leaves: tuple[int, ...]
    box: Box
    score: int


def records_of_leaves(
    part: CoordinatorPart, columns: Sequence[ColumnShape]
) -> set[tuple[int, ...]]:
    """Return the records of the leaves that leave one bin of each column, if none is missing.

    No leaf is empty, so some rows have that record. Grades link no leaves of different trees.
    """
    records = set()
    for tree in part.trees:
        for box in _leaf_boxes(tree, columns).values():
            present = [bins - {column.missing} for bins, column in zip(box, columns, strict=True)]
            if all(len(bins) == 1 for bins in present):
                records.add(tuple(map(min, present)))
    return records


def paths_by_step(
    part: CoordinatorPart, columns: Sequence[ColumnShape]
) -> dict[int, tuple[int, ...]]:
    """For each coarse score that only one way through the trees gives, return that way's leaves.

    The model has one output. The search gives up, and finds none, if there are too many ways.
    """
    boosting = part.boosting
    assert boosting is not None
    paths = [_Path((), _every_bin(columns), boosting.base[0])]
    for tree, values in zip(part.trees, boosting.values, strict=True):
        boxes = _leaf_boxes(tree, columns)
        paths = [
            _Path((*path.leaves, leaf), common, path.score + values[node])
            for path in paths
            for leaf, (node, box) in enumerate(boxes.items())
            if all(common := tuple(map(frozenset.intersection, path.box, box)))
        ]
        if len(paths) > _MOST_PATHS:
            return {}
    by_step = defaultdict(list)
    for path in paths:
        by_step[path.score >> boosting.hidden_bits].append(path.leaves)
    return {step: ways[0] for step, ways in by_step.items() if len(ways) == 1}


def _every_bin(columns: Sequence[ColumnShape]) -> Box:
    return tuple(frozenset(range(column.bins)) for column in columns)


def _leaf_boxes(tree: NumberedTree, columns: Sequence[ColumnShape]) -> dict[int, Box]:
    """Return each leaf's box by the number of its node, in the order of the leaves."""
    boxes = {0: _every_bin(columns)}
    for node, (split, children) in enumerate(
        zip(tree.splits, children_in(tree.shape), strict=True)
    ):
        if split:
            box = boxes.pop(node)
            column = split.route.column
            branches = split.route.branch_of(np.arange(columns[column].bins))
            for branch, child in enumerate(children):
                bins = box[column] & {*np.flatnonzero(branches == branch).tolist()}
                boxes[child] = (*box[:column], bins, *box[column + 1 :])
    return boxes

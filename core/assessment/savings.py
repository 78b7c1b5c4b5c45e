"""How much loss each split saves, on rows that may never have trained it.

A split on noise saves loss on its own training rows, and loses some on any others. So savings on
held-out rows are the measure of a column's importance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.gradients import DEVIATION, ONE
from vertree.core.tree.objectives import Impurity
from vertree.core.tree.tree import Node, Shape, children_in, node_sums, shape_of, sums_of


@dataclass(frozen=True)
class Savings:
    """Of one model, summed over some rows of mean weight 1."""

    by_column: Floats
    """(columns,)"""
    by_step: Floats
    """(steps,): by round of boosting, or by a single tree's level."""

    @classmethod
    def of_tree(cls, root: Node, objective: Impurity, leaf_sums: Ints, columns: int) -> "Savings":
        """In Brier score or squared error, on rows with these (statistics, leaves) sums."""
        nodes, shape = root.walk(), shape_of(root)
        sums = node_sums(shape, leaf_sums)
        errors = objective.errors(objective.values(sums_of(nodes)), sums.astype(float))
        mean_weight = objective.weight(sums)[0] / max(objective.rows(sums)[0], 1)
        saved = _by_split(shape, -errors / (mean_weight or 1))
        depths = [node.depth for node in nodes]
        return cls(_by_column(nodes, saved, columns), np.bincount(depths, saved)[:-1].astype(float))

    @classmethod
    def of_ensemble(
        cls, trees: Sequence[Node], by_node: Sequence[Floats], outputs: int, columns: int
    ) -> "Savings":
        """From each tree's `node_savings`."""
        by_column, by_tree = np.zeros(columns), []
        for root, own in zip(trees, by_node, strict=True):
            shape = shape_of(root)
            by_column += _by_column(root.walk(), _by_split(shape, own), columns)
            by_tree.append(own[np.array(shape) == 0].sum())
        return cls(by_column, np.reshape(by_tree, (-1, outputs)).sum(axis=1))


def node_savings(values: Ints, sums: Ints, certainty: int, mean_weight: int) -> Floats:
    """(nodes,): the loss saved by adding each node's value to the scores of its rows.

    `sums` starts with those rows' G and H. The saving is −(G·v + ½·H·v²), in log loss to the second
    order, or exactly in the squared error of the standardised target.
    """
    gradient, curvature, values = (own.astype(float) for own in (sums[0], sums[1], values))
    whole = gradient_factor(certainty) * gradient * values + curvature * values**2
    return np.asarray(-whole * saving_unit(certainty, mean_weight))


def gradient_factor(certainty: int) -> int:
    """What G·v is multiplied by, to be in the units of H·v². `certainty` is 0 for a number."""
    return 8 * ONE if certainty else 2 * 2**8


def saving_unit(certainty: int, mean_weight: int) -> float:
    """The loss that a 1 in those units stands for."""
    return 1 / (mean_weight * (8 * certainty * ONE**2 if certainty else DEVIATION**2))


def _by_split(shape: Shape, by_node: Floats) -> Floats:
    """(nodes,): what a node's children save beyond the node itself, and 0 at a leaf."""
    below = np.array([by_node[own.start : own.stop].sum() for own in children_in(shape)])
    return np.where(np.array(shape) > 0, below - by_node, 0.0)


def _by_column(nodes: Sequence[Node], saved: Floats, columns: int) -> Floats:
    sums = np.zeros(columns)
    for node, own in zip(nodes, saved, strict=True):
        if node.split:
            sums[node.split.route.column] += own
    return sums

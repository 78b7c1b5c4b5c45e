"""How much loss each split saves, on rows that may never have trained it.

A split on noise saves loss on its own training rows, and loses some on any others. So savings on
held-out rows are the measure of a column's importance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.assessment.pooling import FEWEST_ROWS
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.losses import Loss
from vertree.core.tree.objectives import Impurity
from vertree.core.tree.slots import Choice
from vertree.core.tree.tree import Node, Shape, children_in, node_sums, shape_of, sums_of


@dataclass(frozen=True)
class Savings:
    """The loss that one model's splits save, summed over some rows of mean weight 1."""

    by_column: Floats
    """(columns,)"""
    by_step: Floats
    """(steps,): by round of boosting, or by a single tree's level."""

    def on_all_rows(self, fraction: float) -> "Savings":
        """Scale up what boosting saved on samples that had this `fraction` of the rows."""
        return Savings(self.by_column / fraction, self.by_step / fraction)

    def of_columns(self, choice: Choice) -> "Savings":
        """Credit what was saved in each slot to the column that this `choice` put there."""
        return Savings(choice.by_column(self.by_column), self.by_step)

    @classmethod
    def of_tree(cls, root: Node, objective: Impurity, leaf_sums: Ints, columns: int) -> "Savings":
        """Measure Brier score or squared error, on rows with these (statistics, leaves) sums."""
        nodes = root.walk()
        shape = shape_of(root)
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
        """Add up each tree's `node_savings`, by column and by round."""
        by_column = np.zeros(columns)
        by_tree = []
        for root, saved in zip(trees, by_node, strict=True):
            shape = shape_of(root)
            by_column += _by_column(root.walk(), saved, columns)
            by_tree.append(saved[np.array(shape) == 0].sum())
        return cls(by_column, np.reshape(by_tree, (-1, outputs)).sum(axis=1))


def node_savings(
    shape: Shape, values: Ints, leaf_sums: Ints, loss: Loss, mean_weight: int
) -> Floats:
    """Return the (nodes,) loss that a boosted tree saves on rows with these (2, leaves) G and H.

    A leaf saves −(G·v + ½·H·v²), which is exact for squared error, and otherwise right to the
    second order. An inner node has what its children save beyond its own value. If the rows' count
    follows G and H, that is 0 where they are too few for their sum to be shown.
    """
    sums = node_sums(shape, leaf_sums)
    steps = values.astype(float)
    whole = gradient_factor(loss) * sums[0].astype(float) * steps + sums[1] * steps**2
    saved = -whole * saving_unit(loss, mean_weight)
    is_shown = (sums[2:] >= FEWEST_ROWS).all(axis=0)
    return np.where(np.array(shape) == 0, saved, _by_split(shape, saved) * is_shown)


def gradient_factor(loss: Loss) -> int:
    """Return what G·v is multiplied by, to be in the units of H·v²."""
    return 2 * loss.newton_step


def saving_unit(loss: Loss, mean_weight: int) -> float:
    """Return the loss that a 1 in the units of H·v² stands for."""
    return 1 / (mean_weight * loss.saving_scale)


def _by_split(shape: Shape, by_node: Floats) -> Floats:
    """Return what each node's children save beyond the node itself, and 0 at a leaf."""
    below = np.array(
        [by_node[children.start : children.stop].sum() for children in children_in(shape)]
    )
    return np.where(np.array(shape) > 0, below - by_node, 0.0)


def _by_column(nodes: Sequence[Node], saved: Floats, columns: int) -> Floats:
    sums = np.zeros(columns)
    for node, saving in zip(nodes, saved, strict=True):
        if node.split:
            sums[node.split.route.column] += saving
    return sums

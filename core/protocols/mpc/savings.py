"""What boosting's splits save on some rows. core/assessment/savings.py is the clear form.

A node's saving needs its value, which the coordinator has, and those rows' G and H, which nobody
may learn. Only the totals by column and by round come out.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from vertree.core.assessment.pooling import FEWEST_ROWS
from vertree.core.assessment.savings import Savings, gradient_factor, saving_unit
from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.private import AtCoordinator
from vertree.core.crypto.masked.rings import FLAGS
from vertree.core.crypto.masked.values import Masked, Shares, concatenate
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.fit.training import FoldModel
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.disclosures import SAVINGS
from vertree.core.protocols.mpc.sizes import Sizes, blocks
from vertree.core.system.arrays import Ints
from vertree.core.tree.tree import Node, shape_of


def savings(
    leaf_sums: Masked, model: AtCoordinator[FoldModel], sizes: Sizes
) -> AtCoordinator[Savings]:
    """Add up the savings, from the complete trees' (trees, 2, leaves) G and H of the rows.

    If a count of the rows follows G and H, a split of too few rows adds nothing to its column.
    """
    party = leaf_sums.party
    trees, statistics, leaves = leaf_sums.shape
    frame = frames.complete(leaves.bit_length() - 1)
    columns = len(sizes.shapes)
    loss = sizes.loss
    ring = ring_for(2**leaf_sums.ring.bits * loss.largest_leaf**2 * trees * leaves.bit_length())

    def factors(model: FoldModel, block: slice) -> Ints:
        assert model.boosting is not None
        by_tree = zip(model.trees[block], model.boosting.values[block], strict=True)
        values = np.stack([_values_in(frame, root, values) for root, values in by_tree])
        return -np.stack([gradient_factor(loss) * values, values**2], axis=1)

    def is_on_column(model: FoldModel, block: slice) -> Ints:
        by_node = np.array([_columns_in(frame, root) for root in model.trees[block]])
        return np.asarray(by_node == np.arange(columns)[:, None, None])

    def of_trees(block: slice) -> tuple[Shares, Masked]:
        """Return these trees' (columns,) and (trees,) savings."""
        sums = frames.node_sums(widened(leaf_sums[block, :2], ring))
        weights = model.map(lambda model: factors(model, block))
        saved = (sums * Masked.from_coordinator(party, ring, sums.shape, weights)).sum(1).masked()
        by_split = saved[:, 1::2] + saved[:, 2::2] - saved[:, : leaves - 1]
        if statistics > 2:
            spare = frames.node_sums(leaf_sums[block, 2])[:, : leaves - 1] - FEWEST_ROWS
            by_split = times_bit(~is_negative(spare, sizes.rows + FEWEST_ROWS), by_split).masked()
        is_on = model.map(lambda model: is_on_column(model, block))
        flags = Masked.from_coordinator(party, FLAGS, (columns, *by_split.shape), is_on)
        by_column = times_bit(flags, by_split).sum(axis=2).sum(axis=1)
        return by_column, saved[:, leaves - 1 :].sum(axis=1)

    by_block = [*map(of_trees, blocks(trees, 8 * leaves * columns, multiple=1))]
    by_column = reduce(add, (columns for columns, _ in by_block)).masked()
    by_tree = concatenate([trees for _, trees in by_block])
    by_round = by_tree.reshape(-1, loss.outputs).sum(axis=1)
    totals = concatenate([by_column, by_round]).reveal(SAVINGS)
    unit = saving_unit(loss, sizes.label.mean_weight)
    return totals.map(lambda totals: Savings(*np.split(totals.astype(float) * unit, [columns])))


def _values_in(frame: Sequence[int], root: Node, values: Sequence[int]) -> Ints:
    """Give the frame's (nodes,) the tree's values. A leaf's is also where its rows end up."""
    shape = shape_of(root)
    framed = np.zeros(len(frame), np.int64)
    leaves = frames.at_leaves(frame, shape, np.array(values)[np.array(shape) == 0])
    framed[-len(leaves) :] = leaves
    framed[frames.nodes_in(frame, shape)] = values
    return framed


def _columns_in(frame: Sequence[int], root: Node) -> list[int]:
    """Return the column that each inner node of the frame splits, or else −1."""
    splits = frames.at_inner_nodes(frame, shape_of(root), [node.split for node in root.walk()])
    return [split.route.column if split else -1 for split in splits]

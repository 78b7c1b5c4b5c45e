"""What boosting's splits save on the held-out rows. core/assessment/savings.py is the clear form.

A node's saving needs its held-out G and H, which nobody may learn, its value, which only the label
owner has, and its column, which only the coordinator has. Only the totals by column and round come
out.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from vertree.core.assessment.savings import Savings, gradient_factor, saving_unit
from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.comparison import widened
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.rings import FLAGS
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.disclosures import SAVINGS
from vertree.core.protocols.mpc.sizes import Sizes, blocks
from vertree.core.system.arrays import Ints
from vertree.core.tree.gradients import mean_weight_for
from vertree.core.tree.losses import SquaredLoss, loss_for
from vertree.core.tree.tree import Node, routes_of, shape_of


def savings(
    leaf_sums: Sequence[Shares],
    values: AtLabelOwner[Sequence[Ints]],
    trees: AtCoordinator[Sequence[Node]],
    sizes: Sizes,
) -> AtCoordinator[Savings]:
    """Add up the savings, from each complete tree's held-out (2, leaves) sums and node values."""
    party = leaf_sums[0].party
    leaves = leaf_sums[0].shape[1]
    columns = len(sizes.shapes)
    loss = loss_for(sizes.label.classes, sizes.rows)
    largest = 2 ** leaf_sums[0].ring.bits * SquaredLoss.largest_leaf**2
    ring = ring_for(largest * len(leaf_sums) * leaves.bit_length())

    def of_trees(block: slice) -> tuple[Shares, Masked]:
        """Return these trees' (columns,) and (trees,) savings."""
        sums = _node_sums(widened(stack(leaf_sums[block]).masked(), ring))
        steps = values.map(lambda by_tree: np.stack(by_tree[block]))
        factors = steps.map(lambda v: -np.stack([gradient_factor(loss) * v, v**2], axis=1))
        saved = (
            (sums * Masked.from_label_owner(party, ring, sums.shape, factors)).sum(axis=1).masked()
        )
        by_split = saved[:, 1::2] + saved[:, 2::2] - saved[:, : leaves - 1]
        is_on = trees.map(
            lambda trees: _columns(trees[block], leaves) == np.arange(columns)[:, None, None]
        )
        flags = Masked.from_coordinator(party, FLAGS, (columns, *by_split.shape), is_on)
        by_column = times_bit(flags, by_split).sum(axis=2).sum(axis=1)
        return by_column, saved[:, leaves - 1 :].sum(axis=1)

    by_block = [*map(of_trees, blocks(len(leaf_sums), 8 * leaves * columns, multiple=1))]
    by_column = reduce(add, (columns for columns, _ in by_block)).masked()
    by_tree = concatenate([trees for _, trees in by_block])
    by_round = by_tree.reshape(-1, loss.outputs).sum(axis=1)
    totals = concatenate([by_column, by_round]).reveal(SAVINGS)
    unit = saving_unit(loss, mean_weight_for(sizes.label.is_weighted))
    return totals.map(lambda totals: Savings(*np.split(totals.astype(float) * unit, [columns])))


def _node_sums(leaf_sums: Masked) -> Masked:
    """Turn a complete tree's (…, leaves) sums into its (…, nodes) sums."""
    levels = [leaf_sums]
    while levels[0].shape[-1] > 1:
        levels.insert(0, levels[0][..., ::2] + levels[0][..., 1::2])
    return concatenate(levels, axis=-1)


def _columns(trees: Sequence[Node], leaves: int) -> Ints:
    """Return the (trees, inner nodes) column that each node of the frame splits, or else −1."""
    columns = np.full((len(trees), leaves - 1), -1)
    frame = frames.complete(leaves.bit_length() - 1)
    for by_node, root in zip(columns, trees, strict=True):
        places = frames.nodes_in(frame, shape_of(root))
        for node, route in routes_of(root).items():
            by_node[places[node]] = route.column
    return columns

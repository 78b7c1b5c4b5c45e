"""What boosting's splits save on the held-out rows. core/assessment/savings.py is the clear form.

A node's saving needs its held-out G and H, which nobody may learn, its value, which only the dealer
has, and its column, which only the coordinator has. Only the totals by column and round come out.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from vertree.core.assessment.savings import Savings, gradient_factor, saving_unit
from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.comparison import widened
from vertree.core.crypto.masked.rings import FLAGS
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.disclosures import SAVINGS
from vertree.core.protocols.mpc.sizes import Sizes, blocks
from vertree.core.system.arrays import Ints
from vertree.core.tree.gradients import LARGEST_LEAF, outputs_for
from vertree.core.tree.tree import Node, routes_of, shape_of


def savings(
    leaf_sums: Sequence[Shares],
    values: Sequence[Ints],
    trees: Sequence[Node],
    sizes: Sizes,
    certainty: int,
    mean_weight: int,
) -> Savings:
    """At the coordinator, from each complete tree's (2, leaves) G and H of the held-out rows.

    The dealer has each one's (nodes,) `values`, and the coordinator the `trees`.
    """
    party, leaves, columns = leaf_sums[0].party, leaf_sums[0].shape[1], len(sizes.shapes)
    largest = 2 ** leaf_sums[0].ring.bits * max(LARGEST_LEAF.values()) ** 2
    ring = ring_for(largest * len(leaf_sums) * leaves.bit_length())

    def factors(batch: slice) -> Ints:
        own = np.stack(values[batch])
        return -np.stack([gradient_factor(certainty) * own, own**2], axis=1)

    def of_batch(batch: slice) -> tuple[Shares, Masked]:
        sums = _node_sums(widened(stack(leaf_sums[batch]).masked(), ring))
        weights = Masked.dealt(party, ring, sums.shape, lambda: factors(batch))
        saved = (sums * weights).sum(axis=1).masked()
        by_split = saved[:, 1::2] + saved[:, 2::2] - saved[:, : leaves - 1]
        is_on = Masked.from_coordinator(
            party,
            FLAGS,
            (columns, *by_split.shape),
            lambda: _columns(trees[batch], leaves) == np.arange(columns)[:, None, None],
        )
        by_column = times_bit(is_on, by_split).sum(axis=2).sum(axis=1)
        return by_column, saved[:, leaves - 1 :].sum(axis=1)

    batches = [
        of_batch(batch) for batch in blocks(len(leaf_sums), 8 * leaves * columns, multiple=1)
    ]
    by_column = reduce(add, (own for own, _ in batches)).masked()
    by_tree = concatenate([own for _, own in batches])
    by_round = by_tree.reshape(-1, outputs_for(sizes.task.classes)).sum(axis=1)
    totals = concatenate([by_column, by_round]).reveal(SAVINGS)
    unit = saving_unit(certainty, mean_weight)
    return party.at_coordinator(lambda: Savings(*np.split(totals.astype(float) * unit, [columns])))


def _node_sums(leaf_sums: Masked) -> Masked:
    """From (…, leaves) to (…, nodes), in a complete tree."""
    levels = [leaf_sums]
    while levels[0].shape[-1] > 1:
        levels.insert(0, levels[0][..., ::2] + levels[0][..., 1::2])
    return concatenate(levels, axis=-1)


def _columns(trees: Sequence[Node], leaves: int) -> Ints:
    """(trees, inner nodes): the column that each node of the frame splits, or else −1."""
    columns, frame = np.full((len(trees), leaves - 1), -1), frames.complete(leaves.bit_length() - 1)
    for own, root in zip(columns, trees, strict=True):
        places = frames.nodes_in(frame, shape_of(root))
        for node, route in routes_of(root).items():
            own[places[node]] = route.column
    return columns

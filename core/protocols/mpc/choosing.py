"""Finding each node's best split. Only the coordinator learns it, and nobody any merit."""

import numpy as np

from vertree.core.crypto.masked.bits import as_number
from vertree.core.crypto.masked.comparison import is_negative
from vertree.core.crypto.masked.gates import all_of
from vertree.core.crypto.masked.knockout import champions
from vertree.core.crypto.masked.private import AtCoordinator
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.protocols.mpc.disclosures import WINNER
from vertree.core.protocols.mpc.sizes import Bounds
from vertree.core.system.arrays import Ints

NO_SPLIT = -1
WORDS_PER_CANDIDATE = 16
"""About how many words a candidate's statistic grows into, for sizing the batches of nodes."""


def both_sides(sums: Masked) -> Masked:
    """Turn a node's totals, followed by its left sums, into (2, …, candidates) sides' sums."""
    return stack([sums[..., 1:], sums[..., :1] - sums[..., 1:]])


def merits_of(terms: Masked, weights: Masked) -> Shares:
    """Add Σ terms² / weight over both sides, into one (2, nodes, candidates) fraction.

    `terms` is (2, terms, nodes, candidates), and `weights` is (2, nodes, candidates).
    """
    squares = (terms * terms).sum(axis=1).masked()
    return stack([(squares * weights[::-1]).sum(axis=0), weights[0] * weights[1]])


def winners(
    merits: Shares, margins: Masked, unsplit: Masked | None, bounds: Bounds
) -> AtCoordinator[Ints]:
    """Find each node's first best candidate, or `NO_SPLIT`, from (2, nodes, candidates) merits.

    A candidate is out if any of its (…, nodes, candidates) `margins` is negative. It must also beat
    the (2, nodes, 1) merit of the `unsplit` node, if that is given.
    """
    ring = merits.ring
    _, nodes, count = merits.shape
    is_out = ~all_of(~is_negative(margins.reshape(-1, nodes, count), bounds.sums + 1))
    # Its merit then falls to −1 / denominator or below, and so beats no unsplit node's.
    penalties = as_number(is_out, ring).times(np.array([bounds.numerator + 1], object))
    allowed = stack([merits[0] - penalties, merits[1]]).masked()
    if unsplit is None:
        below_zero = np.array([-1, bounds.denominator], object)[:, None, None]
        unsplit = Masked.public(merits.party, ring, below_zero.repeat(nodes, axis=1))
    is_best = champions(concatenate([unsplit, allowed], axis=2), bounds.lead).reveal(WINNER)
    return is_best.map(lambda flags: np.asarray(flags.argmax(axis=1) - 1))

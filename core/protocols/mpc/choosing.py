"""Finding each node's best split. Only the coordinator learns it, and nobody any merit."""

import numpy as np

from vertree.core.crypto.masked.bits import as_number
from vertree.core.crypto.masked.gates import all_of
from vertree.core.crypto.masked.knockout import champions
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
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
    return merits_of_squares((terms * terms).sum(axis=1).masked(), weights)


def merits_of_squares(squares: Masked, weights: Masked) -> Shares:
    """Do as `merits_of` does, from each side's (2, nodes, candidates) sum of squares."""
    return stack([(squares * weights[::-1]).sum(axis=0), weights[0] * weights[1]])


def best_of(merits: Shares, is_allowed: Masked, unsplit: Masked | None, bounds: Bounds) -> Masked:
    """Mark each node's first best candidate, from their (2, nodes, candidates) merits.

    A candidate needs all its (…, nodes, candidates) flags in `is_allowed`. It must also beat the
    (2, nodes, 1) merit of the `unsplit` node, if that is given. The (nodes, 1 + candidates) `FLAGS`
    start with the one for no split.
    """
    ring = merits.ring
    nodes = merits.shape[1]
    # A merit then falls to −1 / denominator or below, and so beats no unsplit node's.
    penalties = _penalties(is_allowed, merits[0], bounds.numerator)
    allowed = stack([merits[0] - penalties, merits[1]]).masked()
    if unsplit is None:
        below_zero = np.array([-1, bounds.denominator], object)[:, None, None]
        unsplit = Masked.public(merits.party, ring, below_zero.repeat(nodes, axis=1))
    return champions(concatenate([unsplit, allowed], axis=2), bounds.lead)


def best_by_score(scores: Shares, is_allowed: Masked, bound: int) -> Masked:
    """Do as `best_of` does, for (nodes, candidates) scores that are integers from 0 to `bound`."""
    allowed = (scores - _penalties(is_allowed, scores, bound)).masked()
    unsplit = Masked.public(scores.party, scores.ring, np.full((len(scores), 1), -1))
    return champions(concatenate([unsplit, allowed], axis=1)[None], lead_of_scores(bound))


def lead_of_scores(bound: int) -> int:
    """Return a bound on the differences that `best_by_score` takes. The ring must hold them."""
    return 2 * bound + 1


def winners_in(is_best: Ints) -> Ints:
    """Turn the revealed flags of `best_of` into each node's candidate, or `NO_SPLIT`."""
    return np.asarray(is_best.argmax(axis=1) - 1)


def _penalties(is_allowed: Masked, numbers: Shares, bound: int) -> Shares:
    """Return what takes the (nodes, candidates) `numbers` below 0 where a flag is not set."""
    is_out = ~all_of(is_allowed.reshape(-1, *numbers.shape))
    return as_number(is_out, numbers.ring).times(np.array([bound + 1], object))

"""Finding each node's best split. Only the coordinator learns it, and nobody any merit."""

import numpy as np

from vertree.core.crypto.masked.bits import all_of, times_bit
from vertree.core.crypto.masked.comparison import is_negative
from vertree.core.crypto.masked.knockout import first_greatest_of
from vertree.core.crypto.masked.values import Masked, concatenate, stack
from vertree.core.protocols.mpc.disclosures import WINNER
from vertree.core.protocols.mpc.sizes import Bounds
from vertree.core.system.arrays import Ints

NO_SPLIT = -1
WORDS_PER_CANDIDATE = 16
"""About how many words a candidate's statistic grows into, for sizing the batches of nodes."""

_LOWEST = np.array([-1, 1])[:, None, None]
"""A fraction below every merit."""


def both_sides(sums: Masked) -> Masked:
    """From (…, 1 + candidates), a node's totals and then each left sum, to (2, …, candidates)."""
    return stack([sums[..., 1:], sums[..., :1] - sums[..., 1:]])


def merits_of(terms: Masked, weights: Masked) -> Masked:
    """(2, nodes, candidates): Σ terms² / weight added over both sides, as one fraction.

    `terms` is (2, terms, nodes, candidates), and `weights` is (2, nodes, candidates).
    """
    squares = (terms * terms).sum(axis=1).masked()
    return stack([(squares * weights[::-1]).sum(axis=0), weights[0] * weights[1]]).masked()


def winners(merits: Masked, margins: Masked, unsplit: Masked | None, bounds: Bounds) -> Ints:
    """At the coordinator, (nodes,): the first best candidate, or `NO_SPLIT`.

    A candidate is out if any of its (…, nodes, candidates) `margins` is negative. It must also beat
    the (2, nodes, 1) merit of the `unsplit` node, if that is given.
    """
    is_allowed = all_of(~is_negative(margins.reshape(-1, *merits.shape[1:]), bounds.sums + 1))
    allowed = (times_bit(is_allowed, merits - _LOWEST) + _LOWEST).masked()
    if unsplit is None:
        unsplit = Masked.public(merits.party, merits.ring, _LOWEST.repeat(merits.shape[1], axis=1))
    numerators, denominators = concatenate([unsplit, allowed], axis=2)
    places = (first_greatest_of(numerators, denominators, bounds.lead) - 1).reveal(WINNER)
    return merits.party.at_coordinator(lambda: places.astype(np.int64))

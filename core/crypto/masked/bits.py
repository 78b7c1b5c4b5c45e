"""Crossing over from secret bits to numbers.

A masked bit is b = m ⊕ r. As a number it is r where m is 0, and 1 − r where m is 1. So the dealer
deals whatever it needs of r, and the evaluators, who know m, choose between two expressions.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from vertree.core.crypto.masked.rings import Ring
from vertree.core.crypto.masked.values import Masked, Shares

_ELEMENTS_AT_ONCE = 2**16
"""Few enough to stay in the cache."""


def as_number(flags: Masked, ring: Ring) -> Shares:
    """`FLAGS` as 0 or 1 in another ring, at no trip."""
    party = flags.party
    r = party.share_out(ring, flags.shape, lambda: ring.of(flags.mask))
    if flags.m is None:
        return Shares(party, ring, r)
    return Shares(
        party, ring, ring.where(flags.m, ring.subtract(ring.of([party.is_coordinator]), r), r)
    )


def times_bit(flags: Masked, numbers: Masked) -> Shares:
    """`numbers` where the `FLAGS` are 1, and 0 elsewhere, at no trip. They broadcast."""
    party, ring = flags.party, numbers.ring
    shape = np.broadcast_shapes(flags.shape, numbers.shape)
    r = party.share_out(ring, flags.shape, lambda: ring.of(flags.mask))
    r_mask = party.share_out(
        ring, shape, lambda: ring.where(flags.mask, numbers.mask, ring.zeros((1,)))
    )
    if flags.m is None or numbers.m is None:
        return Shares(party, ring, r_mask)
    r_x = ring.subtract(ring.multiply(r, numbers.m), r_mask)
    return Shares(party, ring, ring.where(flags.m, ring.subtract(numbers.shares().term, r_x), r_x))


def weighted_sum(flags: Masked, ring: Ring, weights: Callable[[], ArrayLike]) -> Shares:
    """Σⱼ weightsⱼ · flagsⱼ at no trip, for (terms, …) `FLAGS` and the dealer's (terms,) weights.

    With a flag for each leaf this gives each row its leaf's value, and with powers of two it turns
    bits into a number.
    """
    party, column = flags.party, (len(flags), *[1] * (len(flags.shape) - 1))
    own = ring.of(weights()).reshape(column) if party.is_dealer else ring.zeros(column)
    shares = party.share_out(ring, column, lambda: own)
    total, step = (
        ring.zeros(flags.shape[1:]),
        max(1, _ELEMENTS_AT_ONCE // max(1, math.prod(flags.shape[1:]))),
    )
    for start in range(0, len(flags), step):
        some, terms = flags[start : start + step], slice(start, start + step)
        r_w = party.share_out(
            ring, some.shape, partial(ring.where, some.mask, own[terms], ring.zeros((1,)))
        )
        if some.m is not None:
            total = ring.add(
                total, ring.sum(ring.where(some.m, ring.subtract(shares[terms], r_w), r_w), axis=0)
            )
    return Shares(party, ring, total)

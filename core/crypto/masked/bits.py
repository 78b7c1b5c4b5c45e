"""Crossing over from secret bits to numbers.

A masked bit is b = m ⊕ r. As a number it is r where m is 0, and 1 − r where m is 1. So the dealer
deals whatever it needs of r, and the evaluators, who know m, choose between two expressions.
"""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from vertree.core.crypto.masked.private import AtLabelOwner, LabelOwner
from vertree.core.crypto.masked.rings import Ring
from vertree.core.crypto.masked.values import Masked, Shares

_ELEMENTS_AT_ONCE = 2**16
"""So few elements stay in the cache."""


def as_number(flags: Masked, ring: Ring) -> Shares:
    """Turn `FLAGS` into 0 or 1 in another ring, at no trip."""
    party = flags.party
    r = party.share_out(ring, flags.shape, lambda: ring.of(flags.mask))
    if flags.m is None:
        return Shares(party, ring, r)
    one_minus_r = ring.subtract(ring.of([party.is_coordinator]), r)
    return Shares(party, ring, ring.where(flags.m, one_minus_r, r))


def times_bit(flags: Masked, numbers: Masked) -> Shares:
    """Keep `numbers` where the `FLAGS` are 1, and give 0 elsewhere, at no trip. They broadcast."""
    party = flags.party
    ring = numbers.ring
    shape = np.broadcast_shapes(flags.shape, numbers.shape)
    r = party.share_out(ring, flags.shape, lambda: ring.of(flags.mask))
    r_mask = party.share_out(
        ring, shape, lambda: ring.where(flags.mask, numbers.mask, ring.zeros((1,)))
    )
    if flags.m is None or numbers.m is None:
        return Shares(party, ring, r_mask)
    r_x = ring.subtract(ring.multiply(r, numbers.m), r_mask)
    return Shares(party, ring, ring.where(flags.m, ring.subtract(numbers.shares().term, r_x), r_x))


def weighted_sum(flags: Masked, ring: Ring, weights: AtLabelOwner[ArrayLike]) -> Shares:
    """Return Σⱼ weightsⱼ · flagsⱼ at no trip, for (terms, …) `FLAGS` and (terms,) weights.

    With a flag for each leaf, this gives each row its leaf's value.
    """
    party = flags.party
    column = (len(flags), *[1] * (len(flags.shape) - 1))
    w = ring.of(weights.value).reshape(column) if weights.is_here else ring.zeros(column)
    w_shares = party.share_out(ring, column, lambda: w)
    total = ring.zeros(flags.shape[1:])
    at_once = max(1, _ELEMENTS_AT_ONCE // max(1, math.prod(flags.shape[1:])))
    for start in range(0, len(flags), at_once):
        terms = slice(start, start + at_once)
        bits = flags[terms]
        r_w = party.share_out(
            ring, bits.shape, partial(ring.where, bits.mask, w[terms], ring.zeros((1,)))
        )
        if bits.m is not None:
            products = ring.where(bits.m, ring.subtract(w_shares[terms], r_w), r_w)
            total = ring.add(total, ring.sum(products, axis=0))
    return Shares(party, ring, total)


def from_digits(flags: Masked, ring: Ring, place_values: ArrayLike) -> Shares:
    """Turn (digits, …) `FLAGS` into numbers, given each digit's public place value. No trip."""
    return weighted_sum(flags, ring, flags.party.only_at(LabelOwner, place_values))

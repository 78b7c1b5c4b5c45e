"""Crossing over from secret bits to numbers.

A masked bit is b = m ⊕ r. As a number it is r where m is 0, and 1 − r where m is 1. So the dealer
deals whatever it needs of r, and the evaluators, who know m, choose between two expressions.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, LabelOwner, Private
from vertree.core.crypto.masked.rings import FLAGS, Elements, Ring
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


def weighted_sum(flags: Masked, ring: Ring, weights: Private[Any, ArrayLike]) -> Shares:
    """Return Σⱼ weightsⱼ · flagsⱼ, for (terms, …) `FLAGS` and one party's (terms,) weights.

    With a flag for each leaf, this gives each row its leaf's value. It sends a word for each flag.
    """
    column = (len(flags), *[1] * (len(flags.shape) - 1))
    elements = weights.map(lambda weights: ring.of(weights).reshape(column))
    at_once = max(1, _ELEMENTS_AT_ONCE // max(1, math.prod(flags.shape[1:])))
    pieces = [slice(start, start + at_once) for start in range(0, len(flags), at_once)]
    is_dealt = weights.holder is LabelOwner
    terms_of = _with_label_owners_weights if is_dealt else _with_coordinators_weights
    total = ring.zeros(flags.shape[1:])
    for terms in terms_of(flags, ring, elements, pieces):
        total = ring.add(total, ring.sum(terms, axis=0))
    return Shares(flags.party, ring, total, with_dealer=not is_dealt)


def _with_label_owners_weights(
    flags: Masked, ring: Ring, weights: AtLabelOwner[Elements], pieces: Sequence[slice]
) -> Iterator[Elements]:
    """Yield an evaluator's shares of b·w. The dealer has both r and w, and deals w and r·w."""
    party = flags.party
    column = (len(flags), *[1] * (len(flags.shape) - 1))
    w = weights.value if weights.is_here else ring.zeros(column)
    w_shares = party.share_out(ring, column, lambda: w)
    for piece in pieces:
        bits = flags[piece]
        r_w = party.share_out(
            ring, bits.shape, partial(ring.where, bits.mask, w[piece], ring.zeros((1,)))
        )
        if bits.m is not None:
            yield ring.where(bits.m, ring.subtract(w_shares[piece], r_w), r_w)


def _with_coordinators_weights(
    flags: Masked, ring: Ring, weights: AtCoordinator[Elements], pieces: Sequence[slice]
) -> Iterator[Elements]:
    """Yield each party's terms of b·w.

    Write b as c ⊕ s, where the coordinator has c, and the partner and the dealer both have s. Then
    b·w = c·w + s·y, where y = (1 − 2c)·w. The coordinator masks y as m − λ. So the partner has s·m,
    and the dealer s·λ.
    """
    party = flags.party
    shares = party.split(FLAGS, flags.shape, lambda: flags.mask)
    for piece in pieces:
        bit = shares[piece]
        if party.is_coordinator:
            bit = bit ^ flags.half()[piece]
        c_w = weights.map(lambda w: ring.multiply(ring.of(bit), w[piece]))
        y = weights.map(lambda w, c_w: ring.subtract(w[piece], ring.add(c_w, c_w)), c_w)
        m, mask = party.masked_by_coordinator(ring, bit.shape, y)
        if c_w.is_here:
            yield c_w.value
        else:
            yield ring.multiply(
                ring.of(bit), ring.subtract(ring.zeros((1,)), mask) if m is None else m
            )


def from_digits(flags: Masked, ring: Ring, place_values: ArrayLike) -> Shares:
    """Turn (digits, …) `FLAGS` into numbers, given each digit's public place value. No trip."""
    return weighted_sum(flags, ring, flags.party.only_at(LabelOwner, place_values))

"""Secret bits: wide ANDs, and crossing over from bits to numbers.

A masked bit is b = m ⊕ r. As a number it is r where m is 0, and 1 − r where m is 1. So the dealer
deals whatever it needs of r, and the evaluators, who know m, choose between two expressions.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import combinations
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from vertree.core.crypto.masked.rings import Elements, Ring
from vertree.core.crypto.masked.values import Masked, Shares

FAN_IN = 4
"""The most bits that one trip ANDs together. The dealer's work doubles with each."""

_ELEMENTS_AT_ONCE = 2**21


def conjunction(bits: Sequence[Masked]) -> Shares:
    """The AND of a few arrays of one shape, at no trip.

    ∏(mⱼ ⊕ λⱼ) is a sum over the subsets S of ∏ λⱼ for j in S, times ∏ mⱼ for the other j. The
    evaluators have shares of each λⱼ, the dealer keeps the product of all, and it deals the rest.
    """
    if len(bits) <= 2:
        return bits[0].shares() if len(bits) == 1 else bits[0] & bits[1]
    party, ring, shape, everyone = bits[0].party, bits[0].ring, bits[0].shape, range(len(bits))
    dealt = [subset for size in everyone[2:] for subset in combinations(everyone, size)]

    def masks_of(subset: Iterable[int]) -> Elements:
        return reduce(ring.multiply, (bits[at].mask for at in subset))

    shares = party.share_out(ring, (len(dealt), *shape), lambda: np.stack([*map(masks_of, dealt)]))
    if party.is_dealer:
        return Shares(party, ring, masks_of(everyone), with_dealer=True)
    known = [((at,), bits[at].mask) for at in everyone] + [*zip(dealt, shares, strict=True)]
    known += [((), ring.of(1))] if party.is_coordinator else []
    terms = (
        reduce(
            ring.multiply,
            (cast(Elements, bits[at].m) for at in everyone if at not in subset),
            share,
        )
        for subset, share in known
    )
    return Shares(party, ring, reduce(ring.add, terms), with_dealer=True)


def all_of(bits: Masked) -> Masked:
    """The AND along the first axis. One trip for each factor of `FAN_IN` in its length."""
    while len(bits) > 1:
        fan_in = min(len(bits), FAN_IN)
        # Repeating a bit changes no AND.
        groups = np.resize(np.arange(len(bits)), (fan_in, -(-len(bits) // fan_in)))
        bits = conjunction([bits[group] for group in groups]).masked()
    return bits[0]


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

"""Signs, shifts and wider rings. All come down to the borrow in m − λ."""

import math
import operator
from functools import reduce

import numpy as np

from vertree.core.crypto.masked.bits import FAN_IN, as_number, conjunction
from vertree.core.crypto.masked.party import Party, Seat
from vertree.core.crypto.masked.rings import PACKED, Elements, Ring
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.crypto.masked.wide import low_bytes
from vertree.core.system.bitplanes import plane_bytes

_DIGIT_BITS = 4
_FEW = 2**16
"""Up to this many comparisons, a trip costs more than the extra bits of wider gates."""


def is_negative(numbers: Masked, bound: int) -> Masked:
    """`FLAGS` for numbers whose size is at most `bound`. From 2 to 7 trips, by the bound's bits."""
    top, flat = max(bound.bit_length(), 1), numbers.reshape(math.prod(numbers.shape))
    assert top < numbers.ring.bits
    # The sign is bit `top` of m − λ: that bit of each, and the borrow into it.
    own = low_bytes(_own_half(flat))[:, top // 8] >> top % 8 & 1
    term = np.packbits(own if flat.party.seat is not Seat.PARTNER else np.zeros_like(own))
    sign = _borrow(flat, top) + Shares(flat.party, PACKED, term, with_dealer=True)
    return sign.masked().unpacked(len(flat)).reshape(*numbers.shape)


def shift_right(numbers: Masked, bits: int, ring: Ring) -> Shares:
    """⌊x / 2^bits⌋ exactly, in a ring of words that is at least `bits` narrower than theirs."""
    assert ring.bits + bits <= numbers.ring.bits
    flat, party = numbers.reshape(math.prod(numbers.shape)), numbers.party
    borrow = _borrow(flat, bits).masked().unpacked(len(flat))
    high = ring.of(_own_half(flat) >> bits)
    return (_difference(party, ring, high) - as_number(borrow, ring)).reshape(*numbers.shape)


def widened(numbers: Masked, ring: Ring) -> Masked:
    """Words of k bits, of size below 2ᵏ⁻², as the same integers in `ring`. At most one trip."""
    if ring.bits <= numbers.ring.bits:
        return numbers if ring is numbers.ring else numbers.narrowed(ring)
    party, bits = numbers.party, numbers.ring.bits
    raised = numbers + (1 << bits - 2)
    own = _own_half(raised)
    top = (own >> bits - 1).astype(np.uint8)
    # As 0 ≤ m − λ < 2ᵏ⁻¹, it wrapped around just if λ has its top bit and m has not.
    wrap = party.share_out(
        ring,
        own.shape,
        lambda: ring.where(top, ring.of(np.array([2**bits], object)), ring.zeros((1,))),
    )
    wrapped = Shares(
        party, ring, wrap if party.is_dealer else ring.where(top, ring.zeros((1,)), wrap)
    )
    return (_difference(party, ring, ring.of(own)) + wrapped - (1 << bits - 2)).masked()


def _own_half(numbers: Masked) -> Elements:
    """m at an evaluator, and λ at the dealer."""
    return numbers.mask if numbers.m is None else numbers.m


def _difference(party: Party, ring: Ring, own: Elements) -> Shares:
    """What the evaluators have, less what the dealer has."""
    zeros = ring.zeros(own.shape)
    term = ring.subtract(zeros, own) if party.is_dealer else own if party.is_coordinator else zeros
    return Shares(party, ring, term, with_dealer=True)


def _borrow(numbers: Masked, bits: int) -> Shares:
    """`PACKED`: whether λ is greater than m in their low `bits`, for (count,) numbers."""
    greater, equal = _compared_digits(numbers, bits)
    fan_in = FAN_IN if len(numbers) <= _FEW else 2
    while len(greater) > 1:
        both = stack([greater, equal]).masked()
        width = min(fan_in, len(greater))
        if spare := -len(greater) % width:  # Higher digits that are equal change nothing.
            neutral = np.broadcast_to(np.array([0, 1])[:, None, None], (2, spare, both.shape[2]))
            both = concatenate([both, Masked.public(both.party, PACKED, neutral)], axis=1)
        greaters, equals = ([own[at::width] for at in range(width)] for own in both)
        # Some digit is greater, and all those above it are equal. At most one digit is like that.
        greater = reduce(
            operator.add, (conjunction([greaters[at], *equals[at + 1 :]]) for at in range(width))
        )
        equal = conjunction(equals) if len(greater) > 1 else greater
    return greater[0]


def _compared_digits(numbers: Masked, bits: int) -> tuple[Shares, Shares]:
    """(digits, count) `PACKED`, lowest first: where λ's digit is greater than m's, and where equal.

    The dealer deals each digit d in unary, as the bits 0 to d, and an evaluator looks at place m.
    """
    party, count = numbers.party, -(-bits // _DIGIT_BITS)
    octets = np.ascontiguousarray(low_bytes(_own_half(numbers))[:, : (count + 1) // 2].T)
    digits = np.stack([octets & 15, octets >> 4], axis=1).reshape(2 * len(octets), len(numbers))[
        :count
    ]
    digits[-1] &= (1 << bits - _DIGIT_BITS * (count - 1)) - 1

    def unary() -> Elements:
        return low_bytes((np.uint16(2) << digits) - np.uint16(1))

    shares = party.share_out(PACKED, (*digits.shape, 2), unary)
    if party.is_dealer:
        nothing = Shares(party, PACKED, PACKED.zeros((count, plane_bytes(len(numbers)))))
        return nothing, nothing
    from_m = (shares.view("<u2")[..., 0] >> digits).astype(np.uint8)
    at_least, greater = np.packbits(from_m & 1, axis=1), np.packbits(from_m & 2, axis=1)
    return Shares(party, PACKED, greater), Shares(party, PACKED, at_least ^ greater)

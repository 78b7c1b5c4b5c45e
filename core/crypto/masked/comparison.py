"""Signs, shifts and wider rings. All come down to the borrow in m − λ."""

import math

import numpy as np

from vertree.core.crypto.masked.bits import as_number
from vertree.core.crypto.masked.gates import NARROW_GATE, carry_out, widest_gate
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.rings import PACKED, Elements, Ring
from vertree.core.crypto.masked.values import Masked, Secrets, Shares
from vertree.core.crypto.masked.wide import low_bytes
from vertree.core.system.bitplanes import plane_bytes

_DIGIT_BITS = 4
_GREATER = 0
_EQUAL = 1


def is_negative(numbers: Secrets, bound: int) -> Masked:
    """Return `FLAGS` for the signs of numbers whose size is at most `bound`.

    Few numbers take 2 trips up to 32 bits, and 3 up to 128. `Shares` take one more.
    """
    party = numbers.party
    top = max(bound.bit_length(), 1)
    count = math.prod(numbers.shape)
    assert top < numbers.ring.bits
    # The sign is bit `top` of m − λ: that bit of each, and the borrow into it.
    half = numbers.half().reshape(count)
    top_bits = np.packbits(low_bytes(half)[:, top // 8] & 1 << top % 8)
    sign = _borrow(party, half, top) + _difference(party, PACKED, top_bits)
    return sign.masked().unpacked(count).reshape(*numbers.shape)


def shift_right(numbers: Masked, bits: int, ring: Ring) -> Shares:
    """Return ⌊x / 2^bits⌋ exactly, in a ring of words at least `bits` narrower than theirs."""
    assert ring.bits + bits <= numbers.ring.bits
    party = numbers.party
    half = numbers.half().ravel()
    borrow = _borrow(party, half, bits).masked().unpacked(len(half))
    high = _difference(party, ring, ring.of(half >> bits))
    return (high - as_number(borrow, ring)).reshape(*numbers.shape)


def widened(numbers: Masked, ring: Ring) -> Masked:
    """Move k-bit words of size below 2ᵏ⁻² into `ring`, as the same integers. At most one trip."""
    if 0 < ring.bits <= numbers.ring.bits:  # `Moduli` have no bits, and take the long way.
        return numbers if ring is numbers.ring else numbers.narrowed(ring)
    return _lifted(numbers, ring, shift=0)


def halved(doubled: Shares, bound: int) -> Masked:
    """Return x from 2x, in the same k-bit words, where |x| ≤ `bound` < 2ᵏ⁻².

    As a word, 2x has lost x's top bit, so m − λ is worked out over the integers. It is even, so m
    and λ have the same lowest bit, and each can be halved by itself. That takes two trips if
    `bound` < 2ᵏ⁻³, and otherwise four or five.
    """
    party = doubled.party
    ring = doubled.ring
    if bound.bit_length() + 3 <= ring.bits:
        return _lifted(doubled, ring, shift=1)
    offset = 1 << ring.bits - 2
    half = (doubled + offset + offset).half().ravel()
    has_wrapped = _borrow(party, half, ring.bits).masked().unpacked(len(half))
    wrap = as_number(has_wrapped, ring).times(np.array([2 * offset], object))
    return (_difference(party, ring, half >> 1) + wrap - offset).masked().reshape(*doubled.shape)


def _lifted(numbers: Secrets, ring: Ring, shift: int) -> Masked:
    """Work x = m − λ out over the integers, and return x / 2^shift in `ring`.

    The k-bit words x must be multiples of 2^shift, and of size below 2ᵏ⁻².
    """
    party = numbers.party
    bits = numbers.ring.bits
    offset = 1 << bits - 2
    half = (numbers + offset).half()
    top = (half >> bits - 1).astype(np.uint8)
    modulus = ring.of(np.array([2 ** (bits - shift)], object))
    zero = ring.zeros((1,))
    # As 0 ≤ m − λ < 2ᵏ⁻¹, it wrapped around just if λ has its top bit and m has not.
    wrap = party.share_out(ring, half.shape, lambda: ring.where(top, modulus, zero))
    wrapped = Shares(party, ring, wrap if party.is_dealer else ring.where(top, zero, wrap))
    return (_difference(party, ring, ring.of(half >> shift)) + wrapped - (offset >> shift)).masked()


def _difference(party: Party, ring: Ring, half: Elements) -> Shares:
    """Share the evaluators' `half` less the dealer's."""
    zeros = ring.zeros(half.shape)
    if party.is_dealer:
        return Shares(party, ring, ring.subtract(zeros, half), with_dealer=True)
    return Shares(party, ring, half if party.is_coordinator else zeros, with_dealer=True)


def _borrow(party: Party, half: Elements, bits: int) -> Shares:
    """Return in `PACKED` whether λ is greater than m in their low `bits`, from (count,) halves.

    It is if some digit is greater, and all those above it are equal. That is a chain of carries,
    and each trip merges runs of digits into single ones, whose being equal is a second chain.
    """
    digits = _compared_digits(party, half, bits)
    while len(digits) > 1:
        halves = digits.half()
        if len(digits) <= widest_gate(len(half)):
            return carry_out(party, halves[:, :1], halves[1:, _EQUAL])[0]
        # Digits below the lowest that are not greater change nothing.
        spare = np.zeros((-len(digits) % NARROW_GATE, *digits.shape[1:]), np.uint8)
        runs = np.concatenate([spare, halves]).reshape(
            -(-len(digits) // NARROW_GATE), NARROW_GATE, *digits.shape[1:]
        )
        generates = runs.transpose(1, 2, 0, 3).copy()
        propagates = generates[1:, _EQUAL].copy()
        generates[1:, _EQUAL] = 0
        digits = carry_out(party, generates, propagates).transpose(1, 0, 2)
    return digits[0, _GREATER]


def _compared_digits(party: Party, half: Elements, bits: int) -> Shares:
    """Return (digits, 2, bytes) `PACKED`: where λ's digit is greater than m's, and where equal.

    The lowest digit comes first. The dealer deals each digit d in unary, as the bits 0 to d, and an
    evaluator looks at place m.
    """
    count = -(-bits // _DIGIT_BITS)
    octets = np.ascontiguousarray(low_bytes(half)[:, : (count + 1) // 2].T)
    digits = np.empty((count, len(half)), np.uint16)
    digits[0::2] = octets & 15
    digits[1::2] = octets[: count // 2] >> 4
    digits[-1] &= (1 << bits - _DIGIT_BITS * (count - 1)) - 1

    def unary() -> Elements:
        return low_bytes((np.uint16(2) << digits) - np.uint16(1))

    shares = party.share_out(PACKED, (*digits.shape, 2), unary)
    if party.is_dealer:
        return Shares(party, PACKED, PACKED.zeros((count, 2, plane_bytes(len(half)))))
    from_m = (shares.view("<u2")[..., 0] >> digits).astype(np.uint8)
    at_least = np.packbits(from_m & 1, axis=1)
    greater = np.packbits(from_m & 2, axis=1)
    return Shares(party, PACKED, np.stack([greater, at_least ^ greater], axis=1))

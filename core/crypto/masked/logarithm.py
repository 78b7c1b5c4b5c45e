"""The binary logarithm of masked numbers. It equals `fixed_log2` of core/system/fixed_log.py.

The exponent and the mantissa are found on bits, which travel and are worked on eight to a byte.
Only the parabola is evaluated in words.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from vertree.core.crypto.masked.bits import from_digits
from vertree.core.crypto.masked.comparison import widened
from vertree.core.crypto.masked.lookup import WordTables, look_up_signed
from vertree.core.crypto.masked.rings import PACKED, WORD16, WORD64, Elements, Ring
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.crypto.masked.wide import low_bytes
from vertree.core.system.fixed_log import (
    COARSE_BITS,
    FINE_BITS,
    FRACTION_BITS,
    INDEX_BITS,
    MANTISSA_BITS,
    MOST_BITS,
    parabolas,
)

__all__ = ["FRACTION_BITS", "log2"]


def log2(numbers: Masked, bound: int, ring: Ring) -> Masked:
    """Return 2^FRACTION_BITS · log₂ x for each 1 ≤ x ≤ `bound`, and 0 for x = 0, in `ring`.

    The result has the shape of `numbers` and is below 2⁶¹, so `ring` needs at least 64 bits. It
    takes 14 trips for numbers of 16 bits and 18 for 64, and one more into a ring beyond 64 bits.
    """
    length = max(bound.bit_length(), INDEX_BITS + 2)
    assert length <= min(numbers.ring.bits, MOST_BITS) and ring.bits >= WORD64.bits
    count = math.prod(numbers.shape)
    bits = _bits_of(numbers.reshape(count), length)
    leading = _leading_one(bits)
    whole_part = _exponent(leading, count)
    logarithms = whole_part + _log_of_mantissa(_mantissa(bits, leading).unpacked(count))
    return widened(logarithms.masked(), ring).reshape(*numbers.shape)


def _bits_of(numbers: Masked, length: int) -> Masked:
    """Return the (length, bytes) `PACKED` low bits of (count,) numbers, the lowest first.

    They are the bits of m − λ. The evaluators have those of m, and the dealer deals those of λ.
    """
    party = numbers.party
    octets = np.ascontiguousarray(low_bytes(np.ascontiguousarray(numbers.half())).T)
    planes = np.stack([np.packbits(octets[at // 8] & 1 << at % 8) for at in range(length)])
    zeros = PACKED.zeros(planes.shape)
    dealt = party.share_out(PACKED, planes.shape, lambda: planes)
    if party.is_dealer:
        differs = Masked(party, PACKED, None, planes)
        starts_borrow = Shares(party, PACKED, zeros)
    else:
        differs = Masked(party, PACKED, planes, dealt)
        starts_borrow = Shares(party, PACKED, dealt & ~planes)

    def across(lower: Masked, upper: Masked) -> Shares:
        """Merge two runs of bits. Each says whether it borrows, and whether it passes one on."""
        passed_on = upper[:, 1:] & lower
        return stack([upper[:, 0].shares() + passed_on[:, 0], passed_on[:, 1]], axis=1)

    runs = stack([starts_borrow[:-1].masked(), ~differs[:-1]], axis=1)
    borrows = _running(runs, across)[:, 0]
    return concatenate([differs[:1], differs[1:] + borrows])


def _leading_one(bits: Masked) -> Masked:
    """Keep only the highest 1 of (length, bytes) `PACKED` bits."""
    zero_from_here_up = _running(~bits[::-1], lambda upper, lower: upper & lower)[::-1]
    return concatenate([zero_from_here_up[:-1] + zero_from_here_up[1:], bits[-1:]])


def _running(values: Masked, combine: Callable[[Masked, Masked], Shares]) -> Masked:
    """Combine each of the values with all before it along the first axis, in ⌈log₂⌉ trips.

    `combine` takes earlier and later values, and is associative. This is Sklansky's circuit.
    """
    places = np.arange(len(values))
    for level in range((len(values) - 1).bit_length()):
        later = np.flatnonzero(places >> level & 1)
        earlier = (later >> level << level) - 1
        combined = combine(values[earlier], values[later]).masked()
        sources = places.copy()
        sources[later] = len(places) + np.arange(len(later))
        values = concatenate([values, combined])[sources]
    return values


def _exponent(leading: Masked, count: int) -> Shares:
    """Return the place of each leading one, as (count,) fixed-point numbers in `WORD64`."""
    places = np.arange(len(leading))
    powers = 1 << np.arange((len(leading) - 1).bit_length())
    digits = stack([leading[places & power > 0].sum(axis=0) for power in powers])
    # Only a word's top bits are used, so narrow shares will do, and are less to deal.
    exponent = from_digits(digits.unpacked(count), WORD16, powers)
    return exponent.map(lambda term: WORD64.of(term) << FRACTION_BITS, WORD64)


def _mantissa(bits: Masked, leading: Masked) -> Masked:
    """Return up to `MANTISSA_BITS` bits that follow the leading one, the highest first."""
    distances = range(1, min(len(bits), MANTISSA_BITS + 1))

    def following(ones: Elements, planes: Elements) -> Elements:
        return np.stack([PACKED.sum(ones[step:] & planes[:-step], axis=0) for step in distances])

    return leading.product(bits, following).masked()


def _log_of_mantissa(mantissa: Masked) -> Shares:
    """Evaluate the parabolas in `WORD64`, from the mantissas' (bits, count) `FLAGS`."""
    # The value is linear in the coefficients, so their sign is put right once, at the end.
    indices = mantissa[:INDEX_BITS].transpose(1, 0).packed()[:, 0]
    (start, slope, bend), sign = look_up_signed(indices, _parabola_tables())
    coarse_bits = mantissa[INDEX_BITS : INDEX_BITS + COARSE_BITS]
    fine_bits = mantissa[INDEX_BITS + COARSE_BITS :]
    factors = [bend, _from_the_top(coarse_bits, COARSE_BITS)]
    if len(fine_bits):
        factors += [slope, _from_the_top(fine_bits, FINE_BITS)]
    masked_bend, coarse, *slope_and_fine = stack(factors).masked()
    value = start + (masked_bend * coarse + slope.times(2**FINE_BITS)).masked() * coarse
    if slope_and_fine:
        masked_slope, fine = slope_and_fine
        value += masked_slope * fine
    return value.masked() * sign


def _from_the_top(bits: Masked, width: int) -> Shares:
    """Read (bits, count) `FLAGS` as the highest bits of numbers of this width."""
    return from_digits(bits, WORD64, 1 << width - 1 - np.arange(len(bits)))


@cache
def _parabola_tables() -> WordTables:
    return WordTables(parabolas(), WORD64, PACKED)

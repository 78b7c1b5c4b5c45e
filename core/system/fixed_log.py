"""The binary logarithm in integers, which core/crypto/masked/logarithm.py equals exactly.

A number is 2^exponent times a mantissa from 1 up to 2. The mantissa's first `INDEX_BITS` after the
point pick a parabola, and the bits that follow are the *offset* at which it is evaluated.

Where the offset is 0, as it is for all numbers up to 512, the result is a sum of the rounded
logarithms of the number's prime factors. There log(a·b) = log a + log b holds exactly, so sums of
multiples of logarithms that are mathematically equal are also equal as integers.
"""

from decimal import Context
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertree.core.system.arrays import Ints

FRACTION_BITS = 54
"""A logarithm is an integer in units of 2 to the minus this."""
ERROR_BITS = 27
"""A logarithm is off by less than 2 to the minus this."""
MOST_BITS = 128
"""A number may have this many bits, so that its logarithm stays below 2⁶¹."""

INDEX_BITS = 8
COARSE_BITS = 13
"""The offset's high bits. Only these are squared, so that the square fits a word."""
FINE_BITS = 9
"""The offset's low bits. Any bits of the mantissa below them are dropped."""
MANTISSA_BITS = INDEX_BITS + COARSE_BITS + FINE_BITS

_bit_lengths = np.frompyfunc(int.bit_length, 1, 1)


def fixed_log2(numbers: NDArray[Any]) -> Ints:
    """Return log₂ x in fixed point for each x ≥ 1, and 0 for x = 0, as int64 in the same shape.

    The numbers are machine integers or Python's, of at most `MOST_BITS`.
    """
    positive = np.maximum(numbers, 1)
    if positive.max(initial=0) < 2**53:  # A float holds these exactly.
        halves, lengths = np.frexp(positive.astype(float))
        mantissa = np.ldexp(halves, MANTISSA_BITS + 1).astype(np.int64)
    else:
        positive = positive.astype(object)
        lengths = _bit_lengths(positive)
        mantissa = ((positive << MANTISSA_BITS + 1) >> lengths).astype(np.int64)
    exponent = lengths.astype(np.int64) - 1
    start, slope, bend = parabolas()[:, mantissa >> COARSE_BITS + FINE_BITS & 2**INDEX_BITS - 1]
    offset = mantissa & 2 ** (COARSE_BITS + FINE_BITS) - 1
    coarse = offset >> FINE_BITS
    return np.asarray((exponent << FRACTION_BITS) + start + slope * offset + bend * coarse**2)


@cache
def parabolas() -> Ints:
    """Return the (3, 2^INDEX_BITS) coefficients of 1, the offset and the coarse offset's square.

    Each parabola meets the logarithm at the start of its stretch, and at 15/32 and 30/32 of it,
    which spreads the error evenly.
    """
    step = Fraction(15, 32)
    columns = []
    for first in range(2**INDEX_BITS, 2 ** (INDEX_BITS + 1)):
        near = _scaled_log2(1 + step / first)
        far = _scaled_log2(1 + 2 * step / first)
        coarse_step = step * 2**COARSE_BITS
        bend = round((far - 2 * near) / (2 * coarse_step**2))
        slope = round((far - bend * (2 * coarse_step) ** 2) / (2 * coarse_step * 2**FINE_BITS))
        columns.append((_by_factors(first) - (INDEX_BITS << FRACTION_BITS), slope, bend))
    return np.array(columns, np.int64).T


@cache
def _by_factors(number: int) -> int:
    """Add up the rounded logarithms of the prime factors of a number from 2 up."""
    factor = next(factor for factor in range(2, number + 1) if number % factor == 0)
    if factor == number:
        return round(_scaled_log2(Fraction(number)))
    return _by_factors(factor) + _by_factors(number // factor)


def _scaled_log2(number: Fraction) -> Fraction:
    """Return 2^FRACTION_BITS · log₂ of the number. Unlike floats, decimals agree on all hosts."""
    natural = Context(prec=24).ln
    difference = Fraction(natural(number.numerator)) - Fraction(natural(number.denominator))
    return difference / Fraction(natural(2)) * (1 << FRACTION_BITS)

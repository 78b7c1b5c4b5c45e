"""Expected counts under masks, which are exactly those of core/tree/poisson.py."""

from functools import cache

import numpy as np

from vertree.core.crypto.masked.bits import from_digits, times_bit
from vertree.core.crypto.masked.comparison import is_negative, shift_right, widened
from vertree.core.crypto.masked.lookup import BitTables, look_up
from vertree.core.crypto.masked.rings import WORD16, WORD32, WORD64
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.tree.poisson import (
    DIGIT_BITS,
    HIDDEN_STEP_BITS,
    LAST_STEP,
    STEP_OF_ONE,
    Exponential,
)

_LARGEST_MARGIN = 2**32
"""The most rounds of the largest leaves, and an offset, stay below half of this."""


def count_steps(margins: Masked) -> Masked:
    """Find the steps of (rows,) `WORD64` margins in `WORD32`, by a shift and then a clamp."""
    steps = (shift_right(margins, HIDDEN_STEP_BITS, WORD32) + STEP_OF_ONE).masked()
    to_the_ends = stack([steps, -steps + LAST_STEP])
    is_beyond = is_negative(to_the_ends, _LARGEST_MARGIN >> HIDDEN_STEP_BITS)
    below, above = times_bit(is_beyond, to_the_ends)
    return (steps.shares() - below + above).masked()


def logarithms_of(steps: Masked) -> Masked:
    """Return the logarithm of the expected count in the middle of each step, in `WORD64`."""
    return (widened(steps, WORD64) - STEP_OF_ONE).times(2) + 1


def expected_counts(steps: Masked, exponential: Exponential) -> Shares:
    """Multiply the entries for the two digits of (rows,) steps, in `WORD64`."""
    high_tables, low_tables = _bit_tables(exponential)
    high = look_up(shift_right(steps, DIGIT_BITS, WORD16).masked(), high_tables)
    # A look-up takes its index modulo the table's length, which leaves the low digit.
    bits = concatenate([high, look_up(steps, low_tables)]).masked()
    factors = [
        from_digits(digits, WORD64, 1 << np.arange(len(digits)))
        for digits in (bits[: len(high)], bits[len(high) :])
    ]
    high_factor, low_factor = stack(factors).masked()
    return high_factor * low_factor


@cache
def _bit_tables(exponential: Exponential) -> list[BitTables]:
    return [
        BitTables.of_numbers(table, int(table.max()).bit_length()) for table in exponential.tables
    ]

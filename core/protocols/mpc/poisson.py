"""Expected counts under masks, which are exactly those of core/tree/poisson.py."""

from functools import cache

import numpy as np

from vertree.core.crypto.masked.bits import from_digits, times_bit
from vertree.core.crypto.masked.comparison import is_negative, shift_right, widened
from vertree.core.crypto.masked.lookup import BitTables, look_up
from vertree.core.crypto.masked.rings import WORD16, WORD32, WORD64
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.tree.gradients import ONE
from vertree.core.tree.poisson import (
    CORRECTED_BITS,
    DIGIT_BITS,
    FOR_MEASURING,
    HIDDEN_STEP_BITS,
    HIGHEST_MARGIN,
    LOG_BITS,
    LOWEST_MARGIN,
    STEP_OF_ONE,
    Exponential,
)

_LARGEST_MARGIN = 2**32
"""The most rounds of the largest leaves, and an offset, stay below half of this."""


def within_tables(margins: Masked) -> Masked:
    """Clamp (rows,) `WORD64` margins at both ends of the tables."""
    to_the_ends = stack([margins - LOWEST_MARGIN, -margins + HIGHEST_MARGIN])
    below, above = times_bit(is_negative(to_the_ends, _LARGEST_MARGIN), to_the_ends)
    return (margins.shares() - below + above).masked()


def count_steps(margins: Masked) -> Masked:
    """Find the steps, in `WORD32`, of margins that are `within_tables`."""
    return (shift_right(margins, HIDDEN_STEP_BITS, WORD32) + STEP_OF_ONE).masked()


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


def measured_counts(margins: Masked) -> Masked:
    """Return the expected counts for the metrics, of margins that are `within_tables`."""
    steps = count_steps(margins)
    rest = margins - logarithms_of(steps).times(ONE >> LOG_BITS)
    both = stack([expected_counts(steps, FOR_MEASURING), rest * (rest + 2 * ONE)])
    at_middle, correction = both.masked()
    coarse = widened(shift_right(at_middle, CORRECTED_BITS, WORD32).masked(), WORD64)
    return at_middle.times(2) + (coarse * correction).masked()


@cache
def _bit_tables(exponential: Exponential) -> list[BitTables]:
    return [
        BitTables.of_numbers(table, int(table.max()).bit_length()) for table in exponential.tables
    ]

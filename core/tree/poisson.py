"""The Poisson loss's arithmetic, in integers. core/protocols/mpc/poisson.py has it under masks.

The label owner brings counts and exposures to scales from 0 to 1, so that their units stay with it.
A row's *rate* is its count for each unit of exposure, and its score F says that the rate is
exp(origin + F / ONE). Its *offset* is the origin plus the logarithm of its exposure, as a score. So
the exponential of its score plus its offset is its expected count.

Large counts have little noise, so that exponential needs finer steps than one table has. It is the
product of two tables' entries, for the high and the low digit of the step.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.gradients import ONE

AMOUNT_BITS = 41
"""A count or an exposure of 1, on its scale, is 2 to this power."""
HIDDEN_STEP_BITS = 5
"""A step is a score without so many low bits, which makes it 1/2048 of a natural logarithm."""
DIGIT_BITS = 8
LAST_STEP = 2 ** (2 * DIGIT_BITS) - 1
STEP_OF_ONE = 234 << DIGIT_BITS
"""The step of an expected count of 1. The steps so run from exp(−29.25) to exp(2.75)."""
LOWEST_MARGIN = -STEP_OF_ONE << HIDDEN_STEP_BITS
HIGHEST_MARGIN = LOWEST_MARGIN + (LAST_STEP + 1 << HIDDEN_STEP_BITS) - 1
HEADROOM_BITS = 4
"""Every expected count is below 2 to this power."""
LOG_BITS = 12
"""`logarithms_of` gives so many fractional bits."""
LARGEST_OFFSET = 32 * ONE


@dataclass(frozen=True)
class Exponential:
    """The tables of one precision. Their product has `high_bits` + `low_bits` fractional bits."""

    high_bits: int
    low_bits: int

    @cached_property
    def tables(self) -> Ints:
        """(2, digits): the factors of a step's high and low digit, for the middle of the step."""
        digits = np.arange(2**DIGIT_BITS)
        step = 2**HIDDEN_STEP_BITS / ONE
        high = np.exp(((digits << DIGIT_BITS) - STEP_OF_ONE) * step) * 2**self.high_bits
        low = np.exp((digits + 0.5) * step) * 2**self.low_bits
        return np.rint([high, low]).astype(np.int64)

    def of(self, steps: Ints) -> Ints:
        """Return the expected counts at these steps."""
        high, low = self.tables
        return np.asarray(high[steps >> DIGIT_BITS] * low[steps % 2**DIGIT_BITS])


MEASURING_UNIT = 2**AMOUNT_BITS * ONE
"""In the metrics, an expected count of 1. An amount times a margin is in this unit too."""
FOR_MEASURING = Exponential(30, 26)
"""Its product is in half of `MEASURING_UNIT`."""
CORRECTED_BITS = 32
"""`measured_counts` corrects that product without so many low bits."""


def as_amounts(counts: Floats, exposures: Floats) -> Ints:
    """Turn (rows,) counts and exposures, on their scales from 0 to 1, into (rows, 2) *amounts*."""
    amounts = np.rint(np.stack([counts, exposures], axis=1) * 2**AMOUNT_BITS)
    return np.asarray(np.maximum(amounts, [0, 1]), np.int64)


def offsets_of(amounts: Ints, origin: float) -> Ints:
    """Return the (rows,) offsets of rows with these (rows, 2) amounts."""
    offsets = np.rint(ONE * (origin + np.log(amounts[:, 1] / 2**AMOUNT_BITS)))
    return np.asarray(offsets.clip(-LARGEST_OFFSET, LARGEST_OFFSET), np.int64)


def within_tables(margins: Ints) -> Ints:
    """Bring margins, which are scores plus offsets, into the range of the tables."""
    return margins.clip(LOWEST_MARGIN, HIGHEST_MARGIN)


def count_steps(margins: Ints) -> Ints:
    """Find the steps of margins that are `within_tables`."""
    return (margins >> HIDDEN_STEP_BITS) + STEP_OF_ONE


def logarithms_of(steps: Ints) -> Ints:
    """Return the logarithm of the expected count in the middle of each step."""
    return 2 * (steps - STEP_OF_ONE) + 1


def measured_counts(margins: Ints) -> Ints:
    """Return the expected counts in `MEASURING_UNIT`, for margins that are `within_tables`.

    A deviance is a small difference of large terms. So the tables are finer, and the margin's
    distance ε from the middle of its step counts too, by the factor 1 + ε + ε² / 2.
    """
    steps = count_steps(margins)
    rest = margins - logarithms_of(steps) * (ONE >> LOG_BITS)
    at_middle = FOR_MEASURING.of(steps)
    return np.asarray(2 * at_middle + (at_middle >> CORRECTED_BITS) * (rest * (rest + 2 * ONE)))

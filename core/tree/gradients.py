"""Boosting's arithmetic, all in integers, so that a protocol on masked values can do the same.

A row's *score* F is its log-odds with 16 fractional bits or, for a number, its prediction in
standard deviations with 18. Its gradient g and curvature h come from F by a shift and a look-up.
"""

import math
from functools import cache

import numpy as np

from vertree.core.system.arrays import Floats, Ints

ONE = 2**16
"""A log-odds of 1, as a score."""
DEVIATION = 2**18
"""A standard deviation of a numeric target, as a score."""
STEP_BITS = 13
STEPS = 256
"""The sigmoid is a table over log-odds from −16 to 16, in steps of an eighth."""
HIDDEN_BITS = 11
"""Rows are measured by their log-odds without so many low bits, in steps of 1/32."""
MEAN_WEIGHT = 2**16
"""The integer for a row of average weight, if rows or classes have weights."""
SMALL_MEAN_WEIGHT = 31
"""It serves a sample's weights, and fits the five bits that `certainty_for` leaves of 32."""
EXTRA_BITS = 8
"""A number's scores have so many more bits than its gradients."""
DITHER_BITS = 20
"""The sigmoid's tables have so many more bits than the gradients, enough for a rate of 1e-6."""
LOSS_UNIT = 2**20
"""A log loss of 1, as an integer."""

_SIGMOID = [1 / (1 + math.exp(((STEPS - 1) / 2 - step) / 8)) for step in range(STEPS)]

LOG_LOSS = np.array([[round(-LOSS_UNIT * math.log(p)) for p in (1 - s, s)] for s in _SIGMOID])
"""(steps, 2): a row's loss at each step, without and with the class."""


def outputs_for(classes: int) -> int:
    """Count the trees in a round: one for a number or two classes, else one for each class."""
    return classes if classes > 2 else 1


def without_extra_bits(scores: Ints) -> Ints:
    """Round a number's scores to the scale of its gradients. Halves round up."""
    return (scores + (1 << EXTRA_BITS - 1)) >> EXTRA_BITS


def steps_of(scores: Ints) -> Ints:
    """Find each log-odds' place in the tables."""
    return np.clip((scores >> STEP_BITS) + STEPS // 2, 0, STEPS - 1)


def certainty_for(rows: int) -> int:
    """Choose Q, the integer for a probability of 1. More rows get less, to keep sums small."""
    return 1 << min(max(25 - rows.bit_length(), 6), 12)


@cache
def sigmoid_tables(certainty: int) -> Ints:
    """Return (2, steps) Q·s and 4·Q·s·(1 − s), with `DITHER_BITS` for `dither` to round away.

    At the two ends s is 0 and 1. Otherwise a row beyond them would be pushed outwards for ever.
    """
    one = certainty << DITHER_BITS
    sigmoid = [0, *_SIGMOID[1:-1], 1]
    probability = [_half_up(one * s) for s in sigmoid]
    curvature = [_half_up(4 * one * s * (1 - s)) for s in sigmoid]
    return np.array([probability, curvature])


def dither(lots: Ints, round_number: int) -> Ints:
    """Draw `DITHER_BITS` for each of these (rows,) lots in this round, for unbiased rounding.

    Without it, rare classes would lose their gradients. It follows from the rows' lots by
    SplitMix64, so a few rounds of it would identify an ID, and it stays with the label owner.
    """
    mixed = lots + np.uint64((round_number + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray((mixed >> np.uint64(64 - DITHER_BITS)).astype(np.int64))


def probabilities_of(log_odds: Ints) -> Floats:
    """Turn (rows,) log-odds into the (rows, 2) probabilities of two classes."""
    both = np.stack([log_odds, -log_odds], axis=1)
    return normalised(-np.logaddexp(0, both / ONE))


def normalised(logarithms: Floats) -> Floats:
    """Turn the (rows, classes) logarithms of any weights into probabilities that add up to 1."""
    # numpy's order of adding depends on the layout, and would show in the last digit.
    logarithms = np.ascontiguousarray(logarithms)
    unscaled = np.exp(logarithms - logarithms.max(axis=1, keepdims=True))
    return np.asarray(unscaled / unscaled.sum(axis=1, keepdims=True))


def likeliest_of(scores: Ints, classes: int) -> Ints:
    """Pick each row's class by its (outputs, rows) log-odds, and the earlier one on a tie."""
    return np.asarray(scores[0] > 0 if classes == 2 else scores.argmax(axis=0), np.int64)


def _half_up(value: float) -> int:
    """Round to the nearest integer. Halves go up, where Python's would go to the even one."""
    return math.floor(2 * value + 1) // 2

"""Boosting's arithmetic, all in integers, so that a protocol on masked values can do the same.

A row's *score* F is its log-odds with 16 fractional bits or, for a number, its prediction in
standard deviations with 18. Its gradient g and curvature h come from F by a shift and a look-up.
"""

import math
from fractions import Fraction
from functools import cache

import numpy as np

from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.objectives import Gradients

ONE = 2**16
"""A log-odds of 1, as a score."""
DEVIATION = 2**18
"""A standard deviation of a numeric target, as a score."""
STEPS, STEP_BITS = 128, 13
"""The sigmoid is a table over log-odds from −8 to 8, in steps of an eighth."""
MEAN_WEIGHT = 2**10
"""u, if rows or classes have weights. Otherwise each row weighs 1."""
LOSS_UNIT = 2**10

LARGEST_LEAF = {"log-odds": 16 * ONE, "number": 512 * DEVIATION}
_SIGMOID = [1 / (1 + math.exp((63.5 - step) / 8)) for step in range(STEPS)]

LOG_LOSS = np.array([[round(-LOSS_UNIT * math.log(p)) for p in (1 - s, s)] for s in _SIGMOID])
"""(steps, 2): a row's loss at each step, without and with the class."""


def outputs_for(classes: int) -> int:
    """The trees in a round: one for a number or two classes, and otherwise one for each class."""
    return classes if classes > 2 else 1


def steps_of(scores: Ints) -> Ints:
    """Each log-odds' place in the tables."""
    return np.clip((scores >> STEP_BITS) + STEPS // 2, 0, STEPS - 1)


def certainty_for(rows: int) -> int:
    """Q, the integer for a probability of 1: as fine as keeps that many rows' sums small."""
    return 1 << min(max(25 - rows.bit_length(), 6), 12)


@cache
def sigmoid_tables(certainty: int) -> Ints:
    """(2, steps): Q·s and 4·Q·s·(1 − s), each with 8 more bits for `dither` to round away."""
    probability = [_rounded(256 * certainty * s) for s in _SIGMOID]
    curvature = [max(1, _rounded(1024 * certainty * s * (1 - s))) for s in _SIGMOID]
    return np.array([probability, curvature])


def dither(lots: Ints, round_number: int) -> Ints:
    """(rows,): a byte for each row and round, which makes rounding unbiased.

    Without it, rare classes would lose their gradients. It follows from the rows' lots by
    SplitMix64, so a few rounds of it would identify an ID, and it stays with the label owner.
    """
    mixed = lots + np.uint64((round_number + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray((mixed >> np.uint64(56)).astype(np.int64))


def score_changes(sums: Ints, objective: Gradients, rate: float, of_number: bool) -> list[int]:
    """The change of score for each group with these (statistics, groups) sums: −rate·G / (H + Λ).

    Halves round up. A value is capped, so that scores fit their ring whatever the data.
    """
    step = -Fraction(str(rate)) * (2**8 if of_number else 4 * ONE)
    cap, values = LARGEST_LEAF["number" if of_number else "log-odds"], []
    for gradient, curvature in sums[:2].T.tolist():
        value = _rounded(step * gradient / max(curvature + objective.l2, 1))
        values.append(min(max(value, -cap), cap))
    return values


def probabilities_of(scores: Ints, classes: int) -> Floats:
    """(rows, classes), from (outputs, rows) log-odds. Two classes have one output."""
    if classes == 2:
        scores = np.concatenate([-scores, scores])
    # numpy's order of adding depends on the layout, and would show in the last digit.
    logarithms = -np.logaddexp(0, -np.ascontiguousarray(scores.T) / ONE)
    shares = np.exp(logarithms - logarithms.max(axis=1, keepdims=True))
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def likeliest_of(scores: Ints, classes: int) -> Ints:
    """(rows,): the class with the highest of (outputs, rows) log-odds, and the earlier on a tie."""
    return np.asarray(scores[0] > 0 if classes == 2 else scores.argmax(axis=0), np.int64)


def _rounded(value: float | Fraction) -> int:
    return math.floor(2 * value + 1) // 2

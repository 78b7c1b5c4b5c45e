"""How much one column says about the classes: its information value and its information gain.

Both come from a table of weights by class and bin, in which a row of average weight counts as 1.
core/protocols/mpc/profile.py works them out under masks.
"""

import math

import numpy as np

from vertree.core.system.arrays import Floats

FIGURES = np.array(
    [
        *(float(f"{digit}e-6") for digit in range(10)),
        *(float(f"{digits}e{power}") for power in range(-6, 1) for digits in range(10, 100)),
    ]
)
"""All that a figure can be, in rising order: it has two digits, and at most six decimals."""
BORDERS = (FIGURES[:-1] + FIGURES[1:]) / 2
"""A value from one of these up to the next rounds to the figure between them."""

_ONE_IN_A_THOUSAND = 3.09
"""A normal variable exceeds its mean by so many standard deviations that often."""
_SPARSE_EXCESS = 1.4
"""With about two rows in each bin, a G statistic's mean is this many times that of χ²."""


def as_figure(value: float) -> float:
    """Round a value to the nearest of the `FIGURES`."""
    return float(FIGURES[np.searchsorted(BORDERS, value, side="right")])


def information_gain(table: Floats) -> float:
    """Return by how many bits a (classes, bins) table's bins lower the entropy of the class."""

    def spread(weights: Floats) -> float:
        filled = weights[weights > 0]
        return float(filled @ np.log2(filled))

    total = float(table.sum())
    gained = spread(table) - spread(table.sum(axis=0)) - spread(table.sum(axis=1))
    return gained / total + math.log2(total)


def information_value(table: Floats) -> float:
    """Return Σ (p − q)·ln(p / q) over the bins of a (2, bins) table.

    p and q are a bin's parts of the two classes. Where a bin lacks one class, that cell counts as
    half a row, and the classes' totals stay as they are. A bin that lacks both is left out.
    """
    occupied = table[:, table.any(axis=0)]
    one, other = np.where(occupied > 0, occupied, 0.5) / table.sum(axis=1, keepdims=True)
    return float((one - other) @ np.log(one / other))


def gain_by_chance(bins: int, classes: int, rows: float) -> float:
    """Return the gain that about one column of noise in a thousand exceeds, on so many rows.

    2·rows·gain, in nats, is the G statistic. For noise it follows χ², whose quantile is Wilson and
    Hilferty's here, unless the table is sparse.
    """
    freedom = max(bins - 1, 1) * (classes - 1)
    variance = 2 / (9 * freedom)
    quantile = freedom * (1 - variance + _ONE_IN_A_THOUSAND * math.sqrt(variance)) ** 3
    if_sparse = _SPARSE_EXCESS * freedom + _ONE_IN_A_THOUSAND * math.sqrt(freedom)
    return max(quantile, if_sparse) / (2 * rows * math.log(2))

"""Solving a training's figures for a yes-or-no secret of each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.system.arrays import Flags, Floats

_NUDGE = 0.01
_CELLS = 10**7
"""The random worlds hold this many secrets in all."""
_CLOSEST_WORLDS = 100


@dataclass(frozen=True)
class Figure:
    """A figure that the label owner was told, and how it depends on the secrets."""

    told: float
    doubt: float
    """The standard deviation of its error, from rounding and from what the formula leaves out."""
    formula: Callable[[Floats], Floats]
    """From (worlds, rows) secrets, each from 0 to 1, to the figure in each of those worlds."""


def rounded_figure(
    told: float, digits: int, formula: Callable[[Floats], Floats], looseness: float = 0.0
) -> Figure:
    """Describe a figure of this many significant digits, whose formula may be `looseness` off."""
    step = 10.0 ** (np.floor(np.log10(abs(told) or 1e-6)) + 1 - digits)
    return Figure(told, float(np.hypot(step / 12**0.5, looseness)), formula)


def score_figure(
    told: float, decimals: int, formula: Callable[[Floats], Floats], looseness: float = 0.0
) -> Figure:
    """Describe a score of this many decimals, whose formula may be `looseness` off."""
    return Figure(told, float(np.hypot(10.0**-decimals / 12**0.5, looseness)), formula)


def solved(figures: Sequence[Figure], depends_on: Flags, rate: float = 0.5) -> Floats:
    """Return the best linear estimate of the (rows,) secrets, of which this `rate` are true.

    `depends_on` marks the rows on which a figure may depend.
    """
    estimate = np.full(len(depends_on), rate)
    if not figures:
        return estimate
    rows = np.flatnonzero(depends_on)
    worlds = np.tile(estimate, (1 + len(rows), 1))
    worlds[np.arange(1, len(worlds)), rows] += _NUDGE
    values = np.array([figure.formula(worlds) / figure.doubt for figure in figures])
    slopes = (values[:, 1:] - values[:, :1]) / _NUDGE
    surprises = np.array([figure.told / figure.doubt for figure in figures]) - values[:, 0]
    variance = rate * (1 - rate)
    covariance = variance * slopes @ slopes.T + np.eye(len(figures))
    estimate[rows] += variance * slopes.T @ np.linalg.solve(covariance, surprises)
    return estimate


def searched(figures: Sequence[Figure], rows: int, chance: np.random.Generator) -> Floats:
    """Return each row's mean secret in the random worlds whose figures lie closest to those told.

    That suits figures that a few rows dominate, which are far from linear.
    """
    worlds = chance.integers(2, size=(_CELLS // rows, rows)).astype(float)
    misses = np.zeros(len(worlds))
    for figure in figures:
        misses += np.nan_to_num((figure.formula(worlds) - figure.told) / figure.doubt, nan=1e9) ** 2
    means = worlds[np.argsort(misses)[:_CLOSEST_WORLDS]].mean(axis=0)
    is_luck = np.abs(means - 0.5) < 1.5 / _CLOSEST_WORLDS**0.5
    return np.where(is_luck, 0.5, means)

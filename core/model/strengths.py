"""How little a deployed label owner is told of its partners' columns in a profile.

It chooses its labels and can pad its file, so any figure can be aimed at one person, and a profile
has figures for every column. So the list that it gets is one of so few possible lists that it holds
no more than the verdicts of the jobs that a profile is charged as. That bound needs no assumption.
The floors only make aiming harder: it then takes rows whose values the label owner knows.
"""

from bisect import bisect_right
from collections.abc import Sequence
from math import comb, log2

from vertree.core.model.conclusions import ROWS_PER_FIGURE

JOBS_CHARGED = 3
BITS_IN_A_VERDICT = 35
_FIGURES_IN_A_VERDICT = 3

VALUE_STEPS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0)
GAIN_STEPS = (0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
"""A column is told as the highest step that its information value, or else its gain, reaches."""

FEWEST_IN_A_CLASS = 30
"""A partner's columns are told only if it has so many of each class's training rows."""
_FEW_PEOPLE = 3


def step_reached(figure: float, steps: Sequence[float]) -> float | None:
    """Return the highest of the rising `steps` that is at most `figure`, if any is."""
    reached = bisect_right(steps, figure)
    return steps[reached - 1] if reached else None


def gain_of_a_few(rows: int) -> float:
    """Return about what a few rows of a rarest class gain, if they have a bin to themselves."""
    return _FEW_PEOPLE * log2(rows / FEWEST_IN_A_CLASS) / rows


def figures_allowed(rows: int) -> int:
    """Return how many columns may be listed on so many rows, as for an approved model's figures.

    Each is an equation in who matched, for a label owner that can foresee that column's values.
    """
    return max(_FIGURES_IN_A_VERDICT, rows // ROWS_PER_FIGURE)


def most_told(columns: int) -> int:
    """Return how many of so many columns may be listed, each with its step."""
    lists = 0
    for listed in range(columns + 1):
        lists += comb(columns, listed) * len(VALUE_STEPS) ** listed
        if lists > 2 ** (JOBS_CHARGED * BITS_IN_A_VERDICT):
            return listed - 1
    return columns

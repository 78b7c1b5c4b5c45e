"""Rows in bands of like prediction. ROC, calibration and gains plots follow from these."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.assessment.tallies import Strata
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.metrics import ranks_of

_MOST_BANDS = 20
_FEWEST_ROWS = 20


@dataclass(frozen=True)
class Band:
    """A band's fraction of the rows, and their mean prediction and target on the coordinator's
    scale. All three go by the rows' weights, if they have any."""

    share: float
    predicted: float
    actual: float


def bands_of(folds: Sequence[Strata]) -> list[Band]:
    """Return the bands of all the folds' rows, from the lowest predictions up.

    Rows with equal predictions stay in one band. Too few rows give no bands.
    """
    sums = np.hstack(
        [np.stack([fold.rows, fold.mass, fold.predicted, fold.actual]) for fold in folds]
    )
    sums = sums[:, sums[0] > 0]
    total = sums[0].sum()
    if total < _FEWEST_ROWS:
        return []
    ranks = ranks_of(sums[2] / sums[1])
    rows, *by_rank = (np.bincount(ranks, by_stratum) for by_stratum in sums)
    size = max(_FEWEST_ROWS, math.ceil(total / _MOST_BANDS))
    starts = band_starts(rows, in_rows(by_rank[0], total), size, _FEWEST_ROWS)
    total_mass = float(sums[1].sum())
    return [
        Band(mass / total_mass, predicted / mass, actual / mass)
        for mass, predicted, actual in np.add.reduceat(by_rank, starts, axis=1).T.tolist()
    ]


def in_rows(mass: Ints | Floats, rows: float) -> Floats:
    """Scale the mass of some groups with this many `rows` in all, so that a mean row weighs 1."""
    return np.asarray(mass / (mass.sum() / rows))


def band_starts(rows: Ints | Floats, mass: Floats, size: int, least: int = 1) -> list[int]:
    """Where to cut a series of groups, given each one's number of rows and its mass `in_rows`.

    A band has a mass of at least `size`, or the last one half of that, and at least `least` rows.
    """
    row_ends = np.cumsum(rows)
    mass_ends = np.cumsum(mass)
    starts = [0]
    rows_before = 0.0
    mass_before = 0.0
    while True:
        last = int(
            max(
                np.searchsorted(row_ends, rows_before + least),
                np.searchsorted(mass_ends, mass_before + size),
            )
        )
        if last >= len(rows):
            return starts
        rows_before = row_ends[last]
        mass_before = mass_ends[last]
        if row_ends[-1] - rows_before < least or mass_ends[-1] - mass_before < size / 2:
            return starts
        starts.append(last + 1)

"""Rows in bands of like prediction. ROC, calibration and gains plots follow from these."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.assessment.tallies import Strata
from vertree.core.system.arrays import Floats
from vertree.core.tree.metrics import ranks_of

_MOST_BANDS = 20
_FEWEST_ROWS = 20


@dataclass(frozen=True)
class Band:
    """A band's fraction of the rows, and their mean prediction and target on the coordinator's
    scale."""

    share: float
    predicted: float
    actual: float


def bands_of(folds: Sequence[Strata]) -> list[Band]:
    """Return the bands of all the folds' rows, from the lowest predictions up.

    Rows with equal predictions stay in one band. Too few rows give no bands.
    """
    sums = np.hstack([np.stack([fold.rows, fold.predicted, fold.actual]) for fold in folds])
    sums = sums[:, sums[0] > 0]
    if sums[0].sum() < _FEWEST_ROWS:
        return []
    ranks = ranks_of(sums[1] / sums[0])
    merged = np.stack([np.bincount(ranks, by_stratum) for by_stratum in sums])
    total = sums[0].sum()
    starts = band_starts(merged[0], max(_FEWEST_ROWS, math.ceil(total / _MOST_BANDS)), _FEWEST_ROWS)
    return [
        Band(rows / total, predicted / rows, actual / rows)
        for rows, predicted, actual in np.add.reduceat(merged, starts, axis=1).T.tolist()
    ]


def band_starts(rows: Floats, size: int, least: int = 1) -> list[int]:
    """Where to cut a series of groups of these sizes, into bands of at least `size` rows.

    The last band may have half as many, but no fewer than `least`.
    """
    ends = np.cumsum(rows)
    starts = [0]
    before = 0.0
    while (last := int(np.searchsorted(ends, before + size))) < len(ends):
        if ends[-1] - ends[last] < max(least, size / 2):
            break
        starts = [*starts, last + 1]
        before = ends[last]
    return starts

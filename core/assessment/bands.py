"""Rows in bands of like prediction. ROC, calibration and gains plots follow from these."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.assessment.tallies import Strata
from vertree.core.system.arrays import Floats
from vertree.core.tree.metrics import ranks_of

_MOST_BANDS, _FEWEST_ROWS = 20, 20


@dataclass(frozen=True)
class Band:
    """Its share of the rows, and their means, on the coordinator's scale."""

    share: float
    predicted: float
    actual: float


def bands_of(folds: Sequence[Strata]) -> list[Band]:
    """Of all these folds' rows, from the lowest predictions up. Equal predictions stay together."""
    sums = np.hstack([np.stack([own.rows, own.predicted, own.actual]) for own in folds])
    sums = sums[:, sums[0] > 0]
    if sums[0].sum() < _FEWEST_ROWS:
        return []
    ranks = ranks_of(sums[1] / sums[0])
    merged, total = np.stack([np.bincount(ranks, own) for own in sums]), sums[0].sum()
    starts = band_starts(merged[0], max(_FEWEST_ROWS, math.ceil(total / _MOST_BANDS)), _FEWEST_ROWS)
    return [
        Band(rows / total, predicted / rows, actual / rows)
        for rows, predicted, actual in np.add.reduceat(merged, starts, axis=1).T.tolist()
    ]


def band_starts(rows: Floats, size: int, least: int = 1) -> list[int]:
    """Where to cut a series of groups of these sizes, into bands of at least `size` rows.

    The last band may have half as many, but no fewer than `least`.
    """
    ends, starts, before = np.cumsum(rows), [0], 0.0
    while (last := int(np.searchsorted(ends, before + size))) < len(ends):
        if ends[-1] - ends[last] < max(least, size / 2):
            break
        starts, before = [*starts, last + 1], ends[last]
    return starts

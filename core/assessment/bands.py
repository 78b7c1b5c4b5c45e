"""Rows in bands of like prediction. ROC, calibration and gains plots follow from these."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from vertree.core.assessment.tallies import Strata
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.metrics import ranks_of

_MOST_BANDS = 20
_FEWEST_ROWS = 20
_DECILES = 10
_FEWEST_ROWS_FOR_DECILES = 100


@dataclass(frozen=True)
class Band:
    """A band's fraction of the rows, and their mean prediction and target on the coordinator's
    scale. All three go by the rows' weights, if they have any."""

    share: float
    predicted: float
    actual: float


@dataclass(frozen=True)
class Decile:
    """About a tenth of the rows. Rows with equal predictions stay together, and may fill more."""

    rows: int
    band: Band


def bands_of(folds: Sequence[Strata]) -> list[Band]:
    """Return the bands of all the folds' rows, from the lowest predictions up.

    Rows with equal predictions stay in one band. Too few rows give no bands.
    """
    total = sum(fold.rows.sum() for fold in folds)
    if total < _FEWEST_ROWS:
        return []
    sums = _sums_by_rank(folds)
    size = max(_FEWEST_ROWS, math.ceil(total / _MOST_BANDS))
    return _joined(sums[1:], band_starts(sums[0], in_rows(sums[1], total), size, _FEWEST_ROWS))


def deciles_of(folds: Sequence[Strata]) -> list[Decile]:
    """Return the deciles of all the folds' rows, from the lowest predictions up, or none if few."""
    if sum(fold.rows.sum() for fold in folds) < _FEWEST_ROWS_FOR_DECILES:
        return []
    sums = _sums_by_rank(folds)
    starts = _decile_starts(sums[1])
    rows = np.add.reduceat(sums[0], starts).astype(int).tolist()
    return [*map(Decile, rows, _joined(sums[1:], starts))]


def near_deciles(bands: Sequence[Band]) -> list[Band]:
    """Merge bands into as near to deciles as they allow, for whoever has no finer table."""
    by_band = [band.share * np.array([1, band.predicted, band.actual]) for band in bands]
    sums = np.array([terms for terms in by_band if terms[0]]).T
    return _joined(sums, _decile_starts(sums[0])) if len(sums) else []


def decile_names(fractions: Sequence[float]) -> list[str]:
    """Name groups that hold these fractions of the rows by the deciles they span, such as "2–4"."""
    edges = (_DECILES * np.cumsum([0, *fractions]) / sum(fractions)).tolist()
    names = []
    for start, end in pairwise(edges):
        first = round(start) + 1
        last = round(end)
        middle = min(math.floor((start + end) / 2) + 1, _DECILES)
        names.append(f"{first}–{last}" if first < last else str(middle))
    return names


def _sums_by_rank(folds: Sequence[Strata]) -> Floats:
    """Return the (4, distinct predictions) sums of rows, mass, prediction and target."""
    sums = np.hstack(
        [np.stack([fold.rows, fold.mass, fold.predicted, fold.actual]) for fold in folds]
    )
    sums = sums[:, sums[0] > 0]
    ranks = ranks_of(sums[2] / sums[1])
    return np.stack([np.bincount(ranks, by_stratum) for by_stratum in sums])


def _decile_starts(mass: Floats) -> list[int]:
    """Return where to cut (groups,) in rising order. Each joins the decile of its middle."""
    middles = (np.cumsum(mass) - mass / 2) / mass.sum()
    deciles = np.floor((_DECILES * middles).round(9)).clip(max=_DECILES - 1)
    return list(np.unique(deciles, return_index=True)[1].tolist())


def _joined(sums: Floats, starts: Sequence[int]) -> list[Band]:
    """Make bands that begin at `starts`, from (3, groups) sums of mass, prediction and target."""
    total_mass = float(sums[0].sum())
    return [
        Band(mass / total_mass, predicted / mass, actual / mass)
        for mass, predicted, actual in np.add.reduceat(sums, starts, axis=1).T.tolist()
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

"""95% intervals, by a jackknife that leaves out one subsample of the held-out rows at a time.

Two models that were scored on the same subsamples are so compared in pairs, though nobody sets
their predictions side by side. An interval covers the chance in which rows were held out. It does
not cover how the models would change with other training rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal

import numpy as np

from vertree.core.assessment.held_out import ClassResults, Results, rows_in, subsample_sizes
from vertree.core.assessment.tallies import SUBSAMPLES, Errors
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tree.metrics import (
    CountMetrics,
    DevianceSums,
    ErrorSums,
    auc_within,
    number_metrics,
    ranks_of,
)

MetricName = Literal["auc", "accuracy", "r2", "d2"]

FEWEST_ROWS = 10
"""An interval needs this many rows, and for AUC this many in each class."""
_FEWEST_SUBSAMPLES = 4


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval, unless there are too few rows for one."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Scorecard:
    """One model's main metric on a set of held-out rows. It is None where it is undefined."""

    value: float | None
    folds: tuple[float | None, ...]
    without: tuple[float, ...]
    """The metric with each non-empty subsample left out in turn. Empty if the rows are too few."""
    rows: int
    """The number of rows, or for AUC the number in the rarer class. For classes with row weights,
    it is the number of equal rows that would tell as much."""
    freedom: float | None = None
    """With row weights, the degrees of freedom that the jackknife has."""

    @classmethod
    def of(cls, folds: Sequence[Results]) -> "Scorecard":
        """Score a model on all the folds' rows together, and on each fold's rows."""
        score, rows = _scorer(folds)
        everyone = np.ones(SUBSAMPLES, bool)
        occupied = np.flatnonzero(sum(map(subsample_sizes, folds)))
        without = [score(np.arange(SUBSAMPLES) != left_out) for left_out in occupied]
        defined = tuple(figure for figure in without if figure is not None)
        is_enough = rows >= FEWEST_ROWS and len(defined) == len(occupied) >= _FEWEST_SUBSAMPLES
        value = score(everyone)
        by_fold = [_scorer([fold])[0](everyone) for fold in folds] if len(folds) > 1 else [value]
        card = cls(value, tuple(by_fold), defined if is_enough else (), rows)
        if not (is_enough and (by_kind := _weights_by_kind(folds))):
            return card
        # A few heavy rows can leave only a few subsamples that matter.
        subsamples = min(_effective_count(np.bincount(*kind)) for kind in by_kind)
        if not isinstance(folds[0], Errors):
            rows = round(min(_effective_count(weights) for _, weights in by_kind))
        return replace(card, rows=rows, freedom=max(subsamples - 1, 1.0))

    def estimate(self, metric: MetricName) -> Estimate | None:
        """Return the value with an interval inside the range of `metric`, or None if it is
        undefined."""
        if self.value is None or not self.without:
            return None if self.value is None else Estimate(self.value, None, None)
        value = self.value
        margin = self._margin(self.without)
        if metric in ("r2", "d2"):
            return Estimate(value, value - margin, min(value + margin, 1.0))
        low = value
        high = value
        if 0 < value < 1:  # A proportion's errors are more nearly normal in log-odds.
            factor = math.exp(min(margin / (value * (1 - value)), 100))
            low = value / (value + (1 - value) * factor)
            high = value / (value + (1 - value) * (1 / factor))
        # Rows with hardly a mistake show no spread, so the rule of three bounds the error rate.
        return Estimate(value, min(low, max(1 - 3 / self.rows, 0.0)), high)

    def lift_over(self, other: "Scorecard") -> Estimate | None:
        """How much better this model is than another on the same rows."""
        if self.value is None or other.value is None:
            return None
        lift = self.value - other.value
        pairs = zip(self.without, other.without, strict=False)
        if not (without := [ours - theirs for ours, theirs in pairs]):
            return Estimate(lift, None, None)
        margin = self._margin(without)
        return Estimate(lift, lift - margin, lift + margin)

    def _margin(self, without: Sequence[float]) -> float:
        others = len(without) - 1
        freedom = self.freedom or others
        folds = len(self.folds)
        # Each fold's rows trained the other folds' models. This is Nadeau and Bengio's allowance.
        overlap = 1 + folds / (folds - 1) if folds > 1 else 1
        # The 97.5% point of Student's t, by Fisher's series.
        student = 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3
        return student * math.sqrt(overlap * others * np.var(without))


def main_metric(classes: int) -> MetricName:
    """Return the metric by which a model with this many classes is judged. Regression has 0."""
    return "r2" if not classes else "auc" if classes == 2 else "accuracy"


def metric_of(results: Results) -> MetricName:
    """Return the metric by which the model with these results is judged."""
    if isinstance(results, ClassResults):
        return main_metric(results.table.counts.shape[1])
    return "d2" if isinstance(results.subsamples[0], DevianceSums) else "r2"


def _scorer(folds: Sequence[Results]) -> tuple[Callable[[Flags], float | None], int]:
    """Return a function from (subsamples,) flags to the main metric on the flagged subsamples.

    The second result is the number for `Scorecard.rows`.
    """
    classified = [fold for fold in folds if isinstance(fold, ClassResults)]
    if not classified:
        return _number_scorer([fold for fold in folds if isinstance(fold, Errors)])
    classes = np.concatenate([fold.rows.classes for fold in classified])
    if classified[0].table.counts.shape[1] != 2:
        subsamples = np.concatenate([fold.rows.subsamples for fold in classified])
        mass = np.concatenate([fold.rows.mass for fold in classified])
        is_right = classes == np.concatenate(
            [fold.table.verdicts[fold.groups] for fold in classified]
        )

        def accuracy(kept: Flags) -> float | None:
            counted = kept[subsamples]
            total = mass[counted].sum()
            return float(mass[counted & is_right].sum() / total) if total else None

        return accuracy, len(classes)
    cells = [2 * _ranks_by_probability(fold) + fold.rows.classes for fold in classified]

    def auc(kept: Flags) -> float | None:
        ranked = []
        for fold, cell in zip(classified, cells, strict=True):
            counted = fold.rows.mass * kept[fold.rows.subsamples]
            ranks = cell.max(initial=0) // 2 + 1
            ranked.append(np.bincount(cell, counted, 2 * ranks).astype(float).reshape(-1, 2))
        return auc_within(ranked)

    return auc, int(np.bincount(classes, minlength=2).min())


def _weights_by_kind(folds: Sequence[Results]) -> list[tuple[Ints, Floats]]:
    """List the rows' subsamples beside their weights, or nothing if rows have no weights.

    AUC rests on each of its two classes, so those are listed apart. A regression has an entry for
    each fold's subsample in place of each row.
    """
    listed = [fold.rows for fold in folds if isinstance(fold, ClassResults)]
    if not listed:
        parts = [part for fold in folds if isinstance(fold, Errors) for part in fold.subsamples]
        if isinstance(parts[0], ErrorSums) and parts[0].weight is None:
            return []
        return [
            (np.arange(len(parts)) % SUBSAMPLES, np.array([part.mass for part in parts], float))
        ]
    if listed[0].weights is None:
        return []
    subsamples = np.concatenate([rows.subsamples for rows in listed])
    weights = np.concatenate([rows.mass for rows in listed])
    if not any(
        isinstance(fold, ClassResults) and fold.table.counts.shape[1] == 2 for fold in folds
    ):
        return [(subsamples, weights)]
    classes = np.concatenate([rows.classes for rows in listed])
    return [(subsamples[classes == number], weights[classes == number]) for number in range(2)]


def _effective_count(weights: Ints | Floats) -> float:
    """Return Kish's number of equal weights whose mean would be as precise as that of these."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _ranks_by_probability(fold: ClassResults) -> Ints:
    """Return the (rows,) rank of each row by its probability of the second of two classes."""
    assert fold.table.probabilities is not None
    return ranks_of(fold.table.probabilities[fold.groups, 1])


def _number_scorer(folds: Sequence[Errors]) -> tuple[Callable[[Flags], float | None], int]:
    def explained(kept: Flags) -> float | None:
        parts = [part for fold in folds for part in compress(fold.subsamples, kept) if part.rows]
        if not parts:
            return None
        metrics = number_metrics(parts)
        return metrics.d2 if isinstance(metrics, CountMetrics) else metrics.r2

    return explained, sum(map(rows_in, folds))

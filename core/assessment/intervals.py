"""95% intervals, by a jackknife that leaves out one subsample of the held-out rows at a time.

Two models that were scored on the same subsamples are so compared in pairs, though nobody sets
their predictions side by side. An interval covers the chance in which rows were held out. It does
not cover how the models would change with other training rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal, cast

import numpy as np

from vertree.core.assessment.held_out import ClassResults, Results, rows_in
from vertree.core.assessment.tallies import SUBSAMPLES, Errors
from vertree.core.system.arrays import Flags, Floats
from vertree.core.tree.metrics import auc_of, cross_table, error_metrics, ranks_of

MetricName = Literal["auc", "accuracy", "r2"]

FEWEST_ROWS = 10
"""An interval needs this many rows, and for AUC this many in each class."""

_STUDENT = 2.093
"""The 97.5% point of t, with one degree of freedom less than there are `SUBSAMPLES`."""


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
    """With each subsample left out in turn. Empty if the rows are too few."""
    rows: int
    """For AUC, those of the rarer class."""

    @classmethod
    def of(cls, folds: Sequence[Results]) -> "Scorecard":
        """Of all these folds' rows together, and of each fold's."""
        (score, rows), everyone = _scorer(folds), np.ones(SUBSAMPLES, bool)
        without = [score(np.arange(SUBSAMPLES) != left_out) for left_out in range(SUBSAMPLES)]
        defined = tuple(own for own in without if own is not None)
        is_enough = rows >= FEWEST_ROWS and len(defined) == SUBSAMPLES
        by_fold = tuple(_scorer([own])[0](everyone) for own in folds)
        return cls(score(everyone), by_fold, defined if is_enough else (), rows)

    def estimate(self, metric: MetricName) -> Estimate | None:
        """Within the metric's range."""
        if self.value is None:
            return None
        found = _jackknife(self.value, self.without)
        if found.low is None or found.high is None:
            return found
        if metric == "r2":
            return Estimate(self.value, found.low, min(found.high, 1.0))
        # Rows without one mistake show no spread, so the rule of three bounds their share.
        low = found.low if self.value < 1 else 1 - 3 / self.rows
        return Estimate(self.value, max(low, 0.0), min(found.high, 1.0))

    def lift_over(self, other: "Scorecard") -> Estimate | None:
        """How much better this model is than another on the same rows."""
        if self.value is None or other.value is None:
            return None
        pairs = zip(self.without, other.without, strict=False)
        return _jackknife(self.value - other.value, [own - theirs for own, theirs in pairs])


def main_metric(classes: int) -> MetricName:
    """The one that a verdict goes by."""
    return "r2" if not classes else "auc" if classes == 2 else "accuracy"


def _jackknife(value: float, without: Sequence[float]) -> Estimate:
    if not without:
        return Estimate(value, None, None)
    margin = _STUDENT * math.sqrt((len(without) - 1) * np.var(without))
    return Estimate(value, value - margin, value + margin)


def _scorer(folds: Sequence[Results]) -> tuple[Callable[[Flags], float | None], int]:
    """The main metric as a function of which subsamples count, and `Scorecard.rows`."""
    classified = [own for own in folds if isinstance(own, ClassResults)]
    if not classified:
        return _r2_scorer([own for own in folds if isinstance(own, Errors)])
    classes = np.concatenate([own.rows.classes for own in classified])
    subsamples = np.concatenate([own.rows.subsamples for own in classified])
    if classified[0].table.counts.shape[1] != 2:
        is_right = classes == np.concatenate([own.table.verdicts[own.groups] for own in classified])

        def accuracy(kept: Flags) -> float | None:
            counted = is_right[kept[subsamples]]
            return float(counted.mean()) if len(counted) else None

        return accuracy, len(classes)
    chances = [cast(Floats, own.table.probabilities)[own.groups, 1] for own in classified]
    ranks = ranks_of(np.concatenate(chances))

    def auc(kept: Flags) -> float | None:
        counted = kept[subsamples]
        return auc_of(cross_table(ranks[counted], classes[counted], ranks.max(initial=0) + 1, 2))

    return auc, int(np.bincount(classes, minlength=2).min())


def _r2_scorer(folds: Sequence[Errors]) -> tuple[Callable[[Flags], float | None], int]:
    def r2(kept: Flags) -> float | None:
        parts = [part for own in folds for part in compress(own.subsamples, kept) if part.rows]
        return error_metrics(parts).r2 if parts else None

    return r2, sum(map(rows_in, folds))

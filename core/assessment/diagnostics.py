"""What a job measures about its model, to three digits, as the coordinator stores it.

core/model/conclusions.py decides how much of it the label owner is told.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

import numpy as np

from vertree.core.assessment.bands import Band, Decile, bands_of, deciles_of
from vertree.core.assessment.held_out import HeldOut, Results, class_strata, metrics_of, rows_in
from vertree.core.assessment.intervals import Estimate, MetricName, Scorecard, metric_of
from vertree.core.assessment.savings import Savings
from vertree.core.assessment.stability import ScoreProfile
from vertree.core.assessment.tallies import Errors, TrainingTally
from vertree.core.system.arrays import Floats
from vertree.core.tree.metrics import (
    ClassTable,
    Metrics,
    class_metrics,
    measure,
    rounded,
    three_digits,
)
from vertree.core.tree.objectives import Target
from vertree.core.tree.tree import Node, sums_of

MOST_TELLING = ("test", "cv")
"""The sets of held-out rows, in order of preference."""


@dataclass(frozen=True)
class FoldScores:
    """The main metric in one fold of a cross-validation."""

    joint: float | None
    alone: float | None


@dataclass(frozen=True)
class Assessment:
    """What one set of held-out rows shows.

    `joint` is the job's model. `alone` is the model of the label owner's columns, if it has
    partners, and `lift` is the difference between the two.
    """

    metric: MetricName
    joint: Estimate | None
    alone: Estimate | None
    lift: Estimate | None
    folds: tuple[FoldScores, ...]
    bands: tuple[Band, ...]
    curve: tuple[float, ...]
    """The loss saved for each row, from no round or level up to all of them."""
    deciles: tuple[Decile, ...] = ()
    alone_bands: tuple[Band, ...] = ()
    """With two classes, the bands of the label owner's own model."""

    @classmethod
    def of(
        cls,
        folds: Sequence[HeldOut],
        alone: Scorecard | None,
        classes: int,
        alone_bands: tuple[Band, ...] = (),
    ) -> "Assessment":
        """Assess the joint model on its folds or its one test set, against the model `alone`."""
        joint = Scorecard.of([fold.results for fold in folds])
        metric = metric_of(folds[0].results)
        by_fold = zip_longest(joint.folds, alone.folds if alone else ())
        strata = [fold.strata for fold in folds if fold.strata]
        rows = sum(rows_in(fold.results) for fold in folds)
        return cls(
            metric,
            short_estimate(joint.estimate(metric)),
            short_estimate(alone.estimate(metric) if alone else None),
            short_estimate(joint.lift_over(alone) if alone else None),
            tuple(FoldScores(*map(_digits, pair)) for pair in by_fold if len(folds) > 1),
            short_bands(bands_of(strata), classes),
            learning_curve([fold.savings.by_step for fold in folds], rows),
            _short_deciles(deciles_of(strata), classes),
            alone_bands,
        )


@dataclass(frozen=True)
class Diagnostics:
    """What a job measured besides its metrics. They are empty in a model stored in format 1."""

    assessments: dict[str, Assessment] = field(default_factory=dict)
    """Under `test` and `cv`, as far as the job held rows out."""
    importance: tuple[float, ...] = ()
    """Each column's savings on the most telling set, or 0 if it saved nothing."""
    training_curve: tuple[float, ...] = ()
    """The curve on the training rows, if the job held rows out to set beside it."""
    profile: ScoreProfile | None = None
    alone: dict[str, Metrics] = field(default_factory=dict)
    """What the label owner's own model reaches on the same held-out rows, by set."""

    @property
    def most_telling(self) -> str | None:
        """The set on which importance was measured, if any rows were held out."""
        return next((name for name in MOST_TELLING if name in self.assessments), None)


@dataclass(frozen=True)
class Alone:
    """The label owner's own model on the job's held-out rows, by set."""

    metrics: dict[str, Metrics]
    """The metrics, to three digits."""
    scorecards: dict[str, Scorecard]
    """The scorecards, from which the coordinator works out the lift."""
    bands: dict[str, tuple[Band, ...]]
    """The bands for its ROC curve, which are empty unless there are two classes."""

    @classmethod
    def of(cls, by_set: Mapping[str, Sequence[Results]]) -> "Alone":
        """Measure the model, given its results on the folds of each named set of held-out rows."""
        names = [name for name in MOST_TELLING if name in by_set]
        return cls(
            {name: rounded(metrics_of(by_set[name])) for name in names},
            {name: Scorecard.of(by_set[name]) for name in names},
            {name: _two_class_bands(by_set[name]) for name in names},
        )

    def or_better(self, other: "Alone") -> "Alone":
        """Take on each set whichever of two models scores higher, and this one on a tie."""

        def better(name: str) -> Alone:
            lift = other.scorecards[name].lift_over(self.scorecards[name])
            return other if lift and round(lift.value, 12) > 0 else self

        return Alone(
            {name: better(name).metrics[name] for name in self.metrics},
            {name: better(name).scorecards[name] for name in self.metrics},
            {name: better(name).bands[name] for name in self.metrics},
        )


def conclude(
    single_tree: Node | None,
    target: Target,
    on_training: TrainingTally,
    saved_in_training: Savings,
    held_out: Mapping[str, Sequence[HeldOut]],
    alone: Alone,
) -> tuple[dict[str, Metrics], Diagnostics]:
    """The metrics and diagnostics of the model that a job keeps, from each set's folds."""
    metrics, profile = _of_training(single_tree, target, on_training)
    held_out = {name: held_out[name] for name in MOST_TELLING if name in held_out}
    by_set = {
        name: metrics_of([fold.results for fold in folds]) for name, folds in held_out.items()
    }
    assessments = {
        name: Assessment.of(
            folds, alone.scorecards.get(name), target.classes, alone.bands.get(name, ())
        )
        for name, folds in held_out.items()
    }
    diagnostics = Diagnostics(assessments, profile=profile, alone=alone.metrics)
    if name := diagnostics.most_telling:
        saved = np.sum([fold.savings.by_column for fold in held_out[name]], axis=0)
        diagnostics = replace(
            diagnostics,
            importance=importance_of(saved, by_set[name].rows),
            training_curve=learning_curve([saved_in_training.by_step], metrics.rows),
        )
    return {"train": metrics} | by_set, diagnostics


def importance_of(saved: Floats, rows: int) -> tuple[float, ...]:
    """Turn the (columns,) loss saved on this many rows into the loss per row, and at least 0."""
    return tuple(map(three_digits, (saved / rows).round(12).clip(0).tolist()))


def learning_curve(folds: Sequence[Floats], rows: int) -> tuple[float, ...]:
    """Return the cumulative loss saved for each row, starting from 0 before the first step.

    `folds` holds each fold's (steps,) savings, and `rows` is the number of rows in all folds.
    """
    by_step = [sum(step) for step in zip_longest(*folds, fillvalue=0.0)]
    return tuple(map(three_digits, (np.cumsum([0.0, *by_step]) / max(rows, 1)).round(12).tolist()))


def _of_training(
    single_tree: Node | None, target: Target, tally: TrainingTally
) -> tuple[Metrics, ScoreProfile]:
    if not isinstance(tally, Errors):
        if single_tree:
            if target.row_weight is not None:
                tally = replace(tally, weights=sums_of(single_tree.leaves())[: target.classes].T)
            table = ClassTable.of_leaves(tally, single_tree, target)
            return measure([table]), ScoreProfile.of_table(table, is_boosted=False)
        table = ClassTable.of_steps(tally)
        # KS is a maximum, which steps this coarse would understate.
        metrics = replace(class_metrics([table]), ks=None)
        return metrics, ScoreProfile.of_table(table, is_boosted=True)
    if single_tree:
        objective = target.objective()
        sums = sums_of(single_tree.leaves())
        weights = objective.weight(sums) if objective.is_weighted else None
        profile = ScoreProfile.of_leaves(
            objective.rows(sums), weights, objective.values(sums)[:, 0]
        )
    else:
        assert tally.strata is not None and tally.strata.tops is not None
        profile = ScoreProfile.of_groups(tally.strata.rows, tally.strata.weights, tally.strata.tops)
    return metrics_of([tally]), profile


def _two_class_bands(folds: Sequence[Results]) -> tuple[Band, ...]:
    return short_bands(bands_of([*filter(None, map(class_strata, folds))]), classes=2)


def _short_deciles(deciles: Sequence[Decile], classes: int) -> tuple[Decile, ...]:
    bands = short_bands([decile.band for decile in deciles], classes)
    return tuple(map(Decile, (decile.rows for decile in deciles), bands))


def _digits(value: float | None) -> float | None:
    return None if value is None else three_digits(round(value, 12))


def short_estimate(estimate: Estimate | None) -> Estimate | None:
    """Round an estimate and its interval to three digits."""
    if estimate is None:
        return None
    return Estimate(
        three_digits(round(estimate.value, 12)), _digits(estimate.low), _digits(estimate.high)
    )


def short_bands(bands: Sequence[Band], classes: int) -> tuple[Band, ...]:
    """Round the bands' figures to three digits.

    A probability above 0.9 keeps three digits of its distance from 1, since either class may be the
    rare one. A number keeps three digits of the bands' range, which an outlier does not stretch.
    """
    width = float(np.ptp([band.predicted for band in bands])) if bands else 0.0

    def short(value: float) -> float:
        value = round(value, 12)
        if not classes and width > 1e-9:
            return round(value, 2 - math.floor(math.log10(width)))
        return three_digits(value) if value < 0.9 else round(1 - three_digits(1 - value), 15)

    return tuple(
        Band(three_digits(band.share), short(band.predicted), short(band.actual)) for band in bands
    )

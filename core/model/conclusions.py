"""All that the label owner is told about a model's quality, and how coarse that is.

The label owner chooses its labels and columns. It can so make each figure a known equation in
which of its rows matched, or in a partner's values, and aim all of them at a few people by padding
its file. So until every partner approves, a sealed model gives a fixed few figures: the verdict.
The details that follow are limited in number too, which grows with the rows.

A score has fixed decimals and a bounded range, since significant digits would magnify one near 0.
A loss, or a figure in the label's units, has as many significant digits.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vertree.core.assessment.bands import Band
from vertree.core.assessment.diagnostics import Assessment, Diagnostics, FoldScores
from vertree.core.assessment.intervals import Estimate, MetricName
from vertree.core.assessment.segments import Measurement, Segment
from vertree.core.model.parts import Conclusions, CoordinatorPart, Detail
from vertree.core.tree.metrics import (
    ClassMetrics,
    CountMetrics,
    Metrics,
    WeightedClassMetrics,
    gini_of,
    significant,
)

ROWS_PER_FIGURE = 200
"""Beyond the verdict, the label owner is told one figure for this many of the job's rows."""
HELD_OUT_ROWS_PER_FIGURE = 50
"""Nor is it told more than one for this many held-out rows, if the job has any."""
ROWS_FOR_THREE_DIGITS = 1000

_CURVE_POINTS = 5
_FEWEST_BANDS = 5
_FIGURES_IN_A_BAND = 3
_OVERLAP_DECIMALS = 2
_SEGMENT_DECIMALS = 2
_WIDE_LIMIT = 2.0
"""A lift or a relative error is told as at most this far from 0, and any other score as 1."""


class _Allowance:
    """Counts the figures that may still be told, and notes the details that did not fit."""

    def __init__(self, figures: int) -> None:
        self.figures = figures
        self.withheld: list[Detail] = []

    def covers(self, detail: Detail, figures: int) -> bool:
        """Spend this many figures on `detail` if they are left, and return whether they were."""
        if figures > self.figures:
            self.withheld.append(detail)
            return False
        self.figures -= figures
        return True


def verdict_of(part: CoordinatorPart) -> Conclusions:
    """Return what the label owner is told of a sealed model that is not yet approved.

    Each set of held-out rows gives three independent figures, whatever its size: the two models'
    scores, and the width of the lift's interval. Numbers of rows come in tens.
    """
    told = _within(_Allowance(0), part, with_profile=False)
    assessments = {
        name: replace(assessed, joint=_bare(assessed.joint), alone=_bare(assessed.alone))
        for name, assessed in told.diagnostics.assessments.items()
    }
    # A set's own main metric was rounded on another path, and would show a little more.
    scores = told.scores | {
        name: _with_score(told.scores[name], assessed.metric, assessed.joint)
        for name, assessed in assessments.items()
    }
    alone = {
        name: _with_score(metrics, assessments[name].metric, assessments[name].alone)
        for name, metrics in told.diagnostics.alone.items()
    }
    diagnostics = replace(told.diagnostics, assessments=assessments, alone=alone)
    return told.model_copy(
        update={"scores": scores, "diagnostics": diagnostics, "awaits_approval": True}
    )


def conclusions_of(part: CoordinatorPart, with_profile: bool) -> Conclusions:
    """Return what the label owner is told of a model that is approved, or is not sealed.

    It always gets the verdict. The details follow in order of their use to a reader, each if the
    allowance still covers it. The profile of the training rows' scores is outside the allowance,
    so `with_profile` is only for a label owner that holds the leaves and knows who matched.
    """
    rows, fewest_held_out = _rows_of(part)
    figures = (rows["train"] + rows.get("test", 0)) // ROWS_PER_FIGURE
    if fewest_held_out is not None:
        figures = min(figures, fewest_held_out // HELD_OUT_ROWS_PER_FIGURE)
    return _within(_Allowance(figures), part, with_profile)


def _rows_of(part: CoordinatorPart) -> tuple[dict[str, int], int | None]:
    """Return each set's rows in tens, and the fewest in any held-out set."""
    rows = {name: round(metrics.rows, -1) for name, metrics in part.scores.items()}
    return rows, min((rows[name] for name in part.diagnostics.assessments), default=None)


def _within(allowance: _Allowance, part: CoordinatorPart, with_profile: bool) -> Conclusions:
    """Return the verdict, and those details that the allowance covers."""
    measured = part.diagnostics
    classes = part.target.classes
    sets = len(measured.assessments)
    rows, fewest_held_out = _rows_of(part)
    digits = digits_for(rows["train"] if fewest_held_out is None else fewest_held_out)

    by_owner = np.split(np.array(measured.importance), np.cumsum(part.column_counts)[:-1])
    own_columns = by_owner[part.label_owner].tolist()
    folds = sum(len(assessment.folds) for assessment in measured.assessments.values())
    class_figures = _class_figures(classes, isinstance(part.scores["train"], WeightedClassMetrics))
    tells_metrics = allowance.covers("metrics", sets * _metric_figures(classes))
    tells_owners = allowance.covers("owners", len(part.owners) if sets else 0)
    tells_alone = allowance.covers("alone", len(measured.alone) * _metric_figures(classes))
    tells_classes = allowance.covers("classes", sets * class_figures)
    tells_curve = allowance.covers("curve", sets * _CURVE_POINTS)
    tells_folds = allowance.covers("folds", 2 * folds)
    tells_columns = allowance.covers("columns", len(own_columns))
    loss_figures = _loss_figures(classes)
    tells_losses = allowance.covers("losses", (sets + len(measured.alone)) * loss_figures)
    tells_overlaps = allowance.covers("overlaps", len(part.overlaps))
    assessed = measured.assessments.items()
    bands = _bands_within(allowance, "bands", {name: found.bands for name, found in assessed})
    training_figures = _metric_figures(classes) + class_figures + loss_figures
    tells_training = allowance.covers("training", training_figures + (_CURVE_POINTS if sets else 0))
    alone_bands = _bands_within(
        allowance, "alone_bands", {name: found.alone_bands for name, found in assessed}
    )

    scores = {
        name: _coarse(part.scores[name], digits, tells_metrics, tells_classes, tells_losses)
        for name in measured.assessments
    }
    on_training = _coarse(
        part.scores["train"], digits, tells_training, tells_training, tells_training
    )
    assessments = {
        name: Assessment(
            assessment.metric,
            _coarse_estimate(assessment.joint, digits),
            _coarse_estimate(assessment.alone, digits),
            coarse_lift(assessment.lift, digits),
            tuple(_coarse_fold(fold, digits) for fold in assessment.folds if tells_folds),
            tuple(_coarse_band(band, digits, classes) for band in bands[name]),
            _thinned(assessment.curve, digits) if tells_curve else (),
            alone_bands=tuple(_coarse_band(band, digits, classes) for band in alone_bands[name]),
        )
        for name, assessment in measured.assessments.items()
    }
    diagnostics = Diagnostics(
        assessments,
        tuple(significant(saved, digits) for saved in own_columns if tells_columns),
        _thinned(measured.training_curve, digits) if tells_training else (),
        measured.profile if with_profile else None,
        {
            name: _coarse(
                metrics, digits, tells_alone, with_classes=False, with_losses=tells_losses
            )
            for name, metrics in measured.alone.items()
        },
    )
    return Conclusions(
        protocol=part.protocol,
        learner=part.settings.tree.learner,
        scores={"train": on_training if tells_training else _rows_only(on_training)} | scores,
        diagnostics=diagnostics,
        importance={
            owner: significant(saved.sum(), digits)
            for owner, saved in zip(part.owners, by_owner, strict=True)
            if tells_owners
        },
        overlaps={
            partner: _fixed(rate, _OVERLAP_DECIMALS)
            for partner, rate in part.overlaps.items()
            if tells_overlaps
        },
        digits=digits,
        withheld=tuple(allowance.withheld),
    )


def coarse_metrics(metrics: Metrics) -> Metrics:
    """Return what the label owner is told of an evaluation: its main metric, PSI and rows."""
    digits = digits_for(round(metrics.rows, -1))
    return _coarse(metrics, digits, with_metrics=False, with_classes=False, with_losses=False)


def coarse_measurement(measured: Measurement) -> Measurement:
    """Return `coarse_metrics`, and each large enough segment's score and rows.

    Each segment is charged as one more evaluation. At two decimals, a score and the ends of its
    interval can take about as many values as an evaluation's score and PSI can at three.
    """
    segments = tuple(
        Segment(
            rows=None if segment.rows is None else round(segment.rows, -1),
            score=_coarse_estimate(segment.score, _SEGMENT_DECIMALS),
        )
        for segment in measured.segments
    )
    return Measurement(coarse_metrics(measured.metrics), segments=segments)


def digits_for(rows: int) -> int:
    """Return how many decimals the label owner is told of a score on this many rows."""
    return 3 if rows >= ROWS_FOR_THREE_DIGITS else 2


def _classes_in(metrics: Metrics) -> int:
    """Return the number of classes that these metrics show, which is 0 in regression."""
    if not isinstance(metrics, ClassMetrics):
        return 0
    highest = max((number for cell in metrics.confusion for number in cell[:2]), default=0)
    return max(len(metrics.class_aucs), highest + 1)


def _metric_figures(classes: int) -> int:
    """Count the independent figures among one set's metrics, without those by class."""
    return 6 if classes else 3


def _loss_figures(classes: int) -> int:
    """Count one set's Brier score and log loss. Its Gini is worked out from the rounded AUC."""
    return 2 if classes else 0


def _class_figures(classes: int, is_weighted: bool) -> int:
    """Count the cells of a confusion matrix and, with more than two classes, their AUCs.

    With row weights there are two matrices, one of rows and one of weight.
    """
    matrices = 2 if is_weighted else 1
    return matrices * classes * classes + (classes if classes > 2 else 0)


def _coarse(
    metrics: Metrics, digits: int, with_metrics: bool, with_classes: bool, with_losses: bool
) -> Metrics:
    """Round one set's metrics, of which the main one and any PSI are always kept.

    `with_metrics` keeps the other metrics too, `with_classes` the figures by class, and
    `with_losses` Gini, the Brier score and the log loss.
    """
    rows = round(metrics.rows, -1)
    psi = _score(metrics.psi, digits)
    if isinstance(metrics, CountMetrics):
        deviance = metrics.deviance and significant(metrics.deviance, digits)
        d2 = _score(metrics.d2, digits)
        return replace(
            metrics, rows=rows, d2=d2, deviance=deviance if with_metrics else None, psi=psi
        )
    if not isinstance(metrics, ClassMetrics):
        mae, rmse = (
            significant(error, digits) if with_metrics and error is not None else None
            for error in (metrics.mae, metrics.rmse)
        )
        r2 = _score(metrics.r2, digits)
        return replace(metrics, rows=rows, r2=r2, mae=mae, rmse=rmse, psi=psi)

    def detail(value: float | None, limit: float = 1.0) -> float | None:
        return _score(value, digits, limit) if with_metrics else None

    has_auc = _classes_in(metrics) == 2
    cells = ((actual, guess, round(count, -1)) for actual, guess, count in metrics.confusion)
    told = ClassMetrics(
        rows=rows,
        correct=None,
        accuracy=detail(metrics.accuracy) if has_auc else _score(metrics.accuracy, digits),
        kappa=detail(metrics.kappa),
        mae=detail(metrics.mae),
        rmse=detail(metrics.rmse),
        rae=detail(metrics.rae, _WIDE_LIMIT),
        rrse=detail(metrics.rrse, _WIDE_LIMIT),
        auc=_score(metrics.auc, digits),
        confusion=tuple(cell for cell in cells if with_classes and cell[2]),
        ks=detail(metrics.ks),
        class_aucs=tuple(_score(auc, digits) for auc in metrics.class_aucs if with_classes),
        psi=psi,
        gini=gini_of(_score(metrics.auc, digits)) if with_losses else None,
        brier=_score(metrics.brier, digits, _WIDE_LIMIT) if with_losses else None,
        log_loss=_coarse_log_loss(metrics.log_loss, digits) if with_losses else None,
    )
    if not (with_classes and isinstance(metrics, WeightedClassMetrics)):
        return told
    # The tens are taken of the rounded number of rows, or their sum would hint at the exact one.
    scale = rows / metrics.rows
    weighted = (
        (actual, guess, round(weight * scale, -1))
        for actual, guess, weight in metrics.weighted_confusion
    )
    return WeightedClassMetrics(
        **vars(told), weighted_confusion=tuple(cell for cell in weighted if cell[2])
    )


def _coarse_log_loss(loss: float | None, digits: int) -> float | None:
    """Round a log loss as a score, but keep a large one's size, which many classes can give."""
    if loss is not None and loss > _WIDE_LIMIT:
        return significant(loss, digits)
    return _score(loss, digits, _WIDE_LIMIT)


def _rows_only(metrics: Metrics) -> Metrics:
    """Take the main metric out of metrics that hold no other."""
    if isinstance(metrics, ClassMetrics):
        return replace(metrics, accuracy=None, auc=None)
    if isinstance(metrics, CountMetrics):
        return replace(metrics, d2=None)
    return replace(metrics, r2=None)


def _with_score(metrics: Metrics, metric: MetricName, estimate: Estimate | None) -> Metrics:
    """Return the metrics with the estimate's value as their main one."""
    changes: dict[str, Any] = {metric: estimate.value if estimate else None}
    return replace(metrics, **changes)


def _fixed(value: float, decimals: int, limit: float = 1.0) -> float:
    """Round to these decimals, and to at most `limit` from 0."""
    # Adding 0 turns -0.0 into 0.0, whose sign would otherwise be one more fact.
    return round(min(max(value, -limit), limit), decimals) + 0.0


def _score(value: float | None, decimals: int, limit: float = 1.0) -> float | None:
    return None if value is None else _fixed(value, decimals, limit)


def _bare(estimate: Estimate | None) -> Estimate | None:
    """Return an estimate without its interval."""
    return None if estimate is None else Estimate(estimate.value, None, None)


def coarse_score(estimate: Estimate | None, decimals: int) -> Estimate | None:
    """Round a score, and leave out its interval."""
    return _bare(_coarse_estimate(estimate, decimals))


def _coarse_estimate(estimate: Estimate | None, decimals: int) -> Estimate | None:
    if estimate is None:
        return None
    value = _fixed(estimate.value, decimals)
    return Estimate(value, _score(estimate.low, decimals), _score(estimate.high, decimals))


def coarse_lift(lift: Estimate | None, decimals: int) -> Estimate | None:
    """Round a lift. An interval that excludes 0 still does, so the finding stays the same."""
    if lift is None:
        return None
    if lift.low is None or lift.high is None:
        return Estimate(_fixed(lift.value, decimals, _WIDE_LIMIT), None, None)
    step = 10.0**-decimals
    figures = [lift.value, lift.low, lift.high]
    if lift.low > 0:
        figures = [max(figure, step) for figure in figures]
    elif lift.high < 0:
        figures = [min(figure, -step) for figure in figures]
    return Estimate(*(_fixed(figure, decimals, _WIDE_LIMIT) for figure in figures))


def _coarse_fold(fold: FoldScores, decimals: int) -> FoldScores:
    return FoldScores(_score(fold.joint, decimals), _score(fold.alone, decimals))


def _coarse_band(band: Band, digits: int, classes: int) -> Band:
    """Round a band, whose means are probabilities or, without `classes`, scaled targets."""
    short = _fixed if classes else significant
    return Band(
        _fixed(band.share, digits), short(band.predicted, digits), short(band.actual, digits)
    )


def _thinned(curve: Sequence[float], digits: int) -> tuple[float, ...]:
    """Return a learning curve that is straight between its start and five of its points."""
    if not curve:
        return ()
    last = len(curve) - 1
    knots = sorted({0, *(-(-last // 2**halvings) for halvings in range(_CURVE_POINTS))})
    # Rounding comes first, since points between exact knots would show their further digits.
    heights = [significant(curve[knot], digits) for knot in knots]
    straight = np.interp(range(last + 1), knots, heights)
    return tuple(significant(saved, digits) for saved in straight.tolist())


def _bands_within(
    allowance: _Allowance, detail: Detail, by_set: dict[str, tuple[Band, ...]]
) -> dict[str, tuple[Band, ...]]:
    """Return each set's bands, merged into as many as the allowance covers, or else none."""
    finest = max(map(len, by_set.values()), default=0)
    if not finest:
        return by_set
    figures_per_band = _FIGURES_IN_A_BAND * len(by_set)
    count = min(finest, max(allowance.figures // figures_per_band, _FEWEST_BANDS))
    if not allowance.covers(detail, count * figures_per_band):
        return dict.fromkeys(by_set, ())
    return {name: _merged(bands, count) for name, bands in by_set.items()}


def _merged(bands: tuple[Band, ...], count: int) -> tuple[Band, ...]:
    """Merge neighbouring bands until there are no more than `count`."""
    if len(bands) <= count:
        return bands
    weighted = [band.share * np.array([1, band.predicted, band.actual]) for band in bands]
    sums = np.add.reduceat(np.array(weighted), np.arange(count) * len(bands) // count)
    return tuple(
        Band(rows, predicted / rows, actual / rows) for rows, predicted, actual in sums.tolist()
    )

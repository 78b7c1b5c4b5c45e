"""All that the label owner is told about a model's quality, and how coarse that is.

The label owner chooses its labels and columns. It can so make each figure a known equation in
which of its rows matched, or in a partner's values. Rounding does not stop that, since k equations
in n rows explain about k/n of their variance even if each is only roughly known. So the number of
figures is limited too, and grows with the rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vertree.core.assessment.bands import Band
from vertree.core.assessment.diagnostics import Assessment, Diagnostics, FoldScores, short_bands
from vertree.core.assessment.intervals import Estimate
from vertree.core.model.parts import Conclusions, CoordinatorPart, Detail
from vertree.core.tree.metrics import ClassMetrics, Metrics, rounded, significant

ROWS_PER_FIGURE = 200
"""Beyond the verdict, the label owner is told one figure for this many of the job's rows."""
HELD_OUT_ROWS_PER_FIGURE = 50
"""Nor is it told more than one for this many held-out rows, if the job has any."""
ROWS_FOR_THREE_DIGITS = 1000

_CURVE_POINTS = 5
_FEWEST_BANDS = 5
_FIGURES_IN_A_BAND = 3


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


def conclusions_of(part: CoordinatorPart, with_profile: bool) -> Conclusions:
    """Return what the label owner is told of a finished model.

    It always gets the verdict. The details follow in order of their use to a reader, each if the
    allowance still covers it. The profile of the training rows' scores is outside the allowance,
    so `with_profile` is only for a label owner that holds the leaves and knows who matched.
    """
    measured = part.diagnostics
    classes = part.target.classes
    sets = len(measured.assessments)
    rows = {name: round(metrics.rows, -1) for name, metrics in part.scores.items()}
    fewest_held_out = min((rows[name] for name in measured.assessments), default=None)
    digits = _digits_for(rows["train"] if fewest_held_out is None else fewest_held_out)
    figures = (rows["train"] + rows.get("test", 0)) // ROWS_PER_FIGURE
    if fewest_held_out is not None:
        figures = min(figures, fewest_held_out // HELD_OUT_ROWS_PER_FIGURE)
    allowance = _Allowance(figures)

    by_owner = np.split(np.array(measured.importance), np.cumsum(part.column_counts)[:-1])
    own_columns = by_owner[part.label_owner].tolist()
    folds = sum(len(assessment.folds) for assessment in measured.assessments.values())
    tells_metrics = allowance.covers("metrics", sets * _metric_figures(classes))
    tells_owners = allowance.covers("owners", len(part.owners) if sets else 0)
    tells_alone = allowance.covers("alone", len(measured.alone) * _metric_figures(classes))
    tells_classes = allowance.covers("classes", sets * _class_figures(classes))
    tells_curve = allowance.covers("curve", sets * _CURVE_POINTS)
    tells_folds = allowance.covers("folds", 2 * folds)
    tells_columns = allowance.covers("columns", len(own_columns))
    bands = _bands_within(allowance, measured, classes)
    training_figures = _metric_figures(classes) + _class_figures(classes)
    tells_training = allowance.covers("training", training_figures + (_CURVE_POINTS if sets else 0))

    scores = {
        name: _coarse(part.scores[name], digits, tells_metrics, tells_classes)
        for name in measured.assessments
    }
    on_training = _coarse(part.scores["train"], digits, tells_training, tells_training)
    assessments = {
        name: Assessment(
            assessment.metric,
            _coarse_estimate(assessment.joint, digits),
            _coarse_estimate(assessment.alone, digits),
            _coarse_estimate(assessment.lift, digits),
            tuple(_coarse_fold(fold, digits) for fold in assessment.folds if tells_folds),
            bands[name],
            _thinned(assessment.curve, digits) if tells_curve else (),
        )
        for name, assessment in measured.assessments.items()
    }
    diagnostics = Diagnostics(
        assessments,
        tuple(significant(saved, digits) for saved in own_columns if tells_columns),
        _thinned(measured.training_curve, digits) if tells_training else (),
        measured.profile if with_profile else None,
        {
            name: _coarse(metrics, digits, tells_alone, with_classes=False)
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
        digits=digits,
        withheld=tuple(allowance.withheld),
    )


def coarse_metrics(metrics: Metrics) -> Metrics:
    """Return what the label owner is told of an evaluation's metrics.

    It always gets the main metric and the PSI, and the rest as far as the rows allow.
    """
    rows = round(metrics.rows, -1)
    classes = _classes_in(metrics)
    allowance = _Allowance(rows // ROWS_PER_FIGURE)
    tells_metrics = allowance.covers("metrics", _metric_figures(classes))
    tells_classes = allowance.covers("classes", _class_figures(classes))
    return _coarse(metrics, _digits_for(rows), tells_metrics, tells_classes)


def _digits_for(rows: int) -> int:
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


def _class_figures(classes: int) -> int:
    """Count the cells of a confusion matrix and, with more than two classes, their AUCs."""
    return classes * classes + (classes if classes > 2 else 0)


def _coarse(metrics: Metrics, digits: int, with_metrics: bool, with_classes: bool) -> Metrics:
    """Round one set's metrics, of which the main one and any PSI are always kept.

    `with_metrics` keeps the other metrics too, and `with_classes` the figures by class.
    """
    told = replace(rounded(metrics, digits), rows=round(metrics.rows, -1))
    if isinstance(told, ClassMetrics):
        cells = ((actual, guess, round(rows, -1)) for actual, guess, rows in told.confusion)
        told = replace(
            told,
            correct=None,
            accuracy=_figure(told.accuracy, digits),
            confusion=tuple(cell for cell in cells if with_classes and cell[2]),
            class_aucs=told.class_aucs if with_classes else (),
        )
        if with_metrics:
            return told
        accuracy = told.accuracy if _classes_in(metrics) != 2 else None
        return replace(
            told, accuracy=accuracy, kappa=None, mae=None, rmse=None, rae=None, rrse=None, ks=None
        )
    return told if with_metrics else replace(told, mae=None, rmse=None)


def _rows_only(metrics: Metrics) -> Metrics:
    """Take the main metric out of metrics that hold no other."""
    if isinstance(metrics, ClassMetrics):
        return replace(metrics, accuracy=None, auc=None)
    return replace(metrics, r2=None)


def _figure(value: float | None, digits: int) -> float | None:
    return None if value is None else significant(value, digits)


def _coarse_estimate(estimate: Estimate | None, digits: int) -> Estimate | None:
    """Round an estimate. No end of its interval changes sign, so the verdict stays the same."""
    if estimate is None:
        return None
    value = significant(estimate.value, digits)
    return Estimate(value, _figure(estimate.low, digits), _figure(estimate.high, digits))


def _coarse_fold(fold: FoldScores, digits: int) -> FoldScores:
    return FoldScores(_figure(fold.joint, digits), _figure(fold.alone, digits))


def _thinned(curve: Sequence[float], digits: int) -> tuple[float, ...]:
    """Return a learning curve that is straight between its start and five of its points."""
    if not curve:
        return ()
    last = len(curve) - 1
    knots = sorted({0, *(-(-last // 2**halvings) for halvings in range(_CURVE_POINTS))})
    # Rounding comes first, since points between exact knots would show their further digits.
    heights = [significant(curve[knot], digits) for knot in knots]
    straight = np.interp(range(last + 1), knots, heights)
    return tuple(significant(saved, 3) for saved in straight.tolist())


def _bands_within(
    allowance: _Allowance, measured: Diagnostics, classes: int
) -> dict[str, tuple[Band, ...]]:
    """Return each set's bands, merged into as many as the allowance covers, or else none."""
    by_set = {name: assessment.bands for name, assessment in measured.assessments.items()}
    finest = max(map(len, by_set.values()), default=0)
    if not finest:
        return by_set
    figures_per_band = _FIGURES_IN_A_BAND * len(by_set)
    count = min(finest, max(allowance.figures // figures_per_band, _FEWEST_BANDS))
    if not allowance.covers("bands", count * figures_per_band):
        return dict.fromkeys(by_set, ())
    return {name: _merged(bands, count, classes) for name, bands in by_set.items()}


def _merged(bands: tuple[Band, ...], count: int, classes: int) -> tuple[Band, ...]:
    """Merge neighbouring bands until there are no more than `count`."""
    if len(bands) <= count:
        return bands
    weighted = [band.share * np.array([1, band.predicted, band.actual]) for band in bands]
    sums = np.add.reduceat(np.array(weighted), np.arange(count) * len(bands) // count)
    merged = [
        Band(rows, predicted / rows, actual / rows) for rows, predicted, actual in sums.tolist()
    ]
    return short_bands(merged, classes)

"""The metrics of a saved model on a later file.

They come from the same tallies as those of a training's held-out rows, under every protocol.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vertree.core.assessment.counts import deviances_of
from vertree.core.assessment.stability import MOST_BANDS, ScoreProfile, measure_later
from vertree.core.assessment.tallies import (
    LARGEST_TARGET,
    ClassRows,
    Errors,
    boosted_said,
    coarse_scores,
    errors_of,
    ranked_outputs,
)
from vertree.core.assessment.weights import RowWeights
from vertree.core.errors import InputError, quoted
from vertree.core.model.exposures import later_amounts
from vertree.core.model.parts import CoordinatorPart, LabelPart
from vertree.core.model.predictions import (
    Question,
    by_threshold,
    known_classes,
    verdicts_of,
)
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.core.tree.losses import Loss
from vertree.core.tree.metrics import Cells, ClassTable, Metrics, RegressionMetrics, number_metrics


def truth_of(label: LabelPart, table: Table, rows: Ints) -> Ints:
    """Return these rows' classes, or their targets on the label's `integer_scale`.

    For counts, return their (rows, 2) amounts.
    """
    if label.is_count:
        return later_amounts(label, table, rows)
    assert table.label is not None
    column = table.label.take(rows)
    if label.classes:
        return known_classes(label, column, table.origin)
    origin, unit = label.integer_scale
    with np.errstate(over="ignore"):
        integers = np.rint(((column.values - label.low) / label.span - origin) / unit)
    if (is_far := ~(np.abs(integers) <= LARGEST_TARGET)).any():
        raise InputError(
            f"{table.origin}: the {quoted(label.name)} of ID {quoted(table.ids[rows][is_far][0])} "
            "is too far outside the range of training to be measured; correct it, or leave it blank"
        )
    return np.asarray(integers, np.int64)


def tree_metrics(whole: CoordinatorPart, cells: Cells, verdicts: Sequence[int] | Ints) -> Metrics:
    """Measure a single tree by its rows by leaf and class, and any `verdicts` of a threshold."""
    table = ClassTable.of_leaves(cells, whole.trees[0].root(), whole.target)
    if len(verdicts):
        table = replace(table, verdicts=np.array(verdicts))
    return measure_later(table, whole.diagnostics.profile)


def boosted_tally(
    question: Question,
    label: LabelPart,
    positive: str | None,
    scores: Ints,
    classes: Ints,
    weights: Ints | None,
) -> ClassRows:
    """List rows by their true `classes` and their exact (outputs, rows) scores, made coarse.

    `weights` holds any (rows,) coarse weights.
    """
    assert label.classes is not None and label.boosting is not None
    count = len(label.classes)
    bits = label.boosting.hidden_bits
    # Under mpc, a threshold among many classes can be applied only to the coarse scores.
    is_coarse = question.threshold is not None and count != 2
    verdicts = verdicts_of(
        question, label, positive, coarse_scores(scores >> bits, bits) if is_coarse else scores
    )
    said = boosted_said(verdicts, scores, count, bits)
    return ClassRows.of(said, classes, np.zeros_like(classes), weights)


def with_threshold(rows: ClassRows, loss: Loss, question: Question, positive: int) -> ClassRows:
    """Give rows that have all their scores the verdicts of the question's threshold."""
    assert question.threshold is not None
    scores = rows.said[1:]
    verdicts = by_threshold(loss.link(scores), question.threshold, positive)
    said = np.vstack([verdicts, scores[: ranked_outputs(loss.classes)]])
    return ClassRows.of(said, rows.classes, rows.subsamples, rows.weights)


def boosted_metrics(whole: CoordinatorPart, rows: ClassRows) -> Metrics:
    """Measure a boosted classifier by its listed rows."""
    return measure_later(rows.boosted_table(whole.loss)[0], whole.diagnostics.profile)


def band_tops(profile: ScoreProfile | None, scale: tuple[float, float], is_count: bool) -> Ints:
    """Return the highest integer prediction in each band of PSI, filled up to `MOST_BANDS`."""
    origin, unit = scale
    tops = np.full(MOST_BANDS, LARGEST_TARGET)
    if profile:
        edges = np.log(profile.tops) if is_count else np.array(profile.tops)
        tops[: len(profile.tops)] = np.floor((edges - origin) / unit)
    return tops


def regression_metrics(
    profile: ScoreProfile | None, errors: Errors, above: Ints, total: int | None = None
) -> RegressionMetrics:
    """Measure a regression, on the scale from 0 to 1. `above` counts the rows over each band.

    If rows have weights, `above` adds up their coarse weights instead, which come to `total`.
    """
    metrics = number_metrics(errors.subsamples)
    if profile is None:
        return metrics
    by_band = -np.diff([total or metrics.rows, *above[: len(profile.tops)], 0])
    return replace(metrics, psi=profile.psi_of_bands(by_band, metrics.rows))


def regression_metrics_of(
    profile: ScoreProfile | None,
    label: LabelPart,
    truth: Ints,
    predictions: Ints,
    weights: RowWeights | None,
) -> RegressionMetrics:
    """Measure a regression in the label's units, from (rows,) integers on its `integer_scale`."""
    fine = weights.fine if weights else None
    origin, unit = label.integer_scale
    if label.is_count:
        errors = deviances_of(truth, predictions, fine, None, origin)
    else:
        errors = Errors(errors_of(truth, predictions, fine, None, origin, unit))
    is_above = predictions > band_tops(profile, label.integer_scale, label.is_count)[:, None]
    if weights:
        above = is_above @ weights.coarse
        metrics = regression_metrics(profile, errors, above, int(weights.coarse.sum()))
    else:
        metrics = regression_metrics(profile, errors, is_above.sum(axis=1))
    return metrics.scaled(label.span)

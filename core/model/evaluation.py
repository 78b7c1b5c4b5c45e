"""The metrics of a saved model on a later file.

They come from the same tallies as those of a training's held-out rows, under every protocol.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.assessment.counts import deviances_of
from vertree.core.assessment.held_out import ClassResults
from vertree.core.assessment.segments import Measurement, together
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
from vertree.core.crypto.secret import Secret
from vertree.core.errors import InputError, quoted
from vertree.core.model.exposures import later_amounts
from vertree.core.model.parts import CoordinatorPart, LabelPart
from vertree.core.model.predictions import (
    Question,
    by_threshold,
    known_classes,
    verdicts_of,
)
from vertree.core.model.segmenting import segments_of
from vertree.core.prepare.folds import Sampler
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.core.tree.losses import Loss
from vertree.core.tree.metrics import Metrics, RegressionMetrics, number_metrics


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


@dataclass(frozen=True)
class LaterRows:
    """What the label owner knows of the rows that are evaluated. Each array starts with (rows,)."""

    truth: Ints
    weights: RowWeights | None
    subsamples: Ints
    segments: Ints
    segment_names: Sequence[str]

    @classmethod
    def of(
        cls,
        label: LabelPart,
        table: Table,
        rows: Ints,
        question: Question,
        key: Secret | None = None,
    ) -> "LaterRows":
        """Describe these `rows` of the table. Any `key` hides who is in which subsample.

        Subsamples and segments are drawn among all the table's rows, whichever of them match.
        """
        everyone = np.arange(len(table))
        sampler = Sampler(table.ids, everyone, TrainingSettings(), None, key, table.group)
        segments: Ints = np.zeros_like(everyone)
        names: list[str] = []
        if table.by:
            segments, names = segments_of(table.by, question.segments)
        subsamples = sampler.subsamples_of(everyone)
        weights = RowWeights.of_later(table, rows)
        return cls(truth_of(label, table, rows), weights, subsamples[rows], segments[rows], names)


def measurement_of_classes(whole: CoordinatorPart, portions: Sequence[ClassResults]) -> Measurement:
    """Measure a classifier by each portion's results."""
    metrics = measure_later(together(portions).table, whole.diagnostics.profile)
    return Measurement.of(metrics, portions)


def measurement_of_numbers(
    profile: ScoreProfile | None, portions: Sequence[Errors], above: Ints, total: int | None = None
) -> Measurement:
    """Measure a regression by each portion's errors. The rest is as in `regression_metrics`."""
    sums = tuple(part for portion in portions for part in portion.subsamples if part.rows)
    return Measurement.of(regression_metrics(profile, Errors(sums), above, total), portions)


def in_units(label: LabelPart, measured: Measurement) -> Measurement:
    """Bring a regression's errors from the scale from 0 to 1 into the label's units."""
    segments = tuple(
        replace(segment, metrics=label.in_units(segment.metrics)) if segment.metrics else segment
        for segment in measured.segments
    )
    return replace(measured, metrics=label.in_units(measured.metrics), segments=segments)


def tree_results(
    whole: CoordinatorPart, rows: ClassRows, verdicts: Sequence[int] | Ints
) -> ClassResults:
    """Add a single tree's predictions to rows with leaves, under any threshold's `verdicts`."""
    table, leaves = rows.table(whole.trees[0].root(), whole.target)
    if len(verdicts):
        table = replace(table, verdicts=np.array(verdicts))
    return ClassResults(table, leaves, rows)


def tree_metrics(whole: CoordinatorPart, rows: ClassRows, verdicts: Sequence[int]) -> Metrics:
    """Measure a single tree by its listed rows, and any `verdicts` of a threshold."""
    return measure_later(tree_results(whole, rows, verdicts).table, whole.diagnostics.profile)


def boosted_tally(
    question: Question,
    label: LabelPart,
    positive: str | None,
    scores: Ints,
    classes: Ints,
    weights: Ints | None,
    subsamples: Ints | None = None,
) -> ClassRows:
    """List rows by their true `classes` and their exact (outputs, rows) scores, made coarse.

    `weights` holds any (rows,) coarse weights. Without `subsamples`, all rows are in the first.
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
    return ClassRows.of(
        said, classes, np.zeros_like(classes) if subsamples is None else subsamples, weights
    )


def with_threshold(rows: ClassRows, loss: Loss, question: Question, positive: int) -> ClassRows:
    """Give rows that have all their scores the verdicts of the question's threshold."""
    assert question.threshold is not None
    scores = rows.said[1:]
    verdicts = by_threshold(loss.link(scores), question.threshold, positive)
    said = np.vstack([verdicts, scores[: ranked_outputs(loss.classes)]])
    return ClassRows.of(said, rows.classes, rows.subsamples, rows.weights)


def boosted_results(whole: CoordinatorPart, rows: ClassRows) -> ClassResults:
    """Add a boosted classifier's predictions to its listed rows."""
    return ClassResults(*rows.boosted_table(whole.loss), rows)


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
    errors = errors_in_the_clear(label, truth, predictions, weights.fine if weights else None, None)
    above, total = above_bands(profile, label, predictions, weights)
    return regression_metrics(profile, errors, above, total).scaled(label.span)


def errors_in_the_clear(
    label: LabelPart, truth: Ints, predictions: Ints, weights: Ints | None, subsamples: Ints | None
) -> Errors:
    """Tally a regression's (rows,) integer predictions, by subsample or else as one."""
    origin, unit = label.integer_scale
    if label.is_count:
        return deviances_of(truth, predictions, weights, subsamples, origin)
    return Errors(errors_of(truth, predictions, weights, subsamples, origin, unit))


def above_bands(
    profile: ScoreProfile | None, label: LabelPart, predictions: Ints, weights: RowWeights | None
) -> tuple[Ints, int | None]:
    """Return `above` and `total` for `regression_metrics`, from (rows,) integer predictions."""
    is_above = predictions > band_tops(profile, label.integer_scale, label.is_count)[:, None]
    if weights:
        return is_above @ weights.coarse, int(weights.coarse.sum())
    return is_above.sum(axis=1), None

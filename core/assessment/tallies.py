"""What is gathered from labelled rows to measure a model. No tally says which rows those are."""

from dataclasses import dataclass

import numpy as np

from vertree.core.assessment.pooling import runs_of
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tree.gradients import DEVIATION, outputs_for
from vertree.core.tree.losses import Loss, loss_for
from vertree.core.tree.metrics import (
    MOST_RANKED_CLASSES,
    Cells,
    ClassTable,
    DevianceSums,
    ErrorSums,
    cross_table,
    error_moments,
)
from vertree.core.tree.objectives import Target
from vertree.core.tree.tree import Node

SUBSAMPLES = 20
"""Held-out rows are tallied in this many random groups, for the jackknife."""

LARGEST_TARGET = 2**39
"""No regression's target or prediction is larger, as an integer that is measured."""

_DISTANCES = np.rint(DEVIATION * 0.02 * 1.6 ** np.arange(12)).astype(np.int64)
STRATUM_STARTS = np.concatenate([-_DISTANCES[::-1], [0], _DISTANCES])
"""The scores that divide a boosted regression's rows. They crowd where a weak model's scores do."""


@dataclass(frozen=True)
class ClassRows:
    """Rows of a classification, sorted so that their order says nothing."""

    said: Ints
    """(numbers, rows): a single tree's leaf, or a boosted model's verdict and any coarse scores."""
    classes: Ints
    """(rows,): each row's actual class."""
    subsamples: Ints
    """(rows,): the subsample that each row is in."""
    weights: Ints | None = None
    """(rows,): each row's coarse weight, if rows have weights."""

    @classmethod
    def of(
        cls, said: Ints, classes: Ints, subsamples: Ints, weights: Ints | None = None
    ) -> "ClassRows":
        """Sort rows that come in any order. The arrays have the shapes of the fields."""
        numbers = np.vstack([said, classes, subsamples]).astype(np.int64)
        order = np.lexsort(numbers[::-1] if weights is None else [weights, *numbers[::-1]])
        numbers = numbers[:, order]
        in_order = None if weights is None else weights[order].astype(np.int64)
        return cls(numbers[:-2], numbers[-2], numbers[-1], in_order)

    @property
    def mass(self) -> Floats:
        """How much each of the (rows,) counts in a metric, on no fixed scale."""
        return np.ones(len(self.classes)) if self.weights is None else self.weights.astype(float)

    def cells(self, groups: int, class_count: int) -> Cells:
        """Add the rows up by group and class, where a group is a leaf or a verdict."""
        return Cells.of(self.said[0], self.classes, self.weights, groups, class_count)

    def table(self, single_tree: Node | None, target: Target) -> tuple[ClassTable, Ints]:
        """Return the table of what the model predicts, and each row's group in it as (rows,).

        `single_tree` is None for a boosted model.
        """
        if single_tree:
            cells = self.cells(len(single_tree.leaves()), target.classes)
            return ClassTable.of_leaves(cells, single_tree, target), self.said[0]
        return self.boosted_table(loss_for(target.classes))

    def boosted_table(self, loss: Loss) -> tuple[ClassTable, Ints]:
        """Return a boosted model's table, and each row's group in it as (rows,).

        If the rows carry their scores, each is a group by itself. Otherwise a group is a verdict.
        """
        classes = loss.classes
        verdicts = self.said[0]
        scores = self.said[1:]
        if not len(scores):
            return ClassTable.of_steps(self.cells(classes, classes)), verdicts
        rows = np.arange(len(verdicts))
        cells = Cells.of(rows, self.classes, self.weights, len(rows), classes)
        return ClassTable(cells.counts, verdicts, loss.link(scores), weights=cells.weights), rows


def ranked_outputs(classes: int) -> int:
    """How many of a boosted model's scores `ClassRows` holds for each row: all or none."""
    return 0 if classes > MOST_RANKED_CLASSES else outputs_for(classes)


def coarse_scores(steps: Ints, hidden_bits: int) -> Ints:
    """Return the score in the middle of each step, which is a score without its `hidden_bits`."""
    return (2 * steps + 1) << hidden_bits - 1


def boosted_said(verdicts: Ints, scores: Ints, classes: int, hidden_bits: int) -> Ints:
    """Lay out `ClassRows.said`, from (rows,) verdicts and the exact (outputs, rows) scores."""
    steps = scores[: ranked_outputs(classes)] >> hidden_bits
    return np.vstack([verdicts, coarse_scores(steps, hidden_bits)])


def boosted_numbers(classes: int) -> int:
    """How many numbers `boosted_said` gives for each row."""
    return 1 + ranked_outputs(classes)


@dataclass(frozen=True)
class Strata:
    """Rows in groups of like prediction. Each array is (groups,), on the coordinator's scale."""

    rows: Floats
    predicted: Floats
    """The sum of the predictions for a group's rows, each times any weight."""
    actual: Floats
    """The sum of their targets, likewise."""
    tops: Floats | None = None
    """If the groups are ranges: where each but the last ends."""
    weights: Floats | None = None
    """The sum of the rows' weights, if they have any."""
    exposures: Floats | None = None
    """For counts: the weighted sum of the exposures. Its rows' means are then rates."""

    @property
    def mass(self) -> Floats:
        """How much each group counts, on no fixed scale."""
        if self.exposures is not None:
            return self.exposures
        return self.rows if self.weights is None else self.weights

    @classmethod
    def of_scores(cls, sums: Ints, origin: float, unit: float) -> "Strata":
        """Convert the integers of `stratum_sums`. A y stands for origin + unit·y."""
        rows, predicted, actual, *any_weights = sums.astype(float)
        weights = any_weights[0] if any_weights else None
        start = origin * (rows if weights is None else weights)
        tops = origin + unit * (STRATUM_STARTS - 0.5)
        return cls(rows, start + unit * predicted, start + unit * actual, tops, weights)


@dataclass(frozen=True)
class Errors:
    """The tally of a regression's rows."""

    subsamples: tuple[ErrorSums | DevianceSums, ...]
    """The sums of each subsample. Training rows are not divided, and are all in the first."""
    strata: Strata | None = None
    """Only a boosted model has these, since a single tree's strata are its leaves."""


def errors_of(
    targets: Ints,
    predictions: Ints,
    weights: Ints | None,
    subsamples: Ints | None,
    origin: float,
    unit: float,
) -> tuple[ErrorSums, ...]:
    """Return the error sums of each subsample, or of all rows as one if `subsamples` is None.

    The arrays are (rows,) integers, where a target or prediction y stands for origin + unit·y.
    A subsample with too few rows joins its neighbour.
    """
    picks: list[slice | Flags] = [slice(None)]
    if subsamples is not None:
        runs = runs_of(subsamples, SUBSAMPLES)
        picks = [runs == number for number in range(SUBSAMPLES)]
    moments = (
        error_moments(targets[rows], predictions[rows], None if weights is None else weights[rows])
        for rows in picks
    )
    return tuple(ErrorSums.of(sums, origin, unit) for sums in moments)


def stratum_sums(targets: Ints, scores: Ints, weights: Ints | None) -> Ints:
    """Return the (3, strata) sums of 1, the score and the target, from (rows,) integers.

    With `weights`, the last two are weighted, and the weights' sums follow as a fourth.
    The strata divide the scores at `STRATUM_STARTS`. One with too few rows joins its neighbour.
    """
    terms = np.stack([np.ones_like(scores), scores, targets], axis=1, dtype=np.int64)
    if weights is not None:
        exact = weights.astype(object)[:, None]
        terms = np.hstack([terms[:, :1], terms[:, 1:] * exact, exact])
    sums = np.zeros((len(STRATUM_STARTS) + 1, terms.shape[1]), terms.dtype)
    strata = runs_of(np.searchsorted(STRATUM_STARTS, scores, side="right"), len(sums))
    np.add.at(sums, strata, terms)
    return sums.T


def errors_by_level(rows: ClassRows, bin_means: Floats, values: Floats, spread: float) -> Errors:
    """Estimate a regression's errors from `rows` whose classes are target bins.

    The other arguments are as in `ErrorSums.of_levels`. The spread is divided among the subsamples
    by their sizes, since a small subsample's true spread would give away the targets that the bins
    hide.
    """

    def of_subsample(number: int) -> ErrorSums:
        is_member = rows.subsamples == number
        counts = cross_table(
            rows.said[0, is_member], rows.classes[is_member], len(values), len(bin_means)
        )
        return ErrorSums.of_levels(
            counts, bin_means, values, spread * float(is_member.sum() / max(len(is_member), 1))
        )

    return Errors(tuple(map(of_subsample, range(SUBSAMPLES))))


TrainingTally = Cells | Errors
"""The tally of the training rows. Classes are added up by leaf, or by `step_group_of`.
A single tree's cells need no weights, since those are its own sums."""

HeldOutTally = ClassRows | Errors

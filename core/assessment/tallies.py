"""What is gathered from labelled rows to measure a model. No tally says which rows those are."""

from dataclasses import dataclass

import numpy as np

from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.gradients import DEVIATION, outputs_for, probabilities_of
from vertree.core.tree.metrics import (
    MOST_RANKED_CLASSES,
    ClassTable,
    ErrorSums,
    cross_table,
    error_moments,
)
from vertree.core.tree.objectives import Target
from vertree.core.tree.tree import Node

SUBSAMPLES = 20
"""Held-out rows are tallied in this many random groups, for the jackknife."""

_DISTANCES = np.rint(DEVIATION * 0.02 * 1.6 ** np.arange(12)).astype(np.int64)
STRATUM_STARTS = np.concatenate([-_DISTANCES[::-1], [0], _DISTANCES])
"""The scores that divide a boosted regression's rows. They crowd where a weak model's scores do."""


@dataclass(frozen=True)
class ClassRows:
    """Rows of a classification, sorted so that their order says nothing."""

    said: Ints
    """(numbers, rows): a single tree's leaf, or a boosted model's verdict and then any scores."""
    classes: Ints
    subsamples: Ints
    """(rows,) each."""

    @classmethod
    def of(cls, said: Ints, classes: Ints, subsamples: Ints) -> "ClassRows":
        """From rows in any order."""
        numbers = np.vstack([said, classes, subsamples]).astype(np.int64)
        numbers = numbers[:, np.lexsort(numbers[::-1])]
        return cls(numbers[:-2], numbers[-2], numbers[-1])

    def counts(self, groups: int, class_count: int) -> Ints:
        """(groups, classes): by leaf, or by verdict."""
        return cross_table(self.said[0], self.classes, groups, class_count)

    def table(self, single_tree: Node | None, target: Target) -> tuple[ClassTable, Ints]:
        """With what each group predicts, and the (rows,) group of each row."""
        if single_tree:
            counts = self.counts(len(single_tree.leaves()), target.classes)
            return ClassTable.of_leaves(counts, single_tree, target), self.said[0]
        return self.boosted_table(target.classes)

    def boosted_table(self, classes: int) -> tuple[ClassTable, Ints]:
        """The same for a boosted model, in which each row is a group if it has its scores."""
        verdicts, scores = self.said[0], self.said[1:]
        if not len(scores):
            return ClassTable.of_steps(self.counts(classes, classes)), verdicts
        rows = np.arange(len(verdicts))
        counts = cross_table(rows, self.classes, len(rows), classes)
        return ClassTable(counts, verdicts, probabilities_of(scores, classes)), rows


def ranked_outputs(classes: int) -> int:
    """How many of a boosted model's scores `ClassRows` holds for each row: all or none."""
    return 0 if classes > MOST_RANKED_CLASSES else outputs_for(classes)


def boosted_said(verdicts: Ints, scores: Ints, classes: int) -> Ints:
    """`ClassRows.said` of a boosted model, from its (rows,) verdicts and (outputs, rows) scores."""
    return np.vstack([verdicts, scores[: ranked_outputs(classes)]])


def boosted_numbers(classes: int) -> int:
    """How many numbers `boosted_said` gives for each row."""
    return 1 + ranked_outputs(classes)


@dataclass(frozen=True)
class Strata:
    """Rows in groups of like prediction. Each array is (groups,), on the coordinator's scale."""

    rows: Floats
    predicted: Floats
    actual: Floats
    """Both are sums over a group's rows."""
    tops: Floats | None = None
    """If the groups are ranges: where each but the last ends."""

    @classmethod
    def of_scores(cls, sums: Ints, origin: float, unit: float) -> "Strata":
        """From the (3, strata) sums of 1, the score and the target, between `STRATUM_STARTS`."""
        rows, predicted, actual = sums.astype(float)
        tops = origin + unit * (STRATUM_STARTS - 0.5)
        return cls(rows, origin * rows + unit * predicted, origin * rows + unit * actual, tops)


@dataclass(frozen=True)
class Errors:
    """Rows of a regression."""

    subsamples: tuple[ErrorSums, ...]
    """Training rows are all in the first."""
    strata: Strata | None = None
    """Of a boosted model. A single tree's strata are its leaves."""


def errors_of(
    targets: Ints, predictions: Ints, subsamples: Ints | None, origin: float, unit: float
) -> tuple[ErrorSums, ...]:
    """For each subsample or else all rows, from (rows,) integers in `unit`s from `origin`."""
    picks = [slice(None)] if subsamples is None else [subsamples == at for at in range(SUBSAMPLES)]
    moments = (error_moments(targets[rows], predictions[rows]) for rows in picks)
    return tuple(ErrorSums.of(own, origin, unit) for own in moments)


def stratum_sums(targets: Ints, scores: Ints) -> Ints:
    """For `Strata.of_scores`, from (rows,) integers."""
    sums = np.zeros((len(STRATUM_STARTS) + 1, 3), np.int64)
    strata = np.searchsorted(STRATUM_STARTS, scores, side="right")
    np.add.at(sums, strata, np.stack([np.ones_like(scores), scores, targets], axis=1))
    return sums.T


def errors_by_level(rows: ClassRows, levels: Floats, values: Floats, spread: float) -> Errors:
    """Estimates, where the `rows` have a target's level for a class.

    `values` and `spread` are as in `ErrorSums.of_levels`. Subsamples share the spread by their
    sizes, since a small one's own would undo the rounding to levels.
    """

    def of_subsample(number: int) -> ErrorSums:
        own = rows.subsamples == number
        counts = cross_table(rows.said[0, own], rows.classes[own], len(values), len(levels))
        return ErrorSums.of_levels(
            counts, levels, values, spread * float(own.sum() / max(len(own), 1))
        )

    return Errors(tuple(map(of_subsample, range(SUBSAMPLES))))


TrainingTally = Ints | Errors
"""Of training rows. Classes are counted by leaf, or as in `step_counts`."""

HeldOutTally = ClassRows | Errors

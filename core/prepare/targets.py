"""What one tree is grown on: each row's statistics, and what they mean."""

import math
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.prepare.fixed_point import are_distorted, weights_within, whole_weights
from vertree.core.prepare.labels import ClassLabels, Labels
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.histogram import ColumnShape, Statistics
from vertree.core.tree.objectives import Gradients, Target
from vertree.core.tree.tree import Schema

CLASS_WEIGHT_TOP = 2**24
TOTAL_WEIGHT_BITS = 32
"""Row weights add up to less than 2 to this power, so that Σw·y fits 63 bits."""
FINE_WEIGHT_BITS = 60
"""It takes the place of `TOTAL_WEIGHT_BITS` in a classification with very light rows."""
_LARGEST_COUNT = 1e100
"""A weight from this size up cannot be a number of rows."""


@dataclass(frozen=True)
class Targets:
    """The label owner's side of a histogram."""

    target: Target | Gradients
    statistics: Statistics
    classes: Ints | None = None
    """(rows,): each row's class or target bin, if it has one, for a protocol that only counts."""
    levels: Ints | None = None
    """(target bins,): in regression with `target_bins`, the value that stands for each bin."""

    @property
    def class_count(self) -> int:
        """The number of classes, or of target bins."""
        return self.statistics.class_count if self.levels is None else len(self.levels)

    def take(self, rows: Ints) -> "Targets":
        """Return the targets of the given rows, in the given order."""
        classes = None if self.classes is None else self.classes[rows]
        return replace(self, statistics=self.statistics.take(rows), classes=classes)

    def relabelled(self, classes: Ints) -> "Targets":
        """Return a copy with other (rows,) classes or target bins, for rows without weights."""
        statistics = Statistics.of_classes(classes, self.class_count)
        if self.levels is not None:
            statistics = Statistics(self.levels[classes][None], counted=True)
        return replace(self, statistics=statistics, classes=classes)

    def schema(self, columns: tuple[ColumnShape, ...]) -> Schema:
        """Return the schema for growing a tree on all these rows and the given columns."""
        totals = tuple(self.statistics.totals().tolist())
        return Schema(columns, self.target, totals, self.statistics.rows)


def tree_targets(labels: Labels, weights: Floats | None, usable: Ints, train: Ints) -> Targets:
    """Return a single tree's targets for every row of the file.

    `weights` holds any (rows,) row weights, of which only the `usable` rows' count. The class
    weights and the target bins are worked out from the rows in `train` alone.
    """
    whole = None
    row_weight = None
    if weights is not None:
        usable_weights = weights[usable]
        whole = np.zeros(len(weights), np.int64)
        whole[usable] = weights_within(usable_weights, weight_bits(labels, usable_weights))
        row_weight = _rows_counted(usable_weights) / int(whole.sum())
    if isinstance(labels, ClassLabels):
        by_class = whole_weights(labels.weights(train, whole), CLASS_WEIGHT_TOP)
        target = Target(
            tuple(map(float, by_class)), row_weight=row_weight, weighs_classes=labels.are_weighted
        )
        statistics = Statistics.of_classes(labels.classes, target.classes)
        if whole is not None:
            statistics = replace(statistics, amounts=whole[None], counted=True)
        return Targets(target, statistics, labels.classes)
    bin_means, target_bin = labels.levels(train) or (None, None)
    values = labels.integers if bin_means is None else bin_means[target_bin]
    amounts = values[None] if whole is None else np.stack([whole * values, whole])
    return Targets(
        Target(row_weight=row_weight), Statistics(amounts, counted=True), target_bin, bin_means
    )


def weight_bits(labels: Labels, weights: Floats) -> int:
    """Return how many bits the sum of a single tree's integer weights has, given the usable rows'.

    More bits make `mpc` and `paillier` slower, so they are taken only if fewer would distort a
    weight. A regression has none to spare.
    """
    if isinstance(labels, ClassLabels) and are_distorted(weights, TOTAL_WEIGHT_BITS).any():
        return FINE_WEIGHT_BITS
    return TOTAL_WEIGHT_BITS


def _rows_counted(weights: Floats) -> float:
    """Return how many rows these positive weights stand for together.

    C4.5 counts in rows, so weights that average below 1 would stop it from splitting. Those, and
    weights too large to be counts, are taken as proportions with a mean of 1.
    """
    if weights.max() >= _LARGEST_COUNT:
        return len(weights)
    return max(math.fsum(weights), len(weights))

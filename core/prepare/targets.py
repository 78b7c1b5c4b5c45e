"""What one tree is grown on: each row's statistics, and what they mean."""

import math
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.prepare.fixed_point import whole_weights
from vertree.core.prepare.labels import ClassLabels, Labels
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.histogram import ColumnShape, Statistics
from vertree.core.tree.objectives import Gradients, Target
from vertree.core.tree.tree import Schema

CLASS_WEIGHT_TOP = 2**24
TOTAL_WEIGHT_BITS = 32
"""Row weights add up to less than 2 to this power, so that Σw·y fits 63 bits."""


@dataclass(frozen=True)
class Targets:
    """The label owner's side of a histogram."""

    target: Target | Gradients
    statistics: Statistics
    classes: Ints | None = None
    """(rows,): each row's class or level, if it has one. A protocol that only counts uses these."""
    levels: Ints | None = None
    """(levels,): in regression with `target_bins`, each level's value."""

    @property
    def class_count(self) -> int:
        """The number of classes or levels."""
        return self.statistics.class_count if self.levels is None else len(self.levels)

    def take(self, rows: Ints) -> "Targets":
        """Of these rows."""
        classes = None if self.classes is None else self.classes[rows]
        return replace(self, statistics=self.statistics.take(rows), classes=classes)

    def relabelled(self, classes: Ints) -> "Targets":
        """With other (rows,) classes or levels, for rows without weights."""
        statistics = Statistics.of_classes(classes, self.class_count)
        if self.levels is not None:
            statistics = Statistics(self.levels[classes][None], counted=True)
        return replace(self, statistics=statistics, classes=classes)

    def schema(self, columns: tuple[ColumnShape, ...]) -> Schema:
        """For growing a tree on all these rows."""
        totals = tuple(self.statistics.totals().tolist())
        return Schema(columns, self.target, totals, self.statistics.rows)


def tree_targets(labels: Labels, weights: Floats | None, usable: Ints, train: Ints) -> Targets:
    """For a single tree and every row of the file, with constants from the rows in `train`."""
    whole, row_weight = None, None
    if weights is not None:
        own = weights[usable]
        top = int(2**TOTAL_WEIGHT_BITS / 2 / (own / own.max()).sum())
        whole = np.zeros(len(weights), np.int64)
        whole[usable] = whole_weights(own, top)
        # C4.5 counts in rows, so weights that average below 1 would stop it from splitting.
        row_weight = max(math.fsum(own), len(own)) / int(whole.sum())
    if isinstance(labels, ClassLabels):
        by_class = whole_weights(labels.weights(train, whole), CLASS_WEIGHT_TOP)
        target = Target(
            tuple(map(float, by_class)), row_weight=row_weight, weighs_classes=labels.are_weighted
        )
        statistics = Statistics.of_classes(labels.classes, target.classes)
        if whole is not None:
            statistics = replace(statistics, amounts=whole[None], counted=True)
        return Targets(target, statistics, labels.classes)
    levels, nearest = labels.levels(train) or (None, None)
    values = labels.integers if levels is None else levels[nearest]
    amounts = values[None] if whole is None else np.stack([whole * values, whole])
    return Targets(
        Target(row_weight=row_weight), Statistics(amounts, counted=True), nearest, levels
    )

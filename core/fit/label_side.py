"""The label owner's side of one fold, when it may know each row's leaf.

Pooled training and the protocols that show node membership share it. A row's number here is its
place among the job's rows.
"""

from abc import ABC, abstractmethod

import numpy as np

from vertree.core.assessment.weights import RowWeights
from vertree.core.fit.scored import Scored
from vertree.core.model.parts import ScoreScale
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold, Use
from vertree.core.prepare.labels import NumberLabels
from vertree.core.prepare.targets import Targets, tree_targets
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.metrics import error_moments
from vertree.core.tree.objectives import TARGET_TOP, Target, whole_predictions


class LabelSide(ABC):
    """Gives each tree its targets, and learns from the finished tree."""

    target: Target
    scale: ScoreScale | None = None
    """What a boosted model's scores mean."""

    def __init__(self, dataset: Dataset, rows: Ints, uses: Ints) -> None:
        """`rows` holds the job's rows as places in the file, and `uses` covers the whole file."""
        self.dataset = dataset
        self.uses = uses[rows]
        self.train = np.flatnonzero(self.uses == Use.TRAINING)
        self.held_out = rows_used(self.uses, held_out=True)
        self._rows = rows

    def subsamples(self, fold: Fold) -> Ints:
        """Return the subsample of each held-out row."""
        return self.dataset.sampler.subsamples(fold)[self._rows[self.held_out]]

    def row_weights(self, rows: Ints) -> RowWeights | None:
        """Return any weights by which these rows count in the metrics."""
        return RowWeights.of(self.dataset.table, self.dataset.usable, self._rows[rows])

    @abstractmethod
    def next_targets(self) -> Targets:
        """Return the training rows' targets for the next tree."""


class TreeSide(LabelSide):
    """The label owner's side of a single tree."""

    def __init__(self, dataset: Dataset, rows: Ints, uses: Ints) -> None:
        super().__init__(dataset, rows, uses)
        labels = dataset.labels
        assert labels is not None
        training_in_file = np.flatnonzero(uses == Use.TRAINING)
        targets = tree_targets(labels, dataset.table.weights, dataset.usable, training_in_file)
        assert isinstance(targets.target, Target)
        self.target = targets.target
        self.targets = targets.take(rows)
        self.truth = (labels.integers if isinstance(labels, NumberLabels) else labels.classes)[rows]
        """(rows,): each row's class, or its number before any rounding by `target_bins`."""

    def next_targets(self) -> Targets:
        """There is only one tree, so these never change."""
        return self.targets.take(self.train)

    def spread(self, rows: Ints) -> float:
        """Add up these rows' squared distances from their rounded targets, on the scale to 1."""
        if self.targets.levels is None or self.targets.classes is None:
            return 0.0
        rounded = self.targets.levels[self.targets.classes[rows]]
        return error_moments(self.truth[rows], rounded)[-1] / TARGET_TOP**2

    def leaf_sums(self, rows: Ints, leaves: Ints, leaf_count: int) -> Ints:
        """Return the (statistics, leaves) sums of these rows, which lie in these leaves."""
        return self.targets.statistics.take(rows).summed(leaves, leaf_count)

    def scored(self, rows: Ints, leaves: Ints, outcomes: Floats) -> Scored:
        """Score these rows, which lie in these leaves, by the (leaves, outputs) outcomes."""
        said = leaves if self.target.classes else whole_predictions(outcomes)[leaves]
        return Scored(
            self.truth[rows], said[None], self.row_weights(rows), self.target.classes, len(outcomes)
        )


def rows_used(uses: Ints, held_out: bool) -> Ints:
    """List the held-out rows, or else the training rows with any that were set aside."""
    return np.flatnonzero(
        uses == Use.HELD_OUT if held_out else np.isin(uses, (Use.TRAINING, Use.SET_ASIDE))
    )

"""What boosting starts from: the label owner's constants for one fold, as integers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.labels import ClassLabels, Labels
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import mean_weight_for
from vertree.core.tree.losses import Loss, Start, loss_for
from vertree.core.tree.objectives import Gradients


@dataclass(frozen=True)
class BoostingSetup:
    """Arrays cover every row of the file, or of the job after `take`."""

    loss: Loss
    objective: Gradients
    start: Start
    weights: Ints
    """(rows,): 1, or with a mean of `MEAN_WEIGHT` over the training rows."""
    lots: Ints
    """(rows,): what the loss draws its random rounding from."""

    @property
    def mean_weight(self) -> int:
        """The integer that stands for a row of average weight."""
        return mean_weight_for(self.objective.is_weighted)

    def take(self, rows: Ints) -> "BoostingSetup":
        """Return the same constants, with the arrays cut down to these rows."""
        start = replace(self.start, goals=self.start.goals[:, rows], truth=self.start.truth[rows])
        return replace(self, start=start, weights=self.weights[rows], lots=self.lots[rows])


def boosting_setup(dataset: Dataset, train: Ints) -> BoostingSetup:
    """Work the constants out from the label owner's training rows, whether or not they match."""
    labels = dataset.labels
    assert labels is not None
    settings = dataset.settings.tree
    table = dataset.table
    is_weighted = table.weights is not None or settings.weighs_classes
    mean_weight = mean_weight_for(is_weighted)
    relative, heaviest_class = _weights(labels, table.weights, train, len(table))
    weights = np.maximum(np.rint(relative * mean_weight), 1).astype(np.int64)

    classes = len(labels.names) if isinstance(labels, ClassLabels) else 0
    loss = loss_for(classes, len(dataset.usable))
    l2 = BoostOptions.of(settings).l2_for(loss)
    objective = Gradients(
        l2=math.floor(l2 * loss.unit_curvature * mean_weight * heaviest_class + 0.5),
        least=settings.min_leaf * loss.row_curvature * mean_weight,
        is_weighted=is_weighted,
    )
    start = loss.start(*_targets(labels, train), weights, train)
    # Drawing the lots takes a hash for each row.
    lots = dataset.sampler.lots if loss.rounds_at_random else np.zeros(len(table), np.uint8)
    return BoostingSetup(loss, objective, start, weights, lots)


def _targets(labels: Labels, train: Ints) -> tuple[Ints, Ints]:
    """Return each row's target to train on, which `target_bins` may round, and its exact one."""
    if isinstance(labels, ClassLabels):
        return labels.classes, labels.classes
    if rounding := labels.levels(train):
        values, nearest = rounding
        return values[nearest], labels.integers
    return labels.integers, labels.integers


def _weights(labels: Labels, given: Floats | None, train: Ints, rows: int) -> tuple[Floats, float]:
    """Return each row's weight times its class's, and the weight of the heaviest class.

    On their scale the training rows have a mean of 1. Both are capped at the number of those rows.
    """
    by_row = np.ones(rows) if given is None else np.nan_to_num(given).clip(0) / given[train].max()
    by_class: Floats = np.ones(1)
    classes: Ints = np.zeros(rows, np.uint8)
    if isinstance(labels, ClassLabels):
        whole = np.rint(by_row.clip(max=1) * 2**30)  # Integers add up alike in any order.
        by_class = labels.weights(train, whole)
        classes = labels.classes
    weights = by_row * by_class[classes]
    total = math.fsum(weights[train])
    heaviest = by_class[classes[train]].max() * math.fsum(by_row[train]) / total
    return (weights * len(train) / total).clip(max=len(train)), min(float(heaviest), len(train))

"""What boosting starts from: the label owner's constants for one fold, as integers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.labels import ClassLabels, Labels
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import DEVIATION, MEAN_WEIGHT, ONE, STEP_BITS, STEPS, certainty_for
from vertree.core.tree.objectives import TARGET_TOP, Gradients

_MOST_DEVIATIONS = 2**12
"""A held-out target further than this from the training rows' mean counts as being that far in
a gradient."""
_MOST_MEASURED_DEVIATIONS = 2**21
"""The same in the metrics."""


@dataclass(frozen=True)
class BoostingSetup:
    """Arrays cover every row of the file, or of the job after `take`."""

    objective: Gradients
    base: Ints
    """(outputs,): the starting scores. Two classes have one output, and so has a number."""
    weights: Ints
    """(rows,): 1, or with a mean of `MEAN_WEIGHT` over the training rows."""
    lots: Ints
    """(rows,), for `dither`."""
    certainty: int
    """Q. It is 0 for a number."""
    truth: Ints
    """(rows,): the class or, for a number, the target as a score."""
    goals: Ints
    """(outputs, rows): what the gradient measures from. That is Q·y, or Y."""
    class_count: int = 0
    origin: float = 0.0
    unit: float = 1.0
    """For a number: a score F stands for `origin + unit·F` on the scale from 0 to 1."""

    @property
    def mean_weight(self) -> int:
        """u, or 1 without weights."""
        return MEAN_WEIGHT if self.objective.is_weighted else 1

    def take(self, rows: Ints) -> "BoostingSetup":
        """Of these rows."""
        by_row = {
            name: getattr(self, name)[..., rows] for name in ("weights", "lots", "truth", "goals")
        }
        return replace(self, **by_row)


def boosting_setup(dataset: Dataset, train: Ints) -> BoostingSetup:
    """From the label owner's training rows, whether or not they match."""
    labels, tree, table = dataset.labels, dataset.settings.tree, dataset.table
    assert labels is not None
    relative, heaviest_class = _weights(labels, table.weights, train, len(table))
    is_weighted = table.weights is not None or tree.class_weight != "none"
    mean_weight = MEAN_WEIGHT if is_weighted else 1
    weights = np.maximum(np.rint(relative * mean_weight), 1).astype(np.int64)
    classes = len(labels.names) if isinstance(labels, ClassLabels) else 0
    certainty = certainty_for(len(dataset.usable)) if classes else 0
    l2 = l2_for(BoostOptions.of(tree), classes)
    # h is Q at s = ½, where the loss's true curvature is ¼. For a number it is 1.
    penalty = math.floor(l2 * (4 * certainty or 1) * mean_weight * heaviest_class + 0.5)
    objective = Gradients(penalty, tree.min_leaf * (certainty or 1) * mean_weight, is_weighted)
    if isinstance(labels, ClassLabels):
        favoured = np.arange(classes) if classes > 2 else np.array([classes - 1])
        sizes = np.bincount(labels.classes[train], weights[train], classes)
        base = [_log_odds(float(sizes[number]), float(sizes.sum())) for number in favoured]
        goals = certainty * (labels.classes == favoured[:, None]).astype(np.int16)
        lots, truth = dataset.sampler.lots, labels.classes
        return BoostingSetup(
            objective, np.array(base), weights, lots, certainty, truth, goals, classes
        )
    levels, nearest = labels.levels(train) or (None, None)
    values = labels.integers if levels is None else levels[nearest]
    # Sums that are exactly rounded do not depend on the order of the rows.
    shares = weights[train] / weights[train].sum()
    mean = math.fsum(shares * values[train])
    deviation = math.sqrt(math.fsum(shares * (values[train] - mean) ** 2))
    deviation = deviation if deviation > 1e-3 else float(TARGET_TOP)

    def standardised(integers: Ints, one: int, most: int) -> Ints:
        deviations = np.clip((integers - mean) / deviation, -most, most)
        return np.asarray(np.floor(deviations * one + 0.5), np.int64)

    truth = standardised(labels.integers, DEVIATION, _MOST_MEASURED_DEVIATIONS)
    goals = standardised(values, DEVIATION >> 8, _MOST_DEVIATIONS)
    origin, unit = mean / TARGET_TOP, deviation / DEVIATION / TARGET_TOP
    zero, no_lots = np.zeros(1, np.int64), np.zeros(len(table), np.uint8)
    return BoostingSetup(objective, zero, weights, no_lots, 0, truth, goals[None], 0, origin, unit)


def l2_for(options: BoostOptions, classes: int) -> float:
    """As given, or the default for this many classes."""
    return (1 if classes > 2 else 10) if options.l2 is None else options.l2


def _weights(labels: Labels, given: Floats | None, train: Ints, rows: int) -> tuple[Floats, float]:
    """Each row's weight times its class's, with a training mean of 1, and the heaviest class's."""
    own = np.ones(rows) if given is None else np.nan_to_num(given).clip(0) / given[train].max()
    by_class: Floats = np.ones(1)
    classes: Ints = np.zeros(rows, np.uint8)
    if isinstance(labels, ClassLabels):
        whole = np.rint(own.clip(max=1) * 2**30)  # Integers add up alike in any order.
        by_class, classes = labels.weights(train, whole), labels.classes
    weights = own * by_class[classes]
    total = math.fsum(weights[train])
    heaviest = by_class[classes[train]].max() * math.fsum(own[train]) / total
    return (weights * len(train) / total).clip(max=len(train)), min(float(heaviest), len(train))


def _log_odds(part: float, whole: float) -> int:
    """Within the tables' range, which also covers a class that has no rows, or all."""
    limit = STEPS // 2 << STEP_BITS
    if part in (0, whole):
        return limit if part else -limit
    return min(max(round(ONE * math.log(part / (whole - part))), -limit), limit)

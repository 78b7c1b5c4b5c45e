"""What boosting starts from: the label owner's constants for one fold, as integers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.labels import ClassLabels, CountLabels, Labels, class_count
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import DITHER_BITS, MEAN_WEIGHT, SMALL_MEAN_WEIGHT, dither
from vertree.core.tree.losses import Loss, Start, loss_for
from vertree.core.tree.objectives import Gradients

_ROUND_OF_WEIGHTS = -1


@dataclass(frozen=True)
class BoostingSetup:
    """Arrays cover every row of the file, or of the job after `take`."""

    loss: Loss
    objective: Gradients
    start: Start
    weights: Ints
    """(rows,): 1, or with a mean of `mean_weight` over the training rows."""
    lots: Ints
    """(rows,): what the loss draws its random rounding from."""

    mean_weight: int
    """The integer that stands for a row of average weight."""
    telling_weight: float
    """On that scale, the weight of a row that tells most, which a penalty of 1 amounts to."""
    shift: Ints
    """(outputs,): what the finished model adds to the scores that its trees were grown on."""

    @property
    def final_base(self) -> Ints:
        """The (outputs,) scores from which the finished model starts."""
        return self.start.base + self.shift

    def take(self, rows: Ints) -> "BoostingSetup":
        """Return the same constants, with the arrays cut down to these rows."""
        start = self.start.take(rows)
        return replace(self, start=start, weights=self.weights[rows], lots=self.lots[rows])


def boosting_setup(dataset: Dataset, train: Ints) -> BoostingSetup:
    """Work the constants out from the label owner's training rows, whether or not they match.

    A sample of classes is boosted with tempered weights, and its log-odds are then shifted to the
    file's. With full weights the trees fit the few heavy rows among the risky ones, and overstate
    the risk of others there. With none, the shift makes too much of what the trees left unfitted.
    """
    of_file = _setup(dataset, train, dataset.table.weights, MEAN_WEIGHT)
    if (weights := _tempered_weights(dataset)) is None:
        return of_file
    mean_weight = SMALL_MEAN_WEIGHT if has_small_weights(dataset) else MEAN_WEIGHT
    tempered = _setup(dataset, train, weights, mean_weight)
    return replace(tempered, shift=of_file.start.base - tempered.start.base)


def has_small_weights(dataset: Dataset) -> bool:
    """Say whether boosting's only weights are a sample's tempered ones, which differ little."""
    return dataset.file.weights is None and _tempered_weights(dataset) is not None


def _tempered_weights(dataset: Dataset) -> Floats | None:
    """Return a sample's (rows,) weights with each class's factor cut to its square root.

    There are none for a number, or if the user weighs the classes.
    """
    labels = dataset.labels
    weights = dataset.table.weights
    has_plain_classes = isinstance(labels, ClassLabels) and not labels.are_weighted
    if dataset.sample is None or weights is None or not has_plain_classes:
        return None
    return np.asarray(weights / np.sqrt(dataset.sample.of_stratum))


def _setup(dataset: Dataset, train: Ints, given: Floats | None, mean: int) -> BoostingSetup:
    """Work the constants out for any `given` (rows,) weights, as integers with this `mean`."""
    labels = dataset.labels
    assert labels is not None
    settings = dataset.settings.tree
    table = dataset.table
    is_weighted = given is not None or settings.weighs_classes
    mean_weight = mean if is_weighted else 1
    loss = loss_for(
        class_count(labels), len(dataset.usable), "poisson" if settings.is_poisson else None
    )
    # Drawing the lots takes a hash for each row.
    needs_lots = loss.rounds_at_random or is_weighted
    lots = dataset.sampler.lots if needs_lots else np.zeros(len(table), np.uint8)

    weights = np.ones(len(table), np.int64)
    telling_weight = 1.0
    if is_weighted:
        relative, telling = _weights(labels, given, train, len(table))
        # Rounding at random keeps a group's total right, however light its rows are.
        chances = dither(lots, _ROUND_OF_WEIGHTS) / 2**DITHER_BITS
        weights = np.floor(relative * mean_weight + chances).astype(np.int64)
        telling_weight = telling * mean_weight
    if isinstance(labels, CountLabels):  # The penalty is in counts of 1, as XGBoost's is.
        telling_weight /= max(labels.largest_count, 1)

    counted = loss.needs_count(is_weighted)
    l2 = BoostOptions.of(settings).l2_for(loss) * loss.unit_curvature * telling_weight
    # Rows whose w·h may be 0 need a penalty of at least 1, so that no merit divides by 0.
    objective = Gradients(min(max(math.floor(l2 + 0.5), int(counted)), 2**61), counted)
    start = loss.start(*_targets(labels, train), weights, train)
    shift = np.zeros_like(start.base)
    return BoostingSetup(loss, objective, start, weights, lots, mean_weight, telling_weight, shift)


def _targets(labels: Labels, train: Ints) -> tuple[Ints, Ints]:
    """Return each row's target to train on, which `target_bins` may round, and its exact one."""
    if isinstance(labels, ClassLabels):
        return labels.classes, labels.classes
    if isinstance(labels, CountLabels):
        return labels.amounts, labels.amounts
    if rounding := labels.levels(train):
        values, nearest = rounding
        return values[nearest], labels.integers
    return labels.integers, labels.integers


def _weights(labels: Labels, given: Floats | None, train: Ints, rows: int) -> tuple[Floats, float]:
    """Return each row's weight times its class's, and the weight of a row that tells most.

    On their scale the training rows have a mean of 1. Both are capped at the number of those rows.
    Class weights make a rare class's rows heavy, and the weights of a sample that favours that
    class make them light. Either way the evidence lies in those rows, so the penalty follows them.
    """
    by_row = np.ones(rows)
    if given is not None:
        heaviest = float(given[train].max())
        by_row = np.nan_to_num(given).clip(0, heaviest * len(train)) / heaviest
    by_class: Floats = np.ones(1)
    classes: Ints = np.zeros(rows, np.uint8)
    if isinstance(labels, ClassLabels):
        whole = np.ceil(by_row.clip(max=1) * 2**30)  # Integers add up alike in any order.
        by_class = labels.weights(train, whole)
        classes = labels.classes
    sizes = np.bincount(classes[train])
    in_order = by_row[train][np.argsort(classes[train], kind="stable")]
    of_each_class = np.split(in_order, np.cumsum(sizes)[:-1])
    lightest = min(math.fsum(weights) / len(weights) for weights in of_each_class if len(weights))
    weights = by_row * by_class[classes]
    total = math.fsum(weights[train])
    telling = by_class[classes[train]].max() * lightest * len(train) / total
    return (weights * len(train) / total).clip(max=len(train)), min(float(telling), len(train))

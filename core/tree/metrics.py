"""Metrics from small tables that add up over rows. No row's own prediction is needed, or known.

A row counts by its weight, if rows have weights. Numbers of rows never depend on those.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.gradients import DEVIATION, STEP_BITS, STEPS, probabilities_of, steps_of
from vertree.core.tree.objectives import Target, brier_errors, likeliest
from vertree.core.tree.tree import Node, sums_of

MOST_RANKED_CLASSES = 32
"""With more classes than this, none gets an AUC."""


@dataclass(frozen=True)
class Cells:
    """Labelled rows, added up by group and class. Both arrays are (groups, classes)."""

    counts: Ints
    weights: Ints | None = None
    """The rows' summed weights, if they have any."""

    @classmethod
    def of(
        cls, groups: Ints, classes: Ints, weights: Ints | None, group_count: int, class_count: int
    ) -> "Cells":
        """Add rows up, given each one's group, class and any weight as (rows,) arrays."""
        counts = cross_table(groups, classes, group_count, class_count)
        if weights is None:
            return cls(counts)
        sums = np.zeros(counts.shape, np.int64)
        np.add.at(sums, (groups, classes), weights)
        return cls(counts, sums)

    def first(self, groups: int) -> "Cells":
        """Keep only the first so many groups."""
        return Cells(self.counts[:groups], None if self.weights is None else self.weights[:groups])


@dataclass(frozen=True)
class ClassTable:
    """Some labelled rows, in groups that get one prediction: a tree's leaves, or steps of score."""

    counts: Ints
    """(groups, classes)"""
    verdicts: Ints
    """(groups,): the class predicted."""
    probabilities: Floats | None
    """(groups, classes), unless they differ within a group."""
    prior: Floats | None = None
    """(classes,): each class's fraction of the training rows, after one is added to each count.
    The relative errors are measured against it."""
    weights: Ints | None = None
    """(groups, classes): the summed weights of the rows in `counts`, if rows have weights."""

    @property
    def mass(self) -> Floats:
        """How much each of the (groups, classes) cells counts in a metric, on no fixed scale."""
        return (self.counts if self.weights is None else self.weights).astype(float)

    @classmethod
    def of_leaves(cls, cells: Cells, root: Node, target: Target) -> "ClassTable":
        """Build the table of the single tree `root`, from its rows by leaf and class."""
        objective = target.objective()
        probabilities = objective.values(sums_of(root.leaves()))
        seen = root.sums[: target.classes]
        instances = seen / seen.sum() * objective.instances(root.sums)
        prior = (instances + 1) / (instances + 1).sum()
        return cls(cells.counts, likeliest(probabilities), probabilities, prior, cells.weights)

    @classmethod
    def of_steps(cls, cells: Cells) -> "ClassTable":
        """Build a boosted model's table, from its rows by `step_group_of` and class."""
        counts = cells.counts
        if counts.shape[1] != 2:
            return cls(counts, np.arange(len(counts)), None, weights=cells.weights)
        verdicts, steps = np.divmod(np.arange(2 * STEPS), STEPS)
        middles = (2 * steps + 1 - STEPS) << STEP_BITS - 1
        return cls(counts, verdicts, probabilities_of(middles), weights=cells.weights)


@dataclass(frozen=True)
class ErrorSums:
    """Sums of a regression's errors over some rows, on the coordinator's scale from 0 to 1."""

    rows: int
    mean: float
    variation: float
    """The targets' squared distances from their mean."""
    absolute: float
    squared: float
    spread: float = 0.0
    """If targets are known only by their bin: the part of `variation` that lies within bins."""
    weight: int | None = None
    """The rows' total weight, if they have weights. The mean and the sums are then weighted."""

    @property
    def mass(self) -> int:
        """How much the rows count in a metric, on no fixed scale."""
        return self.rows if self.weight is None else self.weight

    @classmethod
    def of(cls, moments: Sequence[int], origin: float, unit: float) -> "ErrorSums":
        """Convert the integers of `error_moments`, where a target y stands for origin + unit·y."""
        rows, total, squares, absolute, squared, *any_weight = moments
        weight = any_weight[0] if any_weight else None
        mass = max(weight or rows, 1)
        variation = float(squares - Fraction(total**2, mass))
        mean = origin + unit * (total / mass)
        return cls(rows, mean, variation * unit**2, absolute * unit, squared * unit**2, 0.0, weight)

    @classmethod
    def of_values(cls, actual: Floats, predicted: Floats) -> "ErrorSums":
        """Add up the errors of (rows,) predictions. The sums are in the units of the values."""
        # Sorted, so that no sum depends on the order of the rows.
        errors = actual - predicted
        lowest = actual.min()  # Measured from it, equal values have an exact mean.
        mean = float(lowest + np.sort(actual - lowest).mean())
        sums = ((actual - mean) ** 2, np.abs(errors), errors**2)
        variation, absolute, squared = (float(np.sort(terms).sum()) for terms in sums)
        return cls(len(actual), mean, variation, absolute, squared)

    @classmethod
    def of_levels(
        cls, counts: Ints, bin_means: Floats, values: Floats, spread: float
    ) -> "ErrorSums":
        """Estimate the sums where targets are known only by their bin, as with `target_bins`.

        `counts` is (leaves, target bins). `bin_means` holds the value of each target bin, and
        `values` the prediction of each leaf. `spread` is the sum of the squared distances between
        the rows' targets and the values of their bins.
        """
        rows = int(counts.sum())
        errors = bin_means - values[:, None]
        sizes = counts.sum(axis=0)
        mean = float((bin_means * (sizes / max(rows, 1))).sum())
        # Exact for no spread, and right for a normal spread about a bin's value that is predicted.
        absolute = float((counts * np.sqrt(errors**2 + 2 / np.pi * spread / max(rows, 1))).sum())
        variation = spread + float(((bin_means - mean) ** 2 * sizes).sum())
        squared = spread + float((counts * errors**2).sum())
        return cls(rows, mean, variation, absolute, squared, spread)


@dataclass(frozen=True)
class DevianceSums:
    """Weighted sums over some rows of a model of counts y with exposures t, on no fixed scale.

    A count over an exposure is a rate on the coordinator's scale.
    """

    rows: int
    counts: int
    mass: int
    """The sum of the exposures, which is how much the rows count in a metric."""
    saturated: float
    """The sum of y·ln(y / t), from which the deviance of one common rate follows."""
    deviance: float


Evaluation = ClassTable | ErrorSums | DevianceSums


@dataclass(frozen=True)
class ClassMetrics:
    """The metrics of a classification, as Weka defines them.

    A metric is None if its denominator is 0, if the tables do not hold what it needs, or if it is
    withheld from the label owner.
    """

    rows: int
    correct: int | None
    accuracy: float | None
    kappa: float | None
    mae: float | None
    rmse: float | None
    rae: float | None
    rrse: float | None
    auc: float | None
    confusion: tuple[tuple[int, int, int], ...]
    """(actual, predicted, rows), for the pairs that occur."""
    ks: float | None = None
    """Kolmogorov and Smirnov's distance between two classes' distributions of score."""
    class_aucs: tuple[float | None, ...] = ()
    """The AUC of each class against the rest."""
    psi: float | None = None
    """For a later file, how far its scores have drifted from those of the training rows."""
    gini: float | None = None
    """Twice the AUC, less 1."""
    brier: float | None = None
    """As in scikit-learn, the squared error of one class of two, or summed over more classes."""
    log_loss: float | None = None
    """The mean of −ln p, where p is the probability that a row's actual class was given."""


@dataclass(frozen=True, kw_only=True)
class WeightedClassMetrics(ClassMetrics):
    """The metrics of rows with weights. `rows`, `correct` and `confusion` still count rows."""

    weighted_confusion: tuple[tuple[int, int, float], ...]
    """(actual, predicted, weight), where the rows have a mean weight of 1. Precision and recall
    follow from it."""


@dataclass(frozen=True)
class RegressionMetrics:
    """The metrics of a regression. They are `estimated` if only the targets' bins were known.

    R² is None if the targets do not vary.
    """

    rows: int
    r2: float | None
    mae: float | None
    rmse: float | None
    estimated: bool
    psi: float | None = None

    def scaled(self, factor: float) -> "RegressionMetrics":
        """Return the metrics for a target that is `factor` times as large."""
        if self.mae is None or self.rmse is None:  # They were withheld from the label owner.
            return self
        return replace(self, mae=self.mae * factor, rmse=self.rmse * factor)


@dataclass(frozen=True, kw_only=True)
class CountMetrics(RegressionMetrics):
    """The metrics under the Poisson loss. R² and the errors are not measured, and are None."""

    d2: float | None
    """The part of the deviance that is explained, beside one rate for all rows. It is None if the
    rows' rates do not vary."""
    deviance: float | None
    """The Poisson deviance for each unit of exposure, which without exposures is for each row."""

    def scaled(self, factor: float) -> "CountMetrics":
        """Return the metrics for rates that are `factor` times as large."""
        return self if self.deviance is None else replace(self, deviance=self.deviance * factor)


Metrics = WeightedClassMetrics | ClassMetrics | CountMetrics | RegressionMetrics


def measure(parts: Sequence[Evaluation]) -> Metrics:
    """The metrics of one model, or of all folds of a cross-validation together."""
    tables = [part for part in parts if isinstance(part, ClassTable)]
    if tables:
        return class_metrics(tables)
    return number_metrics(parts)


def number_metrics(parts: Sequence[Evaluation]) -> RegressionMetrics:
    """Return the metrics of a regression's parts together, be they errors or deviances."""
    if deviances := [part for part in parts if isinstance(part, DevianceSums)]:
        return count_metrics(deviances)
    return error_metrics([part for part in parts if isinstance(part, ErrorSums)])


def rounded(metrics: Metrics, digits: int = 3) -> Metrics:
    """Return the metrics to this many significant digits. Counts and the accuracy stay exact."""
    floats = {key: value for key, value in vars(metrics).items() if isinstance(value, float)}
    floats.pop("accuracy", None)  # It follows from the counts.
    changes: dict[str, Any] = {key: significant(value, digits) for key, value in floats.items()}
    if isinstance(metrics, ClassMetrics):
        changes["class_aucs"] = tuple(
            auc and significant(auc, digits) for auc in metrics.class_aucs
        )
    return replace(metrics, **changes)


def significant(value: float, digits: int) -> float:
    """Return `value` rounded to this many significant digits."""
    return float(f"{value:.{digits}g}")


def three_digits(value: float) -> float:
    """Return `value` rounded to three significant digits."""
    return significant(value, 3)


def regression_metrics(actual: Floats, predicted: Floats) -> RegressionMetrics:
    """Return the metrics of (rows,) predictions, in the units of the values."""
    return error_metrics([ErrorSums.of_values(actual, predicted)])


def cross_table(groups: Ints, classes: Ints, group_count: int, class_count: int) -> Ints:
    """Count rows into a (groups, classes) table, given each row's group and class."""
    cells = groups.astype(np.int64) * class_count + classes
    return np.bincount(cells, minlength=group_count * class_count).reshape(-1, class_count)


def step_groups(classes: int) -> int:
    """How many groups `step_group_of` tells apart."""
    return 2 * STEPS if classes == 2 else classes


def step_group_of(scores: Ints, verdicts: Ints, class_count: int) -> Ints:
    """Return a boosted model's (rows,) groups, from (outputs, rows) scores and (rows,) verdicts.

    With two classes, a group is a verdict and a step of the score. With more, it is a verdict.
    """
    return verdicts * STEPS + steps_of(scores[0]) if class_count == 2 else verdicts


def error_moments(targets: Ints, predictions: Ints, weights: Ints | None = None) -> list[int]:
    """The number of rows, Σy, Σy², Σ|e| and Σe², exactly. No value may need more than 41 bits.

    With (rows,) `weights`, each term of those four sums is weighted, and Σw follows them.
    """
    errors = np.abs(targets - predictions)
    if weights is not None:
        moments = [len(targets)]
        for values in (targets.astype(object), errors.astype(object)):
            weighted = values * weights.astype(object)
            moments += [int(weighted.sum()), int(weighted.dot(values))]
        return [*moments, int(weights.sum())]
    return [
        len(targets),
        _sum(targets),
        _sum_of_squares(targets),
        _sum(errors),
        _sum_of_squares(errors),
    ]


def _sum(values: Ints) -> int:
    return (int((values >> 32).sum()) << 32) + int((values & 2**32 - 1).sum())


def _sum_of_squares(values: Ints) -> int:
    high = values >> 21
    low = values & 2**21 - 1
    return (_sum(high * high) << 42) + (_sum(high * low) << 22) + _sum(low * low)


def class_metrics(tables: Sequence[ClassTable]) -> ClassMetrics:
    """Return the metrics of all the tables' rows together. AUC and KS rank rows within a table.

    As in Weka, an error is the difference between a row's probabilities and its one-hot label.
    """
    counts = np.concatenate([table.counts for table in tables])
    mass = np.concatenate([table.mass for table in tables])
    rows = int(counts.sum())
    classes = counts.shape[1]
    group, actual = np.nonzero(counts)
    verdicts = np.concatenate([table.verdicts for table in tables])
    pairs, pair = np.unique(actual * classes + verdicts[group], return_inverse=True)
    sizes = np.bincount(pair, counts[group, actual]).astype(int)
    pair_mass = np.bincount(pair, mass[group, actual])
    total = float(pair_mass.sum())
    actual, predicted = np.divmod(pairs, classes)
    correct = int(sizes[actual == predicted].sum())
    accuracy = float(pair_mass[actual == predicted].sum()) / total
    by_actual, by_verdict = (np.bincount(side, pair_mass, classes) for side in (actual, predicted))
    chance = float(by_actual @ by_verdict) / total**2
    mae = None
    rmse = None
    rae = None
    rrse = None
    auc = None
    ks = None
    brier = None
    log_loss = None
    aucs: tuple[float | None, ...] = ()
    if known := [table.probabilities for table in tables if table.probabilities is not None]:
        probabilities = np.concatenate(known)
        absolute, squared = _probability_errors(mass, probabilities)
        brier = squared / total / (2 if classes == 2 else 1)
        log_loss = _summed_log_loss(mass, probabilities) / total
        mae = absolute / total / classes
        rmse = (squared / total / classes) ** 0.5
        if classes == 2:
            ranked = [_against_the_rest(table, 1) for table in tables]
            auc = auc_within(ranked)
            ks = _ks_within(ranked)
            aucs = auc, auc
        elif classes <= MOST_RANKED_CLASSES:
            aucs = tuple(
                auc_within([_against_the_rest(table, positive) for table in tables])
                for positive in range(classes)
            )
        if priors := [table.prior for table in tables if table.prior is not None]:
            totals = np.stack([table.mass.sum(axis=0) for table in tables])
            prior_absolute, prior_squared = _probability_errors(totals, np.stack(priors))
            rae = absolute / prior_absolute if prior_absolute else None
            rrse = (squared / prior_squared) ** 0.5 if prior_squared else None
    kappa = (accuracy - chance) / (1 - chance) if chance < 1 else 1.0
    confusion = tuple(zip(actual.tolist(), predicted.tolist(), sizes.tolist(), strict=True))
    metrics = ClassMetrics(
        rows, correct, accuracy, kappa, mae, rmse, rae, rrse, auc, confusion, ks, aucs
    )
    metrics = replace(metrics, gini=gini_of(auc), brier=brier, log_loss=log_loss)
    if tables[0].weights is None:
        return metrics
    in_rows = (pair_mass * rows / total).tolist()
    weighted = tuple(zip(actual.tolist(), predicted.tolist(), in_rows, strict=True))
    return WeightedClassMetrics(**vars(metrics), weighted_confusion=weighted)


def _probability_errors(mass: Floats, probabilities: Floats) -> tuple[float, float]:
    """Return the summed absolute and squared errors. Both arguments are (groups, classes)."""
    absolute = _exact_sum(mass, 2 * (1 - probabilities))
    return absolute, max(0, _exact_sum(mass, brier_errors(probabilities)))


def _summed_log_loss(mass: Floats, probabilities: Floats) -> float:
    """Return the log loss of all rows. Both arguments are (groups, classes).

    A pure leaf gives some class no chance. As in scikit-learn, that counts as the floats' epsilon.
    """
    return _exact_sum(mass, -np.log(probabilities.clip(np.finfo(float).eps, 1)))


def _exact_sum(mass: Floats, errors: Floats) -> float:
    """Add up each cell's error times its mass, in a way that the groups' order cannot change."""
    return math.fsum((mass * errors)[mass > 0].tolist()) + 0.0


def gini_of(auc: float | None) -> float | None:
    """Return the Gini coefficient that goes with this AUC."""
    return None if auc is None else round(2 * auc - 1, 15)


def ranks_of(scores: Floats) -> Ints:
    """Return each score's rank among the distinct scores, ignoring differences from rounding."""
    return np.unique(scores.round(12), return_inverse=True)[1]


def auc_within(folds: Sequence[Floats]) -> float | None:
    """Return the AUC over the pairs of rows that lie within one fold, or None if there are none.

    Each fold has the (ranks, 2) mass of its negative and positive rows, in rising order of score.
    A fold with many positives trains on few, and so scores low. If rows were ranked across folds,
    a model of noise would seem worse than chance.
    """
    ordered = 0.0
    pairs = 0.0
    for ranked in folds:
        negatives, positives = ranked.T
        beaten = np.cumsum(negatives) - negatives / 2
        ordered += float((positives * beaten).sum())
        pairs += float(positives.sum() * negatives.sum())
    return min(ordered / pairs, 1.0) if pairs else None


def _ks_within(folds: Sequence[Floats]) -> float | None:
    """Return KS for the same folds. A row's score is taken to be its quantile within its fold."""
    if not any(ranked.sum(axis=0).all() for ranked in folds):
        return None
    ranked = folds[0]
    if len(folds) > 1:
        by_rank = [fold.sum(axis=1) for fold in folds]
        quantiles = [(np.cumsum(mass) - mass / 2) / max(mass.sum(), 1) for mass in by_rank]
        ranks = ranks_of(np.concatenate(quantiles))
        ranked = np.stack([np.bincount(ranks, mass) for mass in np.concatenate(folds).T], axis=1)
    running = np.cumsum(ranked, axis=0)
    negatives, positives = (running / running[-1]).T
    return float(np.abs(negatives - positives).max())


def _against_the_rest(table: ClassTable, positive: int) -> Floats:
    """Return (ranks, 2) mass for `auc_within`, ranked by the probability of class `positive`."""
    assert table.probabilities is not None
    ranks = ranks_of(table.probabilities[:, positive])
    cells = table.counts if table.weights is None else table.weights
    positives = cells[:, positive]
    sums = [np.bincount(ranks, mass) for mass in (cells.sum(axis=1) - positives, positives)]
    return np.stack(sums, axis=1)


def error_metrics(parts: Sequence[ErrorSums]) -> RegressionMetrics:
    """Return the metrics of all the parts' rows together."""
    rows = sum(part.rows for part in parts)
    mass = sum(part.mass for part in parts)
    mean = sum(part.mass * part.mean for part in parts) / mass if len(parts) > 1 else parts[0].mean
    variation = sum(
        part.variation + part.mass * np.square(part.mean - mean).item() for part in parts
    )
    absolute = sum(part.absolute for part in parts)
    squared = sum(part.squared for part in parts)
    r2 = 1 - squared / variation if variation and _targets_vary(parts) else None
    estimated = any(part.spread > 0 for part in parts)
    return RegressionMetrics(rows, r2, absolute / mass, (squared / mass) ** 0.5, estimated)


def count_metrics(parts: Sequence[DevianceSums]) -> CountMetrics:
    """Return the metrics of all the parts' rows together."""
    counts = sum(part.counts for part in parts)
    mass = sum(part.mass for part in parts)
    # The tables' rounding can take a perfect fit's deviance just below 0.
    deviance = max(math.fsum(part.deviance for part in parts), 0.0)
    d2 = None
    if counts:
        saturated = math.fsum(part.saturated for part in parts)
        of_one_rate = 2 * (saturated - counts * math.log(counts / mass))
        if of_one_rate > 1e-10 * counts:  # Less than that is rounding.
            d2 = 1 - deviance / of_one_rate
    rows = sum(part.rows for part in parts)
    return CountMetrics(rows, None, None, None, False, d2=d2, deviance=deviance / mass)


def _targets_vary(parts: Sequence[ErrorSums]) -> bool:
    """Whether the parts' targets differ by more than rounding explains.

    Within a part, equal targets have no variation at all. Between parts their means may differ,
    because each fold of boosting rounds targets to steps of its own, of up to 1 / `DEVIATION`.
    """
    if any(part.variation > part.spread for part in parts):
        return True
    means = [part.mean for part in parts if part.rows]
    return max(means) - min(means) > 1 / DEVIATION

"""Metrics from small tables that add up over rows. No row's own prediction is needed, or known.

Every row counts once here, whatever its weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.gradients import STEP_BITS, STEPS, probabilities_of, steps_of
from vertree.core.tree.objectives import Target, brier_errors, likeliest
from vertree.core.tree.tree import Node, sums_of

MOST_RANKED_CLASSES = 32
"""With more classes than this, none gets an AUC."""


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
    """(classes,): the training rows' shares, each count raised by one, for the relative errors."""

    @classmethod
    def of_leaves(cls, counts: Ints, root: Node, target: Target) -> "ClassTable":
        """From the (leaves, classes) counts of rows in a single tree."""
        objective = target.objective()
        probabilities = objective.values(sums_of(root.leaves()))
        seen = root.sums[: target.classes]
        instances = seen / seen.sum() * objective.instances(root.sums)
        prior = (instances + 1) / (instances + 1).sum()
        return cls(counts, likeliest(probabilities), probabilities, prior)

    @classmethod
    def of_steps(cls, counts: Ints) -> "ClassTable":
        """From `step_counts`."""
        if counts.shape[1] != 2:
            return cls(counts, np.arange(len(counts)), None)
        verdicts, steps = np.divmod(np.arange(2 * STEPS), STEPS)
        middles = (2 * steps + 1 - STEPS) << STEP_BITS - 1
        return cls(counts, verdicts, probabilities_of(middles[None], 2))


@dataclass(frozen=True)
class ErrorSums:
    """Over some rows of a regression, on the scale from 0 to 1 that the coordinator sees."""

    rows: int
    mean: float
    variation: float
    """The targets' squared distances from their mean."""
    absolute: float
    squared: float
    estimated: bool = False

    @classmethod
    def of(cls, moments: Sequence[int], origin: float, unit: float) -> "ErrorSums":
        """From `error_moments` in steps of `unit` from `origin`."""
        rows, total, squares, absolute, squared = moments
        variation = float(squares - Fraction(total**2, max(rows, 1)))
        mean = origin + unit * total / max(rows, 1)
        return cls(rows, mean, variation * unit**2, absolute * unit, squared * unit**2)

    @classmethod
    def of_values(cls, actual: Floats, predicted: Floats) -> "ErrorSums":
        """From (rows,) values, and in their units."""
        # Sorted, so that no sum depends on the order of the rows.
        errors, mean = actual - predicted, float(np.sort(actual).mean())
        sums = ((actual - mean) ** 2, np.abs(errors), errors**2)
        variation, absolute, squared = (float(np.sort(terms).sum()) for terms in sums)
        return cls(len(actual), mean, variation, absolute, squared)

    @classmethod
    def of_levels(cls, counts: Ints, levels: Floats, values: Floats, spread: float) -> "ErrorSums":
        """Estimates from (leaves, levels) counts, the leaves' `values`, and the sum of the rows'
        squared distances from their levels."""
        rows, errors, sizes = int(counts.sum()), levels - values[:, None], counts.sum(axis=0)
        mean = float((levels * sizes).sum()) / max(rows, 1)
        # Exact for no spread, and right for a normal spread about a level that is predicted.
        absolute = float((counts * np.sqrt(errors**2 + 2 / np.pi * spread / max(rows, 1))).sum())
        variation = spread + float(((levels - mean) ** 2 * sizes).sum())
        squared = spread + float((counts * errors**2).sum())
        return cls(rows, mean, variation, absolute, squared, estimated=spread > 0)


Evaluation = ClassTable | ErrorSums


@dataclass(frozen=True)
class ClassMetrics:
    """As Weka defines them. One is None where its denominator is 0, or the tables lack it."""

    rows: int
    correct: int
    accuracy: float
    kappa: float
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
    """Each class against the rest."""
    psi: float | None = None
    """Of a later file: how far its scores have drifted from training."""


@dataclass(frozen=True)
class RegressionMetrics:
    """They are `estimated` if they come from the target's levels, not its values."""

    rows: int
    r2: float | None
    mae: float
    rmse: float
    estimated: bool
    psi: float | None = None

    def scaled(self, factor: float) -> "RegressionMetrics":
        """For a target that is `factor` times as large."""
        return replace(self, mae=self.mae * factor, rmse=self.rmse * factor)


Metrics = ClassMetrics | RegressionMetrics


def measure(parts: Sequence[Evaluation]) -> Metrics:
    """The metrics of one model, or of all folds of a cross-validation together."""
    tables = [part for part in parts if isinstance(part, ClassTable)]
    if tables:
        return class_metrics(tables)
    return error_metrics([part for part in parts if isinstance(part, ErrorSums)])


def rounded(metrics: Metrics) -> Metrics:
    """To three digits. More would let whoever knows every row's error solve for the rows."""
    floats = {key: own for key, own in vars(metrics).items() if isinstance(own, float)}
    floats.pop("accuracy", None)  # It follows from the counts.
    changes: dict[str, Any] = {key: three_digits(own) for key, own in floats.items()}
    if isinstance(metrics, ClassMetrics):
        changes["class_aucs"] = tuple(own and three_digits(own) for own in metrics.class_aucs)
    return replace(metrics, **changes)


def three_digits(value: float) -> float:
    """Rounded to three significant digits."""
    return float(f"{value:.3g}")


def regression_metrics(actual: Floats, predicted: Floats) -> RegressionMetrics:
    """From (rows,) values, in their own units."""
    return error_metrics([ErrorSums.of_values(actual, predicted)])


def cross_table(groups: Ints, classes: Ints, group_count: int, class_count: int) -> Ints:
    """(groups, classes) counts, from each row's group and class."""
    cells = groups.astype(np.int64) * class_count + classes
    return np.bincount(cells, minlength=group_count * class_count).reshape(-1, class_count)


def step_groups(classes: int) -> int:
    """How many groups `step_counts` has."""
    return 2 * STEPS if classes == 2 else classes


def step_counts(scores: Ints, verdicts: Ints, classes: Ints, class_count: int) -> Ints:
    """For `ClassTable.of_steps`, from boosting's (outputs, rows) scores and each row's verdict."""
    groups = step_group_of(scores, verdicts, class_count)
    return cross_table(groups, classes, step_groups(class_count), class_count)


def step_group_of(scores: Ints, verdicts: Ints, class_count: int) -> Ints:
    """(rows,): with two classes a group is a verdict and a step of the score, else a verdict."""
    return verdicts * STEPS + steps_of(scores[0]) if class_count == 2 else verdicts


def error_moments(targets: Ints, predictions: Ints) -> list[int]:
    """The number of rows, Σy, Σy², Σ|e| and Σe², exactly. No value may need more than 41 bits."""
    errors = np.abs(targets - predictions)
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
    high, low = values >> 21, values & 2**21 - 1
    return (_sum(high * high) << 42) + (_sum(high * low) << 22) + _sum(low * low)


def class_metrics(tables: Sequence[ClassTable]) -> ClassMetrics:
    """As in Weka: errors are between probabilities and one-hot labels."""
    counts = np.concatenate([table.counts for table in tables])
    rows, classes = int(counts.sum()), counts.shape[1]
    group, actual = np.nonzero(counts)
    verdicts = np.concatenate([table.verdicts for table in tables])
    pairs, pair = np.unique(actual * classes + verdicts[group], return_inverse=True)
    sizes = np.bincount(pair, counts[group, actual]).astype(int)
    actual, predicted = np.divmod(pairs, classes)
    correct = int(sizes[actual == predicted].sum())
    chance = float(counts.sum(axis=0) @ np.bincount(predicted, sizes, classes)) / rows**2
    mae = rmse = rae = rrse = auc = ks = None
    aucs: tuple[float | None, ...] = ()
    if known := [table.probabilities for table in tables if table.probabilities is not None]:
        probabilities = np.concatenate(known)
        absolute, squared = _probability_errors(counts, probabilities)
        mae, rmse = absolute / rows / classes, (squared / rows / classes) ** 0.5
        if classes == 2:
            ranked = _against_the_rest(counts, probabilities, 1)
            auc, ks = auc_of(ranked), _ks(ranked)
            aucs = auc, auc
        elif classes <= MOST_RANKED_CLASSES:
            aucs = tuple(
                auc_of(_against_the_rest(counts, probabilities, at)) for at in range(classes)
            )
        if priors := [table.prior for table in tables if table.prior is not None]:
            totals = np.stack([table.counts.sum(axis=0) for table in tables])
            prior_absolute, prior_squared = _probability_errors(totals, np.stack(priors))
            rae = absolute / prior_absolute if prior_absolute else None
            rrse = (squared / prior_squared) ** 0.5 if prior_squared else None
    kappa = (correct / rows - chance) / (1 - chance) if chance < 1 else 1.0
    confusion = tuple(zip(actual.tolist(), predicted.tolist(), sizes.tolist(), strict=True))
    return ClassMetrics(
        rows, correct, correct / rows, kappa, mae, rmse, rae, rrse, auc, confusion, ks, aucs
    )


def _probability_errors(counts: Ints, probabilities: Floats) -> tuple[float, float]:
    counts, squared = np.ascontiguousarray(counts), brier_errors(probabilities)
    return float((counts * 2 * (1 - probabilities)).sum()), max(0, float((counts * squared).sum()))


def ranks_of(scores: Floats) -> Ints:
    """Each score's place among the distinct ones. Those that only rounding parts are equal."""
    return np.unique(scores.round(12), return_inverse=True)[1]


def auc_of(ranked: Ints) -> float | None:
    """From the (ranks, 2) counts of negative and positive rows, in rising order of score."""
    if not ranked.sum(axis=0).all():
        return None
    negatives, positives = ranked.T
    beaten = np.cumsum(negatives) - negatives / 2
    return float((positives * beaten).sum() / (positives.sum() * negatives.sum()))


def _ks(ranked: Ints) -> float | None:
    if not ranked.sum(axis=0).all():
        return None
    negatives, positives = (np.cumsum(ranked, axis=0) / ranked.sum(axis=0)).T
    return float(np.abs(negatives - positives).max())


def _against_the_rest(counts: Ints, probabilities: Floats, positive: int) -> Ints:
    """For `auc_of`, in the order of that class's probability."""
    ranks, own = ranks_of(probabilities[:, positive]), counts[:, positive]
    sums = [np.bincount(ranks, rows) for rows in (counts.sum(axis=1) - own, own)]
    return np.stack(sums, axis=1).astype(np.int64)


def error_metrics(parts: Sequence[ErrorSums]) -> RegressionMetrics:
    """Of all these rows together."""
    rows = sum(part.rows for part in parts)
    mean = sum(part.rows * part.mean for part in parts) / rows if len(parts) > 1 else parts[0].mean
    variation = sum(
        part.variation + part.rows * np.square(part.mean - mean).item() for part in parts
    )
    absolute, squared = sum(part.absolute for part in parts), sum(part.squared for part in parts)
    r2, estimated = (
        1 - squared / variation if variation else None,
        any(part.estimated for part in parts),
    )
    return RegressionMetrics(rows, r2, absolute / rows, (squared / rows) ** 0.5, estimated)

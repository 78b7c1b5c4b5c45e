"""Metrics from leaf × class tables. No row's own prediction is needed, or known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.system.arrays import Floats, Ints, run_starts
from vertree.core.tree.tree import Node, Target, likeliest


@dataclass(frozen=True)
class LeafTable:
    """Some labelled rows, sorted into a tree's leaves."""

    counts: Ints
    """(leaves, classes)"""
    spread: float = 0.0
    """Regression: the sum of the rows' squared distances from their levels, on the [0, 1] scale."""


@dataclass(frozen=True)
class TestedTree:
    root: Node
    target: Target
    tally: LeafTable
    verdicts: Ints | None = None
    """The class that each leaf predicts, where a threshold overrules the likeliest."""

    @property
    def predicted(self) -> Ints:
        return likeliest(self.outcomes) if self.verdicts is None else self.verdicts

    @property
    def outcomes(self) -> Floats:
        return self.target.outcomes(self.root.leaf_counts())


@dataclass(frozen=True)
class ClassMetrics:
    rows: int
    correct: int
    accuracy: float
    kappa: float
    mae: float
    rmse: float
    rae: float | None
    rrse: float | None
    auc: float | None
    confusion: tuple[tuple[int, int, int], ...]
    """(actual, predicted, rows), for the pairs that occur."""


@dataclass(frozen=True)
class RegressionMetrics:
    rows: int
    r2: float | None
    mae: float
    rmse: float
    estimated: bool

    def scaled(self, factor: float) -> "RegressionMetrics":
        return replace(self, mae=self.mae * factor, rmse=self.rmse * factor)


Metrics = ClassMetrics | RegressionMetrics


def score(trials: Sequence[TestedTree]) -> Metrics:
    """The scores of one tree, or of all folds of a cross-validation together."""
    return _class_scores(trials) if trials[0].target.levels is None else _error_scores(trials)


def regression_metrics(actual: Floats, predicted: Floats) -> RegressionMetrics:
    squared, variance = float(np.mean((actual - predicted) ** 2)), float(np.var(actual))
    r2 = 1 - squared / variance if variance else None
    return RegressionMetrics(
        len(actual), r2, float(np.abs(actual - predicted).mean()), squared**0.5, False
    )


def brier_errors(probabilities: Floats) -> Floats:
    """(nodes, classes): the squared error of a node's probabilities for a row of each class."""
    return np.asarray(1 - 2 * probabilities + (probabilities**2).sum(axis=1, keepdims=True))


def _class_scores(trials: Sequence[TestedTree]) -> ClassMetrics:
    """As in Weka: errors are between probabilities and one-hot labels, and relative errors
    compare with the training rows' class shares, each count raised by one."""
    counts = np.concatenate([trial.tally.counts for trial in trials])
    outcomes = np.concatenate([trial.outcomes for trial in trials])
    rows, classes = int(counts.sum()), counts.shape[1]
    leaf, actual = np.nonzero(counts)
    of_leaf = np.concatenate([trial.predicted for trial in trials])
    pairs, pair = np.unique(actual * classes + of_leaf[leaf], return_inverse=True)
    sizes = np.bincount(pair, counts[leaf, actual]).astype(int)
    actual, predicted = np.divmod(pairs, classes)
    correct = int(sizes[actual == predicted].sum())
    chance = float(counts.sum(axis=0) @ np.bincount(predicted, sizes, classes)) / rows**2
    absolute, squared = _probability_errors(counts, outcomes)
    priors = np.stack([(t.root.counts + 1) / (t.root.rows + classes) for t in trials])
    totals = np.stack([trial.tally.counts.sum(axis=0) for trial in trials])
    prior_absolute, prior_squared = _probability_errors(totals, priors)
    return ClassMetrics(
        rows=rows,
        correct=correct,
        accuracy=correct / rows,
        kappa=(correct / rows - chance) / (1 - chance) if chance < 1 else 1.0,
        mae=absolute / rows / classes,
        rmse=(squared / rows / classes) ** 0.5,
        rae=absolute / prior_absolute if prior_absolute else None,
        rrse=(squared / prior_squared) ** 0.5 if prior_squared else None,
        auc=_auc(counts, outcomes[:, 1]) if classes == 2 else None,
        confusion=tuple(zip(actual.tolist(), predicted.tolist(), sizes.tolist(), strict=True)),
    )


def _probability_errors(counts: Ints, probabilities: Floats) -> tuple[float, float]:
    squared = brier_errors(probabilities)
    return float((counts * 2 * (1 - probabilities)).sum()), max(0, float((counts * squared).sum()))


def _auc(counts: Ints, second_class: Floats) -> float | None:
    if not counts.sum(axis=0).all():
        return None
    ranks = np.unique(second_class.round(12), return_inverse=True)[1]
    order = np.argsort(ranks)
    negatives, positives = np.add.reduceat(counts[order], run_starts(ranks[order])).T
    beaten = np.cumsum(negatives) - negatives / 2
    return float(positives @ beaten / (positives.sum() * negatives.sum()))


def _error_scores(trials: Sequence[TestedTree]) -> RegressionMetrics:
    rows = sum(int(trial.tally.counts.sum()) for trial in trials)
    spread = sum(trial.tally.spread for trial in trials)
    squared, absolute, levels, sizes = spread, 0.0, [], []
    for trial in trials:
        counts, errors = trial.tally.counts, np.array(trial.target.levels) - trial.outcomes
        squared += float((counts * errors**2).sum())
        # Exact for no spread, and right for a normal spread about a level that is predicted.
        absolute += float((counts * np.sqrt(errors**2 + 2 / np.pi * spread / rows)).sum())
        levels += list(trial.target.levels or ())
        sizes += counts.sum(axis=0).tolist()
    variation = spread + float((np.array(levels) - np.average(levels, weights=sizes)) ** 2 @ sizes)
    r2 = 1 - squared / variation if variation else None
    return RegressionMetrics(
        rows, r2, absolute / rows, (squared / rows) ** 0.5, estimated=spread > 0
    )

"""Metrics from leaf × class tables. No row's own prediction is needed, or known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.system.arrays import Floats, Ints, run_starts
from vertree.core.tree.objectives import Target, brier_errors, likeliest
from vertree.core.tree.tree import Node, leaf_outcomes


@dataclass(frozen=True)
class LeafTable:
    """Some labelled rows, sorted into a tree's leaves."""

    counts: Ints
    """(leaves, classes)"""
    spread: float = 0.0
    """Regression: the sum of the rows' squared distances from their levels, on the [0, 1] scale."""


@dataclass(frozen=True)
class TestedTree:
    """A tree, and the rows on which it is measured."""

    root: Node
    target: Target
    table: LeafTable
    verdicts: Ints | None = None
    """The class that each leaf predicts, where a threshold overrules the likeliest."""

    @property
    def predicted(self) -> Ints:
        """(leaves,): the class that each leaf predicts."""
        return likeliest(self.outcomes) if self.verdicts is None else self.verdicts

    @property
    def outcomes(self) -> Floats:
        """(leaves, outputs): class probabilities, or a value on the [0, 1] scale."""
        return leaf_outcomes(self.root, self.target)


@dataclass(frozen=True)
class ClassMetrics:
    """As Weka defines them. A ratio is None where its denominator is 0."""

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
    """They are `estimated` if they come from the target's levels, not its values."""

    rows: int
    r2: float | None
    mae: float
    rmse: float
    estimated: bool

    def scaled(self, factor: float) -> "RegressionMetrics":
        """For a target that is `factor` times as large."""
        return replace(self, mae=self.mae * factor, rmse=self.rmse * factor)


Metrics = ClassMetrics | RegressionMetrics


def measure(trees: Sequence[TestedTree]) -> Metrics:
    """The metrics of one tree, or of all folds of a cross-validation together."""
    return _class_metrics(trees) if trees[0].target.levels is None else _level_metrics(trees)


def regression_metrics(actual: Floats, predicted: Floats) -> RegressionMetrics:
    """Exact, from (rows,) values."""
    squared, variance = float(np.mean((actual - predicted) ** 2)), float(np.var(actual))
    r2 = 1 - squared / variance if variance else None
    return RegressionMetrics(
        len(actual), r2, float(np.abs(actual - predicted).mean()), squared**0.5, False
    )


def _class_metrics(trees: Sequence[TestedTree]) -> ClassMetrics:
    """As in Weka: errors are between probabilities and one-hot labels, and relative errors
    compare with the training rows' class shares, each count raised by one."""
    counts = np.concatenate([tree.table.counts for tree in trees])
    outcomes = np.concatenate([tree.outcomes for tree in trees])
    rows, classes = int(counts.sum()), counts.shape[1]
    leaf, actual = np.nonzero(counts)
    of_leaf = np.concatenate([tree.predicted for tree in trees])
    pairs, pair = np.unique(actual * classes + of_leaf[leaf], return_inverse=True)
    sizes = np.bincount(pair, counts[leaf, actual]).astype(int)
    actual, predicted = np.divmod(pairs, classes)
    correct = int(sizes[actual == predicted].sum())
    chance = float(counts.sum(axis=0) @ np.bincount(predicted, sizes, classes)) / rows**2
    absolute, squared = _probability_errors(counts, outcomes)
    priors = np.stack([(tree.root.sums + 1) / (tree.root.sums.sum() + classes) for tree in trees])
    totals = np.stack([tree.table.counts.sum(axis=0) for tree in trees])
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


def _level_metrics(trees: Sequence[TestedTree]) -> RegressionMetrics:
    rows = sum(int(tree.table.counts.sum()) for tree in trees)
    spread = sum(tree.table.spread for tree in trees)
    squared, absolute, levels, sizes = spread, 0.0, [], []
    for tree in trees:
        counts, errors = tree.table.counts, np.array(tree.target.levels) - tree.outcomes
        squared += float((counts * errors**2).sum())
        # Exact for no spread, and right for a normal spread about a level that is predicted.
        absolute += float((counts * np.sqrt(errors**2 + 2 / np.pi * spread / rows)).sum())
        levels += list(tree.target.levels or ())
        sizes += counts.sum(axis=0).tolist()
    variation = spread + float((np.array(levels) - np.average(levels, weights=sizes)) ** 2 @ sizes)
    r2 = 1 - squared / variation if variation else None
    return RegressionMetrics(
        rows, r2, absolute / rows, (squared / rows) ** 0.5, estimated=spread > 0
    )

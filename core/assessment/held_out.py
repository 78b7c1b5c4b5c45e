"""One model on one fold's held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.assessment.pooling import evened_out
from vertree.core.assessment.savings import Savings
from vertree.core.assessment.tallies import (
    SUBSAMPLES,
    ClassRows,
    Errors,
    HeldOutTally,
    Strata,
    TrainingTally,
)
from vertree.core.system.arrays import Ints
from vertree.core.tree.metrics import ClassTable, Evaluation, Metrics, measure
from vertree.core.tree.objectives import Target
from vertree.core.tree.tree import Node, shape_of, sums_of


@dataclass(frozen=True)
class ClassResults:
    """A classification's held-out rows, with the table of what the model predicts for them."""

    table: ClassTable
    groups: Ints
    """(rows,): each row's place in the table."""
    rows: ClassRows


Results = ClassResults | Errors


@dataclass(frozen=True)
class HeldOut:
    """Everything that one fold's held-out rows show about a model."""

    results: Results
    strata: Strata | None
    """The rows grouped by the second class's probability, or by the predicted number.
    It is None with more than two classes."""
    savings: Savings

    @classmethod
    def of_tree(
        cls, tally: HeldOutTally, leaf_sums: Ints | None, root: Node, target: Target, columns: int
    ) -> "HeldOut":
        """Assess the single tree `root`, grown on this many `columns`, from its held-out tally.

        `leaf_sums` holds the held-out rows' (statistics, leaves) sums. It is None if those are
        simply the tally's counts by class.
        """
        results = results_of(tally, root, target)
        objective = target.objective()
        if leaf_sums is None:
            assert isinstance(results, ClassResults)
            leaf_sums = results.table.counts.T
        leaf_sums = as_pooled(root, target, leaf_sums)
        strata = class_strata(results)
        if not target.classes:
            rows = objective.rows(leaf_sums)
            values = objective.values(sums_of(root.leaves()))[:, 0]
            means = leaf_sums[0] / np.maximum(leaf_sums[1], 1) / target.top
            mass = leaf_sums[1].astype(float)
            weights = mass if objective.is_weighted else None
            strata = Strata(rows.astype(float), mass * values, mass * means, weights=weights)
        return cls(results, strata, Savings.of_tree(root, objective, leaf_sums, columns))

    @classmethod
    def of_ensemble(cls, tally: HeldOutTally, savings: Savings, target: Target) -> "HeldOut":
        """Assess a boosted model, from the tally of its held-out rows and its savings on them."""
        results = results_of(tally, None, target)
        return cls(
            results, tally.strata if isinstance(tally, Errors) else class_strata(results), savings
        )


@dataclass(frozen=True)
class OnTraining:
    """What the rows that trained a model show about it."""

    tally: TrainingTally
    savings: Savings | None = None
    """A single tree has None, since its savings follow from its own sums."""


def as_pooled(root: Node, target: Target, leaf_sums: Ints) -> Ints:
    """Keep of held-out rows' (statistics, leaves) sums just what every protocol may show."""
    are_counts = target.classes and target.row_weight is None
    return leaf_sums if are_counts else evened_out(shape_of(root), leaf_sums)


def results_of(tally: HeldOutTally, single_tree: Node | None, target: Target) -> Results:
    """Add the model's predictions to a tally. `single_tree` is None for a boosted model."""
    if isinstance(tally, Errors):
        return tally
    return ClassResults(*tally.table(single_tree, target), tally)


def metrics_of(folds: Sequence[Results]) -> Metrics:
    """Return the metrics of all the folds' rows together."""
    parts = list[Evaluation]()
    for fold in folds:
        parts += fold.subsamples if isinstance(fold, Errors) else [fold.table]
    return measure(parts)


def subsample_sizes(results: Results) -> Ints:
    """Return the number of rows in each subsample, as a (subsamples,) array."""
    if isinstance(results, Errors):
        return np.array([part.rows for part in results.subsamples])
    return np.bincount(results.rows.subsamples, minlength=SUBSAMPLES)


def rows_in(results: Results) -> int:
    """Return the number of rows that the results cover."""
    return int(subsample_sizes(results).sum())


def class_strata(results: Results) -> Strata | None:
    """Group the rows by the second class's probability, if there are just two classes."""
    if isinstance(results, Errors) or results.table.counts.shape[1] != 2:
        return None
    table = results.table
    assert table.probabilities is not None
    rows = table.counts.sum(axis=1).astype(float)
    mass = table.mass.sum(axis=1)
    weights = None if table.weights is None else mass
    return Strata(rows, mass * table.probabilities[:, 1], table.mass[:, 1], weights=weights)

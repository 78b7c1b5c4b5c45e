"""One model on one fold's held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.assessment.savings import Savings
from vertree.core.assessment.tallies import SUBSAMPLES, ClassRows, Errors, HeldOutTally, Strata
from vertree.core.system.arrays import Ints
from vertree.core.tree.metrics import ClassTable, Evaluation, Metrics, measure
from vertree.core.tree.objectives import Target
from vertree.core.tree.tree import Node, sums_of


@dataclass(frozen=True)
class ClassResults:
    """Of a classification."""

    table: ClassTable
    groups: Ints
    """(rows,): each row's place in the table."""
    rows: ClassRows


Results = ClassResults | Errors


@dataclass(frozen=True)
class HeldOut:
    """All that the rows show."""

    results: Results
    strata: Strata | None
    """By the second class's probability, or by the predicted number. More classes have none."""
    savings: Savings

    @classmethod
    def of_tree(
        cls, tally: HeldOutTally, leaf_sums: Ints | None, root: Node, target: Target, columns: int
    ) -> "HeldOut":
        """The (statistics, leaves) `leaf_sums` are None where they are the tally's own counts."""
        results, objective = results_of(tally, root, target), target.objective()
        if leaf_sums is None:
            assert isinstance(results, ClassResults)
            leaf_sums = results.table.counts.T
        strata = _class_strata(results)
        if not target.classes:
            rows, values = objective.rows(leaf_sums), objective.values(sums_of(root.leaves()))[:, 0]
            means = leaf_sums[0] / np.maximum(leaf_sums[1], 1) / target.top
            strata = Strata(rows.astype(float), rows * values, rows * means)
        return cls(results, strata, Savings.of_tree(root, objective, leaf_sums, columns))

    @classmethod
    def of_ensemble(cls, tally: HeldOutTally, savings: Savings, target: Target) -> "HeldOut":
        """For a boosted model."""
        results = results_of(tally, None, target)
        return cls(
            results, tally.strata if isinstance(tally, Errors) else _class_strata(results), savings
        )


def results_of(tally: HeldOutTally, single_tree: Node | None, target: Target) -> Results:
    """A tally with what the model predicts for its rows."""
    if isinstance(tally, Errors):
        return tally
    return ClassResults(*tally.table(single_tree, target), tally)


def metrics_of(folds: Sequence[Results]) -> Metrics:
    """Of all these folds' rows together."""
    parts = list[Evaluation]()
    for own in folds:
        parts += own.subsamples if isinstance(own, Errors) else [own.table]
    return measure(parts)


def subsample_sizes(results: Results) -> Ints:
    """(subsamples,): the number of rows in each."""
    if isinstance(results, Errors):
        return np.array([part.rows for part in results.subsamples])
    return np.bincount(results.rows.subsamples, minlength=SUBSAMPLES)


def rows_in(results: Results) -> int:
    """Their number."""
    return int(subsample_sizes(results).sum())


def _class_strata(results: Results) -> Strata | None:
    if isinstance(results, Errors) or results.table.counts.shape[1] != 2:
        return None
    table = results.table
    assert table.probabilities is not None
    rows = table.counts.sum(axis=1).astype(float)
    return Strata(rows, rows * table.probabilities[:, 1], table.counts[:, 1].astype(float))

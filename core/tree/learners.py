"""ID3, CART and C4.5. Each is two pure functions: `propose` for a column, `choose` among all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from vertree.core.errors import RefusalError
from vertree.core.settings.options import Options
from vertree.core.settings.training import LEARNERS, CriterionName, TreeSettings
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tree import objectives, pruning
from vertree.core.tree.candidates import Candidates, Decision
from vertree.core.tree.exact import first_greatest
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.objectives import TIE, Entropy, Impurity, IntegerEntropy, Objective, Target
from vertree.core.tree.splitting import SplitFinder
from vertree.core.tree.tree import Node, Schema

NO_COLUMN = -1

Proposer = Callable[[Histogram, ColumnShape], Candidates]
"""Takes a column's histogram and `ColumnShape`, and returns its best split of each node."""


@dataclass(frozen=True)
class BaseLearner(ABC):
    """What the grower needs of an algorithm, for a single tree or for boosting."""

    settings: TreeSettings
    schema: Schema
    criteria: ClassVar[tuple[CriterionName, ...]] = ()
    """The criteria that a user may choose. The first is the default."""
    options: ClassVar[type[Options]] = Options
    """The learner's own settings, which go under `[tree]`. Their values are `settings.options`."""
    resolution: ClassVar[float] = 0.0
    """No cut falls between a node's neighbouring values if they are this close."""

    @property
    @abstractmethod
    def objective(self) -> Objective:
        """The objective, which says what the statistics mean."""

    @abstractmethod
    def is_open(self, node: Node) -> bool:
        """Whether a split of this node is to be looked for."""

    @abstractmethod
    def proposer(self, totals: Ints, settled: Flags | None) -> Proposer:
        """Return the function that finds a column's best split of each node in a batch.

        `totals` holds the nodes' (statistics, nodes) sums. The nodes that the (nodes,) flags
        `settled` mark need no search.
        """

    @abstractmethod
    def choose(self, columns: Sequence[Candidates]) -> Ints:
        """Return each node's winning column, or `NO_COLUMN`, as a (nodes,) array."""

    @abstractmethod
    def decision(self, candidates: Candidates, node: int, column: int) -> Decision:
        """Return the split of `node`, given the `candidates` of the `column` that won it."""

    def tidy(self, root: Node) -> Node:
        """Return the grown tree after the clean-up that the learner does even without pruning."""
        return root

    @property
    def most_branches(self) -> int:
        """A bound on the branches of any split, which does not depend on what wins."""
        return 2

    def cells(self, totals: Ints, shape: ColumnShape) -> Ints:
        """(nodes,): a bound on the cells of one column that are worked on for each node."""
        return np.minimum(self.objective.rows(totals), shape.bins)

    def best_column(self, columns: Sequence[Candidates], above: float, tie: Floats | float) -> Ints:
        """Return each node's first column with the highest gain, as a (nodes,) array.

        A node whose highest gain does not exceed `above` gets `NO_COLUMN`. Gains within `tie` of
        the highest are compared exactly, if the objective has exact fractions.
        """
        gains = np.stack([column.gain for column in columns])
        top = gains.max(axis=0)
        tied = (gains >= top - (tie + self.objective.slack)) & (top > above)
        winners = np.where(top > above, tied.argmax(axis=0), NO_COLUMN)
        tied &= tied.sum(axis=0) > 1
        if not tied.any():
            return winners
        rivals = [
            column.branches.where(flags[column.branches.node])
            for column, flags in zip(columns, tied, strict=True)
        ]
        sizes = np.concatenate([rival.sizes for rival in rivals])
        branches = np.hstack([rival.sums for rival in rivals])
        merits = self.objective.split_merits(branches, np.cumsum(sizes) - sizes)
        if merits is None:
            return winners
        numerators, denominators = merits
        column, node = np.nonzero(tied)
        order = np.argsort(node, kind="stable")
        best = order[first_greatest((numerators[order], denominators[order]), node[order])]
        winners[node[best]] = column[best]
        return winners


class Learner(BaseLearner):
    """An algorithm for a single tree, which sees nothing but histograms."""

    criteria: ClassVar[tuple[CriterionName, ...]] = ("gini", "entropy")
    does_regression: ClassVar[bool] = False
    tie: ClassVar[float] = TIE

    @abstractmethod
    def propose(self, finder: SplitFinder, histogram: Histogram, shape: ColumnShape) -> Candidates:
        """Return one column's best split of each node, found by `finder` in its histogram."""

    @property
    def most_branches(self) -> int:
        """A bound on any split's branches: by default, the most bins of a categorical column."""
        return max([2, *(shape.bins for shape in self.schema.columns if not shape.ordered)])

    @cached_property
    def objective(self) -> Impurity:
        """What the target and the criterion make of the statistics."""
        assert isinstance(self.schema.target, Target)
        return self.schema.target.objective(self.settings.chosen_criterion)

    def is_open(self, node: Node) -> bool:
        """Return whether the node is shallow enough, large enough and impure enough to split."""
        return (
            bool(self.schema.columns)
            and node.depth < (self.settings.max_depth or np.inf)
            and int(self.objective.rows(node.sums)) >= 2 * self.settings.min_leaf
            and not self.objective.is_pure(node.sums)
        )

    def proposer(self, totals: Ints, settled: Flags | None) -> Proposer:
        """Return `propose`, bound to a finder for nodes with these (statistics, nodes) sums."""
        finder = SplitFinder(self.objective, totals, self.settings.min_leaf, self.tie, settled)
        return partial(self.propose, finder)

    def decision(self, candidates: Candidates, node: int, column: int) -> Decision:
        """Return the split of `node`. Values that none of its rows has take the largest branch."""
        return candidates.decision(node, column, self.schema.columns[column], self.objective)

    def first_best(self, scores: Floats, above: float) -> Ints:
        """Return each node's first best column by (columns, nodes) `scores`, as a (nodes,) array.

        A node whose best score does not exceed `above` gets `NO_COLUMN`.
        """
        best = scores.max(axis=0)
        return np.where(best > above, np.argmax(scores >= best - self.tie, axis=0), NO_COLUMN)


class Id3(Learner):
    """Quinlan's first learner, with thresholds for ordered columns."""

    criteria = ("entropy", "gini")

    def propose(self, finder: SplitFinder, histogram: Histogram, shape: ColumnShape) -> Candidates:
        """Propose a threshold for an ordered column, or else a branch for each category."""
        return (
            finder.thresholds(histogram, shape)[0] if shape.ordered else finder.multiway(histogram)
        )

    def choose(self, columns: Sequence[Candidates]) -> Ints:
        """Choose each node's column with the highest gain, provided that the gain is positive."""
        return self.best_column(columns, above=self.tie, tie=self.tie)


class Cart(Learner):
    """Breiman's binary trees."""

    does_regression = True

    @cached_property
    def objective(self) -> Impurity:
        """The criterion's objective. Integers decide under entropy too, so that `mpc` can agree."""
        target = self.schema.target
        assert isinstance(target, Target)
        objective = target.objective(self.settings.chosen_criterion)
        if isinstance(objective, Entropy):
            return IntegerEntropy(target.weights, target.row_weight)
        return objective

    def propose(self, finder: SplitFinder, histogram: Histogram, shape: ColumnShape) -> Candidates:
        """Propose a threshold for an ordered column, or else two subsets of the categories."""
        return (
            finder.thresholds(histogram, shape)[0]
            if shape.ordered
            else finder.subsets(histogram, shape)
        )

    def choose(self, columns: Sequence[Candidates]) -> Ints:
        """Choose each node's column with the highest gain.

        Even a gain of zero wins, since it may open the way to later gains, as in exclusive or.
        """
        return self.best_column(columns, above=-np.inf, tie=self.tie)

    def tidy(self, root: Node) -> Node:
        """Take back the splits that led to no gain after all."""
        return pruning.drop_idle_splits(root, self.objective)

    @property
    def most_branches(self) -> int:
        """Every split has two branches."""
        return 2


class C45(Learner):
    """Quinlan's release 8, with the tolerances of Weka's J48."""

    criteria = ("gain_ratio",)
    tie = 1e-6
    resolution = 1e-5

    def propose(self, finder: SplitFinder, histogram: Histogram, shape: ColumnShape) -> Candidates:
        """Propose a threshold with a corrected gain for an ordered column.

        Categories get a branch each, or under `binary` one of them is set against the rest.
        """
        if not shape.ordered:
            return (
                finder.one_against_rest(histogram)
                if self.settings.binary
                else finder.multiway(histogram)
            )
        instances = self.objective.instances(finder.totals)
        width = self.objective.width
        classes = width - 1 if self.objective.is_weighted else width
        fewest = np.minimum(0.1 * instances / classes, 25) - self.tie
        best, cuts = finder.thresholds(histogram, shape, fewest)
        # The best of many cuts looks good by chance, so it pays for the bits that name it.
        gain = best.gain - np.log2(np.maximum(cuts, 1)) / instances
        return replace(best, gain=np.where(gain > self.tie, gain, -np.inf))

    def choose(self, columns: Sequence[Candidates]) -> Ints:
        """Choose each node's column with the highest gain ratio, of those with at least average
        gain."""
        gains = np.stack([column.gain for column in columns])
        instances = self.objective.instances(np.array(self.schema.totals))
        many_valued = np.array(
            [
                not shape.ordered and shape.missing >= 0.3 * instances
                for shape in self.schema.columns
            ]
        )
        averaged = np.isfinite(gains) & (~many_valued | many_valued.all())[:, None]
        voters = averaged.sum(axis=0)
        average = np.where(averaged, gains, 0).sum(axis=0) / np.maximum(voters, 1)
        eligible = (gains >= average - 1e-3) & (voters > 0)
        ratios = gains / np.stack([self._split_information(column) for column in columns])
        return self.first_best(np.where(eligible, ratios, -np.inf), above=self.tie)

    def tidy(self, root: Node) -> Node:
        """Take back the splits that save no training errors."""
        return pruning.collapse(root, self.objective)

    @property
    def most_branches(self) -> int:
        """A split has two branches under `binary`, and otherwise up to one for each category."""
        return 2 if self.settings.binary else super().most_branches

    def _split_information(self, column: Candidates) -> Floats:
        """Return the (nodes,) entropy of the branches' weights, which divides the gain ratio."""
        node = column.branches.node
        nodes = len(column.gain)
        mass = self.objective.weight(column.branches.sums)
        fractions = mass / np.bincount(node, mass, nodes)[node]
        return np.maximum(np.bincount(node, -objectives.x_log_x(fractions), nodes), TIE)


def learner_for(settings: TreeSettings, schema: Schema) -> Learner:
    """Return the learner of a single tree. Raise `RefusalError` if the settings do not suit the
    target."""
    kind: type[Learner] = LEARNERS[settings.learner]
    if isinstance(schema.target, Target) and not schema.target.classes:
        remedy = 'or set task = "classification" if the label\'s numbers name classes'
        if not kind.does_regression:
            raise RefusalError(f"{settings.learner} cannot do regression; use cart, {remedy}")
        if settings.criterion == "entropy":
            raise RefusalError(f"regression uses squared error; leave criterion out, {remedy}")
        if settings.prune == "pessimistic":
            raise RefusalError(f"pessimistic pruning needs classes; use cost_complexity, {remedy}")
    return kind(settings, schema)

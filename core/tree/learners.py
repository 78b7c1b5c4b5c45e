"""ID3, CART and C4.5. Each is two pure functions: `propose` for a column, `choose` among all."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from vertree.core.errors import RefusalError
from vertree.core.settings.options import Options
from vertree.core.settings.training import LEARNERS, CriterionName, TreeSettings
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree import objectives, pruning
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.objectives import TIE, Objective
from vertree.core.tree.splitting import SplitFinder
from vertree.core.tree.tree import Node, Schema

NO_COLUMN = -1


@dataclass(frozen=True)
class Learner(ABC):
    """An algorithm that sees only histograms, and so works under any protocol that builds them."""

    settings: TreeSettings
    schema: Schema
    criteria: ClassVar[tuple[CriterionName, ...]] = ("gini", "entropy")
    """Those that a user may choose. The first is the default."""
    options: ClassVar[type[Options]] = Options
    """Its own settings, which go under `[tree]`. Their values are `settings.options`."""
    does_regression: ClassVar[bool] = False
    tie: ClassVar[float] = TIE
    resolution: ClassVar[float] = 0.0
    """No cut falls between a node's neighbouring values if they are this close."""

    @abstractmethod
    def propose(self, finder: SplitFinder, histogram: Histogram, shape: ColumnShape) -> Candidates:
        """One column's best split of each node."""

    @abstractmethod
    def choose(self, columns: Sequence[Candidates]) -> Ints:
        """(nodes,): each node's winning column, or `NO_COLUMN`."""

    def tidy(self, root: Node) -> Node:
        """What the learner does to its grown tree even when nobody asks for pruning."""
        return root

    @property
    def most_branches(self) -> int:
        """A bound on the branches of any split, which does not depend on what wins."""
        return max([2, *(shape.bins for shape in self.schema.columns if not shape.ordered)])

    @cached_property
    def objective(self) -> Objective:
        """What the target and the criterion make of the statistics."""
        return self.schema.target.objective(self.settings.chosen_criterion)

    def is_open(self, node: Node) -> bool:
        """Whether a split of this node is to be looked for."""
        return (
            bool(self.schema.columns)
            and node.depth < (self.settings.max_depth or np.inf)
            and int(self.objective.rows(node.sums)) >= 2 * self.settings.min_leaf
            and not self.objective.is_pure(node.sums)
        )

    def finder(self, totals: Ints) -> SplitFinder:
        """For nodes with these (statistics, nodes) sums."""
        return SplitFinder(self.objective, totals, self.settings.min_leaf, self.tie)

    def first_best(self, scores: Floats, above: float) -> Ints:
        """From (columns, nodes) scores to each node's first best column, if that is `above`."""
        best = scores.max(axis=0)
        return np.where(best > above, np.argmax(scores >= best - self.tie, axis=0), NO_COLUMN)


class Id3(Learner):
    """Quinlan's first learner, with thresholds for ordered columns."""

    criteria = ("entropy", "gini")

    def propose(self, finder: SplitFinder, histogram: Histogram, shape: ColumnShape) -> Candidates:
        """A threshold, or a branch for each category."""
        return (
            finder.thresholds(histogram, shape)[0] if shape.ordered else finder.multiway(histogram)
        )

    def choose(self, columns: Sequence[Candidates]) -> Ints:
        """The highest gain, if there is any."""
        return self.first_best(np.stack([column.gain for column in columns]), above=self.tie)


class Cart(Learner):
    """Breiman's binary trees."""

    does_regression = True

    def propose(self, finder: SplitFinder, histogram: Histogram, shape: ColumnShape) -> Candidates:
        """A threshold, or two subsets of the categories."""
        return (
            finder.thresholds(histogram, shape)[0]
            if shape.ordered
            else finder.subsets(histogram, shape)
        )

    def choose(self, columns: Sequence[Candidates]) -> Ints:
        """The highest gain, even zero: that may open the way to more, as in exclusive or."""
        return self.first_best(np.stack([column.gain for column in columns]), above=-np.inf)

    def tidy(self, root: Node) -> Node:
        """Take back the splits that led to no gain after all."""
        return pruning.drop_idle_splits(root, self.objective)

    @property
    def most_branches(self) -> int:
        """Always two."""
        return 2


class C45(Learner):
    """Quinlan's release 8, with the tolerances of Weka's J48."""

    criteria = ("gain_ratio",)
    tie = 1e-6
    resolution = 1e-5

    def propose(self, finder: SplitFinder, histogram: Histogram, shape: ColumnShape) -> Candidates:
        """A threshold with a corrected gain, or the categories one by one."""
        if not shape.ordered:
            return (
                finder.one_against_rest(histogram)
                if self.settings.binary
                else finder.multiway(histogram)
            )
        tenth = 0.1 * finder.rows / self.schema.target.classes
        fewest = np.maximum(np.minimum(tenth, 25), self.settings.min_leaf) - self.tie
        best, cuts = finder.thresholds(histogram, shape, fewest)
        # The best of many cuts looks good by chance, so it pays for the bits that name it.
        gain = best.gain - np.log2(np.maximum(cuts, 1)) / finder.rows
        return replace(best, gain=np.where(gain > self.tie, gain, -np.inf))

    def choose(self, columns: Sequence[Candidates]) -> Ints:
        """The highest gain ratio, among the columns of at least average gain."""
        gains = np.stack([column.gain for column in columns])
        many_valued = np.array(
            [
                not shape.ordered and shape.missing >= 0.3 * self.schema.rows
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
        """Two under `binary`."""
        return 2 if self.settings.binary else super().most_branches

    def _split_information(self, column: Candidates) -> Floats:
        node, nodes = column.branches.node, len(column.gain)
        mass = self.objective.weight(column.branches.sums)
        shares = mass / np.bincount(node, mass, nodes)[node]
        return np.maximum(np.bincount(node, -objectives.x_log_x(shares), nodes), TIE)


def learner_for(settings: TreeSettings, schema: Schema) -> Learner:
    """The learner that the settings name, or a `RefusalError` if they do not suit the target."""
    kind: type[Learner] = LEARNERS[settings.learner]
    if schema.target.levels is not None:
        remedy = 'or set task = "classification" if the label\'s numbers name classes'
        if not kind.does_regression:
            raise RefusalError(f"{settings.learner} cannot do regression; use cart, {remedy}")
        if settings.criterion == "entropy":
            raise RefusalError(f"regression uses squared error; leave criterion out, {remedy}")
        if settings.prune == "pessimistic":
            raise RefusalError(f"pessimistic pruning needs classes; use cost_complexity, {remedy}")
    return kind(settings, schema)

"""ID3, CART and C4.5. Each is two pure functions: `propose` for a column, `choose` among all."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from vertree.core.errors import RefusalError
from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree import objectives, pruning
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.splitting import SplitFinder
from vertree.core.tree.tree import TIE, Node, Schema

NO_COLUMN = -1


@dataclass(frozen=True)
class Learner(ABC):
    settings: TreeSettings
    schema: Schema
    tie: ClassVar[float] = TIE

    @abstractmethod
    def propose(self, search: SplitFinder, table: Histogram, shape: ColumnShape) -> Candidates:
        """One column's best split of each node."""

    @abstractmethod
    def choose(self, columns: Sequence[Candidates]) -> Ints:
        """Each node's winning column, or `NO_COLUMN`."""

    def tidy(self, root: Node) -> Node:
        """What the learner does to its grown tree even when nobody asks for pruning."""
        return root

    @property
    def most_branches(self) -> int:
        """A bound on the branches of any split, which does not depend on what wins."""
        return max([2, *(shape.bins for shape in self.schema.columns if not shape.ordered)])

    def is_open(self, node: Node) -> bool:
        return (
            bool(self.schema.columns)
            and node.depth < (self.settings.max_depth or np.inf)
            and node.rows >= 2 * self.settings.min_leaf
            and int(np.count_nonzero(node.counts)) > 1
        )

    def search(self, totals: Ints) -> SplitFinder:
        """Set up the scoring of nodes with these (classes, nodes) counts."""
        target = self.schema.target
        criterion: objectives.Criterion = objectives.entropy
        if target.levels is not None:
            criterion = objectives.squared_error
        elif self.settings.chosen_criterion == "gini":
            criterion = objectives.gini
        return SplitFinder(
            target, totals, criterion(target, totals), self.settings.min_leaf, self.tie
        )

    def _first_best(self, scores: Floats, above: float) -> Ints:
        best = scores.max(axis=0)
        return np.where(best > above, np.argmax(scores >= best - self.tie, axis=0), NO_COLUMN)


class Id3(Learner):
    def propose(self, search: SplitFinder, table: Histogram, shape: ColumnShape) -> Candidates:
        return search.thresholds(table, shape)[0] if shape.ordered else search.multiway(table)

    def choose(self, columns: Sequence[Candidates]) -> Ints:
        return self._first_best(np.stack([column.gain for column in columns]), above=self.tie)


class Cart(Learner):
    def propose(self, search: SplitFinder, table: Histogram, shape: ColumnShape) -> Candidates:
        return search.thresholds(table, shape)[0] if shape.ordered else search.subsets(table, shape)

    def choose(self, columns: Sequence[Candidates]) -> Ints:
        # A split without gain may open the way to one with gain, as in exclusive or.
        return self._first_best(np.stack([column.gain for column in columns]), above=-np.inf)

    def tidy(self, root: Node) -> Node:
        return pruning.drop_idle_splits(root)

    @property
    def most_branches(self) -> int:
        return 2


class C45(Learner):
    """Quinlan's release 8, with the tolerances of Weka's J48."""

    tie = 1e-6

    def propose(self, search: SplitFinder, table: Histogram, shape: ColumnShape) -> Candidates:
        if not shape.ordered:
            return (
                search.one_against_rest(table) if self.settings.binary else search.multiway(table)
            )
        tenth = 0.1 * search.rows / self.schema.target.classes
        fewest = np.maximum(np.minimum(tenth, 25), self.settings.min_leaf) - self.tie
        best, cuts = search.thresholds(table, shape, fewest)
        # The best of many cuts looks good by chance, so it pays for the bits that name it.
        gain = best.gain - np.log2(np.maximum(cuts, 1)) / search.rows
        return replace(best, gain=np.where(gain > self.tie, gain, -np.inf))

    def choose(self, columns: Sequence[Candidates]) -> Ints:
        gains = np.stack([column.gain for column in columns])
        many_valued = np.array(
            [not s.ordered and s.missing >= 0.3 * self.schema.rows for s in self.schema.columns]
        )
        averaged = np.isfinite(gains) & (~many_valued | many_valued.all())[:, None]
        voters = averaged.sum(axis=0)
        average = np.where(averaged, gains, 0).sum(axis=0) / np.maximum(voters, 1)
        eligible = (gains >= average - 1e-3) & (voters > 0)
        ratios = gains / np.stack([self._split_information(column) for column in columns])
        return self._first_best(np.where(eligible, ratios, -np.inf), above=self.tie)

    def tidy(self, root: Node) -> Node:
        return pruning.collapse(root, self.schema.target)

    @property
    def most_branches(self) -> int:
        return 2 if self.settings.binary else super().most_branches

    def _split_information(self, column: Candidates) -> Floats:
        node, nodes = column.branches.node, len(column.gain)
        mass = (column.branches.counts * np.array(self.schema.target.weights)[:, None]).sum(axis=0)
        shares = mass / np.bincount(node, mass, nodes)[node]
        return np.maximum(np.bincount(node, -objectives.x_log_x(shares), nodes), TIE)


LEARNERS: dict[str, type[Learner]] = {"id3": Id3, "cart": Cart, "c45": C45}


def learner_for(settings: TreeSettings, schema: Schema) -> Learner:
    if schema.target.levels is not None:
        remedy = 'or set task = "classification" if the label\'s numbers name classes'
        if settings.learner != "cart":
            raise RefusalError(f"{settings.learner} cannot do regression; use cart, {remedy}")
        if settings.criterion == "entropy":
            raise RefusalError(f"regression uses squared error; leave criterion out, {remedy}")
        if settings.prune == "pessimistic":
            raise RefusalError(f"pessimistic pruning needs classes; use cost_complexity, {remedy}")
    return LEARNERS[settings.learner](settings, schema)

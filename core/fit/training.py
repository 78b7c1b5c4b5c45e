"""A whole training job for whoever sees the sums: `fit`, and the older protocols' coordinator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from vertree.core.assessment.diagnostics import Alone, conclude, importance_of
from vertree.core.assessment.held_out import HeldOut, OnTraining, as_pooled
from vertree.core.assessment.savings import Savings
from vertree.core.fit.job import Backend, GrownTree, grow_folds
from vertree.core.fit.rounds import Booster
from vertree.core.fit.rows import FoldFacts, TrainingRows, grow_on
from vertree.core.model.parts import Boosting, NumberedTree
from vertree.core.model.trained import Trained
from vertree.core.prepare.folds import Fold, folds_of
from vertree.core.settings.training import TrainingSettings, TreeSettings
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress, quiet
from vertree.core.tree import pruning
from vertree.core.tree.boost import Boost
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.learners import Learner, learner_for
from vertree.core.tree.metrics import Cells
from vertree.core.tree.objectives import Target
from vertree.core.tree.tree import Node, sums_of

NumberedRound = tuple[NumberedTree, ...]
"""A round's trees, in the order of the outputs."""


@dataclass(frozen=True)
class FoldModel:
    """One fold's finished model, in numbers."""

    trees: list[Node]
    target: Target
    single_tree: Node | None = None
    price: float | None = None
    """The price of a leaf at which a single tree was pruned, for a target from 0 to 1."""
    boosting: Boosting | None = None
    """The values of a boosted model that is to be sealed."""

    @classmethod
    def of_rounds(cls, rounds: Sequence[NumberedRound], target: Target) -> "FoldModel":
        """Make an ensemble, which lists each round's trees in turn."""
        return cls([tree.root() for trees in rounds for tree in trees], target)

    @classmethod
    def of_trial(cls, root: Node, learner: Learner) -> "FoldModel":
        """Take a single tree as it was grown."""
        assert isinstance(learner.schema.target, Target)
        return cls([root], learner.schema.target, root)

    @classmethod
    def pruned(cls, root: Node, learner: Learner, span: float, chosen: float | None) -> "FoldModel":
        """Prune a single tree at the alpha that a trial has `chosen`, or as the settings say.

        A given alpha is in the label's units, and `span` brings it to a target from 0 to 1.
        """
        alpha = learner.settings.alpha if chosen is None else chosen
        price = None if alpha is None else alpha / span**2
        if price is not None:
            root = pruning.cost_complexity(root, learner.objective, price)
        elif learner.settings.prune == "pessimistic":
            root = pruning.pessimistic(root, learner.objective)
        return replace(cls.of_trial(root, learner), price=price)

    def best_alpha(self, learner: Learner, leaf_sums: Ints) -> float:
        """Pick the price of a leaf, by the (statistics, leaves) sums of a trial's held-out rows."""
        root = self.trees[0]
        return pruning.best_alpha(root, learner.objective, as_pooled(root, self.target, leaf_sums))

    def assessed(
        self,
        columns: int,
        on_training: OnTraining,
        held_out: Mapping[str, Sequence[HeldOut]],
        alone: Alone,
        seconds: float,
    ) -> Trained:
        """Add the metrics and diagnostics that follow from the job's tallies."""
        root = self.trees[0]
        saved = on_training.savings or Savings.of_tree(
            root, self.target.objective(), sums_of(root.leaves()), columns
        )
        metrics, diagnostics = conclude(
            self.single_tree, self.target, on_training.tally, saved, held_out, alone
        )
        importance = importance_of(saved.by_column, metrics["train"].rows)
        return Trained(
            self.trees,
            self.target,
            self.boosting,
            metrics,
            diagnostics,
            importance,
            seconds,
            self.price,
        )


class ClearBackend(Backend[FoldModel, HeldOut]):
    """Grows models with the one grower, from sums that `rows` shows in the clear."""

    facts: FoldFacts
    """Those of the latest fold."""

    def __init__(self, rows: TrainingRows, settings: TrainingSettings) -> None:
        self.rows = rows
        self.settings = settings

    def grow_tree(self, fold: Fold, progress: Progress) -> "_ClearTree":
        """The learner in the settings chooses the splits."""
        facts = self._prepare(fold)
        learner = learner_for(self.settings.tree, self.rows.next_schema())
        return _ClearTree(self.rows, facts, learner, grow_on(self.rows, learner, progress))

    def start_boosting(self, fold: Fold) -> "ClearBooster":
        """The label owner's side of `rows` keeps the scores."""
        return ClearBooster(self.rows, self._prepare(fold), self.settings.tree)

    def test(self, model: FoldModel, fold: Fold) -> HeldOut | None:
        """`rows` gives the tally."""
        is_tested = fold.is_tested(self.facts.holds_out)
        return self.rows.tally_held_out(model.trees) if is_tested else None

    def _prepare(self, fold: Fold) -> FoldFacts:
        self.facts = self.rows.prepare(fold)
        self.facts.check(fold)
        return self.facts


@dataclass(frozen=True)
class _ClearTree(GrownTree[float, FoldModel]):
    rows: TrainingRows
    facts: FoldFacts
    learner: Learner
    root: Node

    def best_alpha(self) -> float:
        self.rows.publish(self.root)
        return FoldModel.of_trial(self.root, self.learner).best_alpha(
            self.learner, self.rows.held_out_sums()
        )

    def finish(self, alpha: float | None) -> FoldModel:
        model = FoldModel.pruned(self.root, self.learner, self.facts.span, alpha)
        self.rows.publish(model.trees[0])
        return model


@dataclass(frozen=True)
class ClearBooster(Booster[NumberedRound, FoldModel]):
    """Grows each round's trees one after another."""

    rows: TrainingRows
    facts: FoldFacts
    settings: TreeSettings

    def grow_round(self, number: int) -> NumberedRound:
        """Publishing a tree adds it to the scores."""
        trees = []
        for _ in range(outputs_for(self.facts.target.classes)):
            root = grow_on(self.rows, Boost(self.settings, self.rows.next_schema()))
            self.rows.publish(root)
            trees.append(NumberedTree.of(root, with_sums=False))
        return tuple(trees)

    def improved(self) -> bool:
        """The label owner's side of `rows` says."""
        return self.rows.improved()

    def finish(self, rounds: tuple[NumberedRound, ...]) -> FoldModel:
        """The label owner's side of `rows` has the values, and this model only the splits."""
        return FoldModel.of_rounds(rounds, self.facts.target)


def train(rows: TrainingRows, settings: TrainingSettings, progress: Progress = quiet) -> Trained:
    """Grow a model for each of the job's folds, and keep and assess the last."""
    backend = ClearBackend(rows, settings)
    grown = grow_folds(backend, folds_of(settings), progress)
    model = grown.model
    target = model.target
    if model.single_tree and target.classes and target.row_weight is None:
        # The tree's own sums are the counts of its training rows.
        on_training = OnTraining(Cells(sums_of(model.single_tree.leaves()).T))
    else:
        on_training = rows.tally_training(model.trees)
    alone = rows.measure_alone() if grown.held_out else Alone.of({})
    columns = len(backend.facts.columns)
    return model.assessed(columns, on_training, grown.held_out, alone, grown.seconds)

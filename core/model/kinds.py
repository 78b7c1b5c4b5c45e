"""The two kinds of model, a single tree and an ensemble, as the values of their nodes.

A kind knows what a row's leaves answer, and what they tally. It is made from whichever part has the
values: the coordinator's in a sealed model, and otherwise the label owner's.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vertree.core.assessment.held_out import ClassResults
from vertree.core.assessment.tallies import ClassRows
from vertree.core.model import evaluation
from vertree.core.model.explanations import TREE_UNIT, NodeScores, explained_sign
from vertree.core.model.parts import Boosting, CoordinatorPart, LabelPart, OwnerPart
from vertree.core.model.predictions import (
    Answers,
    Question,
    by_threshold,
    check_question,
    positive_class,
)
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.objectives import likeliest, whole_predictions
from vertree.core.tree.tree import Shape


class ModelKind(ABC):
    """Wherever a method takes `leaves`, that is each tree's (rows,) leaf of every row."""

    shapes: Sequence[Shape]

    @abstractmethod
    def answers(
        self, question: Question, label: LabelPart, positive: str | None, leaves: Sequence[Ints]
    ) -> Answers:
        """Answer the question for each row."""

    @abstractmethod
    def integers(self, leaves: Sequence[Ints]) -> Ints:
        """Return a regression's (rows,) predictions, on the label's `integer_scale`."""

    @abstractmethod
    def class_results(
        self,
        whole: CoordinatorPart,
        question: Question,
        label: LabelPart,
        positive: str | None,
        leaves: Sequence[Ints],
        classes: Ints,
        weights: Ints | None,
        subsamples: Ints,
    ) -> ClassResults:
        """Tally rows by their (rows,) true `classes`, any coarse `weights`, and `subsamples`."""

    @abstractmethod
    def node_scores(self, positive: int) -> NodeScores:
        """Return the values that explain the score of this class, or a regression's value."""


@dataclass(frozen=True)
class SingleTree(ModelKind):
    """One tree, whose nodes each have class probabilities or a value."""

    shapes: Sequence[Shape]
    outcomes: Sequence[Sequence[float] | None]
    """By node. Format 1 has none for inner nodes."""

    @classmethod
    def of_label_owner(cls, part: OwnerPart) -> "SingleTree":
        """Take the tree from a label owner's part that has it."""
        assert part.label is not None
        return cls([part.trees[0].shape], part.label.outcomes)

    @classmethod
    def of_coordinator(cls, whole: CoordinatorPart) -> "SingleTree":
        """Work the outcomes out from the coordinator's sums."""
        return cls([whole.trees[0].shape], whole.objective.values(whole.sums).tolist())

    @cached_property
    def leaf_outcomes(self) -> Floats:
        """The (leaves, classes) probabilities, or the (leaves, 1) values."""
        by_node = zip(self.outcomes, self.shapes[0], strict=True)
        return np.array([outcome for outcome, children in by_node if not children])

    def verdicts(self, threshold: float | None, positive: int) -> Ints:
        """Return the class that each leaf predicts."""
        if threshold is None:
            return likeliest(self.leaf_outcomes)
        return by_threshold(self.leaf_outcomes, threshold, positive)

    def answers_by_leaf(
        self, question: Question, label: LabelPart, positive: str | None
    ) -> Answers:
        """Answer the question for each leaf."""
        verdicts = self._verdicts_for(question, label, positive)
        return Answers.of_outcomes(question, label, verdicts, self.leaf_outcomes)

    def answers(
        self, question: Question, label: LabelPart, positive: str | None, leaves: Sequence[Ints]
    ) -> Answers:
        """A row has its leaf's answer."""
        return self.answers_by_leaf(question, label, positive).take(leaves[0])

    def integers(self, leaves: Sequence[Ints]) -> Ints:
        """A row has its leaf's value."""
        return whole_predictions(self.leaf_outcomes)[leaves[0]]

    def class_results(
        self,
        whole: CoordinatorPart,
        question: Question,
        label: LabelPart,
        positive: str | None,
        leaves: Sequence[Ints],
        classes: Ints,
        weights: Ints | None,
        subsamples: Ints,
    ) -> ClassResults:
        """The rows are listed with their classes and leaves."""
        rows = ClassRows.of(leaves[0], classes, subsamples, weights)
        return evaluation.tree_results(whole, rows, self._verdicts_for(question, label, positive))

    def node_scores(self, positive: int) -> NodeScores:
        """A node's score is its probability of that class, or its value."""
        values = np.rint(np.array(self.outcomes)[:, positive] / TREE_UNIT).astype(np.int64)
        return NodeScores(self.shapes, [values], start=0)

    def _verdicts_for(self, question: Question, label: LabelPart, positive: str | None) -> Ints:
        check_question(question, label, positive)
        number = 0 if question.threshold is None else positive_class(label, positive)
        return self.verdicts(question.threshold, number)


@dataclass(frozen=True)
class Ensemble(ModelKind):
    """Boosted trees, whose leaves add up to a score for each output."""

    shapes: Sequence[Shape]
    boosting: Boosting
    classes: int

    @classmethod
    def of_label_owner(cls, part: OwnerPart) -> "Ensemble":
        """Take the trees from a label owner's part that has them."""
        assert part.label is not None and part.label.boosting is not None
        shapes = [tree.shape for tree in part.trees]
        return cls(shapes, part.label.boosting, len(part.label.classes or ()))

    @classmethod
    def of_coordinator(cls, whole: CoordinatorPart) -> "Ensemble":
        """Take the trees from the coordinator's part of a sealed model."""
        assert whole.boosting is not None
        return cls([tree.shape for tree in whole.trees], whole.boosting, whole.target.classes)

    @property
    def outputs(self) -> int:
        """The number of scores that a row has. Tree t adds to output t modulo that."""
        return len(self.boosting.base)

    @cached_property
    def leaf_scores(self) -> list[Ints]:
        """Each tree's (leaves,) values. Those of the first round include the starting scores."""
        by_tree = zip(self.boosting.values, self.shapes, strict=True)
        scores = [np.array(values)[np.array(shape) == 0] for values, shape in by_tree]
        for output, base in enumerate(self.boosting.base):
            scores[output] += base
        return scores

    def scores(self, leaves: Sequence[Ints]) -> Ints:
        """Add up each row's leaves into (outputs, rows) scores."""
        scores = np.zeros((self.outputs, len(leaves[0])), np.int64)
        for tree, (values, reached) in enumerate(zip(self.leaf_scores, leaves, strict=True)):
            scores[tree % self.outputs] += values[reached]
        return scores

    def answers(
        self, question: Question, label: LabelPart, positive: str | None, leaves: Sequence[Ints]
    ) -> Answers:
        """A row's answer follows from its scores."""
        return Answers.of_scores(question, label, positive, self.scores(leaves))

    def integers(self, leaves: Sequence[Ints]) -> Ints:
        """A row's score is its prediction."""
        return np.asarray(self.scores(leaves)[0])

    def class_results(
        self,
        whole: CoordinatorPart,
        question: Question,
        label: LabelPart,
        positive: str | None,
        leaves: Sequence[Ints],
        classes: Ints,
        weights: Ints | None,
        subsamples: Ints,
    ) -> ClassResults:
        """The rows are listed with their classes and coarse scores."""
        rows = evaluation.boosted_tally(
            question, label, positive, self.scores(leaves), classes, weights, subsamples
        )
        return evaluation.boosted_results(whole, rows)

    def node_scores(self, positive: int) -> NodeScores:
        """A node's score is what it adds to that class's. The other classes' trees count as 0."""
        output = positive % self.outputs
        sign = explained_sign(self.classes, positive)
        values = [
            np.array(by_node) * (sign if tree % self.outputs == output else 0)
            for tree, by_node in enumerate(self.boosting.values)
        ]
        return NodeScores(self.shapes, values, start=sign * self.boosting.base[output])


def kind_of(part: OwnerPart) -> SingleTree | Ensemble:
    """Take the model from a label owner's part that has its values."""
    return (Ensemble if part.is_boosted else SingleTree).of_label_owner(part)

"""How a boosted model answers under masks."""

from functools import cached_property
from typing import Any

import numpy as np

from vertree.core.assessment.held_out import ClassResults
from vertree.core.assessment.tallies import ClassRows
from vertree.core.crypto.masked.bits import weighted_sum
from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.factors import CoordinatorsFactor
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, Private
from vertree.core.crypto.masked.rings import WORD32, Elements
from vertree.core.crypto.masked.values import Masked, stack
from vertree.core.errors import expect
from vertree.core.model.evaluation import LaterRows, boosted_results, with_threshold
from vertree.core.model.explanations import Explainer, explained_class, explained_sign
from vertree.core.model.kinds import Ensemble
from vertree.core.model.parts import CoordinatorPart
from vertree.core.model.predictions import Answers, Question, least_score, positive_class
from vertree.core.protocols.mpc.disclosures import ANSWERS, CONTRIBUTIONS, FRAME, POSITIVE
from vertree.core.protocols.mpc.explaining import WIDENABLE
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.measuring import Weights, boosted_rows
from vertree.core.protocols.mpc.prediction import (
    Asker,
    Predictor,
    Reader,
    Shown,
    Tallier,
    kept_rows,
    of_kept,
)
from vertree.core.protocols.mpc.scores import ScoreRange
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.gradients import HIDDEN_BITS, outputs_for
from vertree.core.tree.losses import loss_for

_FLAGS_WORTH_A_TRIP = 2**16
_WORDS_IN_A_PICK = 4
"""`CoordinatorsFactor.picked` sends so many for each tree and row."""


def shows_scores(question: Question, classes: int) -> bool:
    """Say whether a prediction must show the scores, and not just the class.

    A threshold among many classes needs their probabilities, and so an exponential.
    """
    is_thresholded = question.threshold is not None and classes != 2
    return not classes or question.probabilities or is_thresholded


class EnsemblePredictor(Predictor):
    """A row's scores are sums over its leaves, which the label owner has only in format 2."""

    @cached_property
    def _kind(self) -> Private[Any, Ensemble]:
        if self._is_sealed:
            return self._whole.map(Ensemble.of_coordinator)
        return self._asker.map(lambda asker: Ensemble.of_label_owner(asker.part))

    @property
    def _outputs(self) -> int:
        return outputs_for(self._classes)

    @property
    def _largest_value(self) -> int:
        return loss_for(self._classes).largest_leaf

    @cached_property
    def _range(self) -> ScoreRange:
        return ScoreRange(loss_for(self._classes), self._forest.trees // self._outputs)

    @cached_property
    def _by_leaf(self) -> Private[Any, Ints]:
        """(leaves, trees). The first round's leaves include the starting scores."""
        return self._kind.map(lambda model: self._forest.framed(model.shapes, model.leaf_scores))

    def answer(
        self, joined: Joined, question: Question, bins: AtLabelOwner[Ints]
    ) -> AtLabelOwner[Shown]:
        """A model of one output is answered from any contributions, which add up to its score."""
        if not question.explain or self._outputs > 1:
            return super().answer(joined, question, bins)

        def answers(sums: Ints, asker: Asker) -> Answers:
            sign = explained_sign(self._classes, explained_class(asker.part, asker.positive))
            scores = sign * sums.sum(axis=0, keepdims=True)
            return Answers.of_scores(question, asker.label, asker.positive, scores)

        (masked_sums,) = self._walk(joined, bins, [self._explain])
        kept = kept_rows(joined)
        sums = of_kept(masked_sums, joined, kept, CONTRIBUTIONS)
        why = self._explainer.map(Explainer.columns, sums)
        return kept.map(Shown, sums.map(answers, self._asker), why)

    def _reader(self, question: Question) -> Reader:
        return self._scores

    def _answers(
        self, read: Masked, question: Question, joined: Joined, kept: AtLabelOwner[Flags]
    ) -> AtLabelOwner[Answers]:
        def of_scores(asker: Asker, scores: Ints) -> Answers:
            return Answers.of_scores(question, asker.label, asker.positive, scores)

        def of_verdicts(asker: Asker, classes: Ints) -> Answers:
            expect(
                ((classes >= 0) & (classes < self._classes)).all(), "the parts are not of one model"
            )
            return Answers.of_outcomes(question, asker.label, classes, np.empty((len(classes), 0)))

        if shows_scores(question, self._classes):
            return self._asker.map(of_scores, of_kept(read, joined, kept, ANSWERS))
        if self._classes == 2:  # A flag serves as the class, which saves a trip.
            verdicts = ~is_negative(read[0] - self._least(question), 2 * self._range.bound)
        else:
            verdicts = self._verdicts(read, question)
        return self._asker.map(of_verdicts, of_kept(verdicts, joined, kept, ANSWERS))

    def _predictions(self, joined: Joined, bins: AtLabelOwner[Ints]) -> Masked:
        return self._walk(joined, bins, [self._scores])[0][0]

    def _class_tallier(
        self,
        joined: Joined,
        question: Question,
        bins: AtLabelOwner[Ints],
        later: AtLabelOwner[LaterRows],
        weights: Weights,
    ) -> Tallier:
        truth = later.map(lambda later: later.truth)
        subsamples = later.map(lambda later: later.subsamples)
        hidden_bits = self._party.announce(FRAME, int, self._whole.map(_hidden_bits))
        (scores,) = self._walk(joined, bins, [self._scores])
        verdicts = self._verdicts(scores, question)
        positive = None
        if question.threshold is not None and self._classes != 2:  # The coordinator applies it.
            named = self._asker.map(lambda asker: positive_class(asker.label, asker.positive))
            positive = self._party.tell(POSITIVE, int, named)

        def thresholded(rows: ClassRows, whole: CoordinatorPart, positive: int) -> ClassRows:
            return with_threshold(rows, whole.loss, question, positive)

        def tally(used: Masked) -> AtCoordinator[ClassResults]:
            rows = boosted_rows(
                verdicts,
                scores,
                hidden_bits,
                truth,
                weights,
                subsamples,
                used,
                self._classes,
                every_score=positive is not None,
            )
            if positive is not None:
                rows = rows.map(thresholded, self._whole, positive)
            return self._whole.map(boosted_results, rows)

        return tally

    def _scores(self, leaves: Masked, rows: int) -> Masked:
        """Add up (outputs, rows) scores. Tree t belongs to output t modulo their number."""
        forest = self._forest
        is_many = forest.leaves * forest.trees * rows >= _FLAGS_WORTH_A_TRIP
        if self._is_sealed and is_many and forest.leaves > _WORDS_IN_A_PICK:
            return self._scores_by_tree(leaves, rows)
        return self._scores_by_leaf(leaves, rows)

    def _scores_by_leaf(self, leaves: Masked, rows: int) -> Masked:
        """This takes one trip, and sends a word for each leaf and row."""
        flags = leaves.unpacked(rows).reshape(-1, self._outputs, rows)
        values = self._by_leaf.map(lambda by_leaf: by_leaf.reshape(-1, self._outputs))
        by_output = [
            weighted_sum(flags[:, at], self._range.ring, values.map(lambda values: values[:, at]))
            for at in range(self._outputs)
        ]
        return stack(by_output).masked()

    def _scores_by_tree(self, leaves: Masked, rows: int) -> Masked:
        """This takes a trip or two more, and sends a few words for each tree and row."""
        ring = WORD32 if self._range.bound < WIDENABLE else self._range.ring
        values = CoordinatorsFactor.of(self._party, ring, leaves.shape[:2], self._by_leaf)
        shape = -1, self._outputs, rows
        numbers, signs = values.picked(leaves, rows)
        sums = numbers.reshape(*shape).product(signs.reshape(*shape), _summed_over_rounds)
        return widened(sums.masked(), self._range.ring)

    def _verdicts(self, scores: Masked, question: Question) -> Masked:
        """Pick each row's class, as (rows,) `WORD32`."""
        return self._range.verdicts(scores, self._least(question))

    def _least(self, question: Question) -> Masked:
        """Have the label owner say, as (1,), from which score the second of two classes wins."""
        bound = self._range.bound

        def least(asker: Asker) -> list[int]:
            return [min(max(least_score(question, asker.label, asker.positive), -bound), bound)]

        return Masked.from_label_owner(self._party, self._range.ring, (1,), self._asker.map(least))


def _summed_over_rounds(left: Elements, right: Elements) -> Elements:
    """Multiply two (rounds, outputs, rows) arrays, and add up along the first axis."""
    return np.asarray(np.einsum("tor,tor->or", left, right))


def _hidden_bits(whole: CoordinatorPart) -> int:
    return whole.boosting.hidden_bits if whole.boosting else HIDDEN_BITS

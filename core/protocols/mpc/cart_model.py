"""Measuring a finished single tree, from the masked rows of its leaves."""

import numpy as np

from vertree.core.assessment.held_out import HeldOut
from vertree.core.assessment.tallies import Errors, HeldOutTally, TrainingTally
from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, Coordinator, LabelOwner
from vertree.core.crypto.masked.rings import WORD32, WORD64
from vertree.core.crypto.masked.values import Masked
from vertree.core.fit.label_side import TreeSide, whole_predictions
from vertree.core.fit.training import FoldModel
from vertree.core.prepare.folds import Use
from vertree.core.protocols.mpc.disclosures import HELD_OUT_SUMS, OUTCOMES
from vertree.core.protocols.mpc.folds import Division
from vertree.core.protocols.mpc.levels import value_by_leaf
from vertree.core.protocols.mpc.measuring import class_rows, class_table, errors, sums_by_leaf
from vertree.core.protocols.mpc.model import MaskedModel
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.objectives import TARGET_TOP
from vertree.core.tree.tree import Shape, sums_of


class MaskedTree(MaskedModel):
    """One fold's tree, whose shape all three know."""

    def __init__(
        self,
        numbers: AtCoordinator[FoldModel],
        division: Division,
        side: AtLabelOwner[TreeSide],
        statistics: Masked,
        shape: Shape,
        members: Masked,
    ) -> None:
        """`statistics` is (statistics, rows) for all rows, and `members` each leaf's (bytes,)."""
        self.numbers = numbers
        self._party = division.party
        self._sizes = division.sizes
        self._division = division
        self._truth = side.map(lambda side: side.truth)
        self._statistics = statistics
        self._is_leaf = np.array(shape) == 0
        self._members = members
        # The label owner keeps the final tree's outcomes, and needs a regression's for its errors.
        fold = division.fold
        is_told = fold.is_final or not (fold.for_pruning or self._sizes.label.classes)
        self._outcomes: AtLabelOwner[Floats] = self._party.only_at(LabelOwner, np.empty((0, 0)))
        if is_told:
            told = self._party.tell(OUTCOMES, list[list[float]], numbers.map(_outcomes_of))
            self._outcomes = told.map(np.array)

    def values(self) -> AtLabelOwner[Floats]:
        """They are the (nodes, outputs) outcomes."""
        return self._outcomes

    def tally_training(self) -> AtCoordinator[TrainingTally]:
        """Classes are counted by leaf, and a number's errors are added up."""
        label = self._sizes.label
        used = self._division.rows_for(Use.TRAINING)
        if not label.classes:
            return self._errors(used, None)
        if not label.weighs_rows:  # The tree's own sums are the counts.
            return self.numbers.map(lambda model: sums_of(model.trees[0].leaves()).T)
        leaves = len(self._members)
        return class_table(self._leaf_numbers(), self._truth, used, label.classes, leaves)

    def tally_held_out(self) -> AtCoordinator[HeldOut]:
        """The rows' results come by subsample, with their sums by leaf if those are not counts."""
        label = self._sizes.label
        used = self._division.rows_for(Use.HELD_OUT)
        subsamples = self._division.subsamples()
        tally: AtCoordinator[HeldOutTally]
        if label.classes:
            said = self._leaf_numbers()[None]
            tally = class_rows(said, self._truth, subsamples, used, label.classes)
        else:
            tally = self._errors(used, subsamples)
        sums: AtCoordinator[Ints | None] = self._party.only_at(Coordinator, None)
        if label.weighs_rows or not label.classes:
            sums = self.leaf_sums(used)

        def held_out(model: FoldModel, tally: HeldOutTally, sums: Ints | None) -> HeldOut:
            columns = len(self._sizes.shapes)
            return HeldOut.of_tree(tally, sums, model.trees[0], model.target, columns)

        return self.numbers.map(held_out, tally, sums)

    def leaf_sums(self, used: Masked) -> AtCoordinator[Ints]:
        """Reveal the (statistics, leaves) sums of the rows that these (rows,) `FLAGS` mark."""
        statistics = times_bit(used, self._statistics).masked()
        return sums_by_leaf(self._members, statistics).masked().reveal(HELD_OUT_SUMS)

    def _leaf_numbers(self) -> Masked:
        numbers = self._party.only_at(LabelOwner, np.arange(len(self._members)))
        return value_by_leaf(self._members, self._sizes.rows, WORD32, numbers)

    def _errors(self, used: Masked, subsamples: AtLabelOwner[Ints] | None) -> AtCoordinator[Errors]:
        by_leaf = self._outcomes.map(lambda outcomes: whole_predictions(outcomes[self._is_leaf]))
        predictions = value_by_leaf(self._members, len(used), WORD64, by_leaf)
        scale = self._party.only_at(LabelOwner, (0.0, 1 / TARGET_TOP))
        return errors(predictions, self._truth, subsamples, used, scale)


def _outcomes_of(model: FoldModel) -> list[list[float]]:
    outcomes: list[list[float]] = (
        model.target.objective().values(sums_of(model.trees[0].walk())).tolist()
    )
    return outcomes

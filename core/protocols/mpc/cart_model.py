"""Measuring a finished single tree, from the masked rows of its frame's leaves."""

from collections.abc import Callable

import numpy as np

from vertree.core.assessment.held_out import HeldOut, OnTraining
from vertree.core.assessment.pooling import leaf_run_ends, left_to_right
from vertree.core.assessment.tallies import Errors, HeldOutTally, TrainingTally
from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, Coordinator, LabelOwner
from vertree.core.crypto.masked.rings import WORD32, WORD64, Ring
from vertree.core.crypto.masked.values import Masked
from vertree.core.fit.training import FoldModel
from vertree.core.prepare.folds import Use
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.disclosures import HELD_OUT_SUMS
from vertree.core.protocols.mpc.folds import Division
from vertree.core.protocols.mpc.levels import number_by_leaf
from vertree.core.protocols.mpc.measuring import (
    class_rows,
    class_table,
    errors,
    sums_by_leaf,
    sums_by_run,
    weights_in,
)
from vertree.core.protocols.mpc.model import MaskedModel
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.metrics import Cells
from vertree.core.tree.objectives import TARGET_TOP, whole_predictions
from vertree.core.tree.tree import Shape, shape_of, sums_of


class MaskedTree(MaskedModel):
    """One fold's tree. All three know its frame, and only the coordinator the tree within."""

    def __init__(
        self,
        numbers: AtCoordinator[FoldModel],
        division: Division,
        truth: AtLabelOwner[Ints],
        statistics: Masked,
        frame: Shape,
        members: Masked,
    ) -> None:
        """`statistics` is (statistics, all rows), and `members` is (frame's leaves, bytes)."""
        self.numbers = numbers
        self.scale = division.party.only_at(LabelOwner, None)
        self._party = division.party
        self._sizes = division.sizes
        self._division = division
        self._truth = truth
        self._weights = weights_in(division.sizes, division.labelled)
        self._statistics = statistics
        self._frame = frame
        self._members = members
        self._shape = numbers.map(lambda model: shape_of(model.trees[0]))
        self._leaves = self._shape.map(lambda shape: frames.leaves_in(frame, shape))
        """For each leaf of the tree, the frame's leaf that has its rows."""

    def tally_training(self) -> AtCoordinator[OnTraining]:
        """Classes are counted by leaf, and a number's errors are added up."""
        label = self._sizes.label
        used = self._division.rows_for(Use.TRAINING)
        tally: AtCoordinator[TrainingTally]
        if not label.classes:
            tally = self._errors(used, None)
        elif not label.weighs_rows:  # The tree's own sums are the counts.
            tally = self.numbers.map(lambda model: Cells(sums_of(model.trees[0].leaves()).T))
        else:  # Its own sums are the weights, so only the counts are missing.
            most = len(self._members)
            table = class_table(self._leaf_numbers(), self._truth, None, used, label.classes, most)
            tally = table.map(lambda table, leaves: table.first(len(leaves)), self._leaves)
        return tally.map(OnTraining)

    def tally_held_out(self) -> AtCoordinator[HeldOut]:
        """The rows' results come by subsample, with their sums by leaf if those are not counts."""
        label = self._sizes.label
        used = self._division.rows_for(Use.HELD_OUT)
        subsamples = self._division.subsamples()
        tally: AtCoordinator[HeldOutTally]
        if label.classes:
            said = self._leaf_numbers()[None]
            tally = class_rows(said, self._truth, self._weights, subsamples, used, label.classes)
        else:
            tally = self._errors(used, subsamples)
        sums: AtCoordinator[Ints | None] = self._party.only_at(Coordinator, None)
        if not self._only_counts:
            sums = self.leaf_sums(used)

        def held_out(model: FoldModel, tally: HeldOutTally, sums: Ints | None) -> HeldOut:
            columns = len(self._sizes.shapes)
            return HeldOut.of_tree(tally, sums, model.trees[0], model.target, columns)

        return self.numbers.map(held_out, tally, sums)

    def leaf_sums(self, used: Masked) -> AtCoordinator[Ints]:
        """Reveal the (statistics, leaves) sums of the rows that these (rows,) `FLAGS` mark.

        Unless they only count classes, the sums of each run of leaves are all in its last leaf.
        """
        statistics = times_bit(used, self._statistics).masked()
        sums = sums_by_leaf(self._members, statistics).masked()
        if self._only_counts:
            revealed = sums.reveal(HELD_OUT_SUMS)
        else:
            order = left_to_right(self._frame)
            counts = sums[-1].reveal(HELD_OUT_SUMS)
            is_end = counts.map(self._run_ends).map(lambda is_end: is_end[order])
            by_run = sums_by_run(sums[:-1, order], is_end, HELD_OUT_SUMS)
            revealed = by_run.map(
                lambda by_run, counts: np.vstack([by_run[:, np.argsort(order)], counts]), counts
            )
        return revealed.map(lambda sums, leaves: sums[:, leaves], self._leaves)

    @property
    def _only_counts(self) -> bool:
        return bool(self._sizes.label.classes) and not self._sizes.label.weighs_rows

    def _run_ends(self, counts: Ints) -> Flags:
        """At the coordinator: mark the frame's leaves where a run of the tree's leaves ends."""
        is_end = np.zeros(len(counts), bool)
        is_end[self._leaves.value] = leaf_run_ends(self._shape.value, counts[self._leaves.value])
        return is_end

    def _by_leaf(self, ring: Ring, top: int, of_leaves: Callable[[FoldModel], Ints]) -> Masked:
        """Give each row its leaf's number, from 0 to `top`, which only the coordinator knows."""
        framed = self.numbers.map(of_leaves).map(
            lambda values, shape: frames.at_leaves(self._frame, shape, values), self._shape
        )
        return number_by_leaf(self._members, self._sizes.rows, ring, top, framed)

    def _leaf_numbers(self) -> Masked:
        most = len(self._members)
        return self._by_leaf(WORD32, most, lambda model: np.arange(len(model.trees[0].leaves())))

    def _errors(self, used: Masked, subsamples: AtLabelOwner[Ints] | None) -> AtCoordinator[Errors]:
        predictions = self._by_leaf(WORD64, TARGET_TOP, _predictions_of)
        scale = self._party.only_at(LabelOwner, (0.0, 1 / TARGET_TOP))
        return errors(predictions, self._truth, self._weights, subsamples, used, scale)


def _predictions_of(model: FoldModel) -> Ints:
    return whole_predictions(model.target.objective().values(sums_of(model.trees[0].leaves())))

"""Measuring a finished boosted model, from its masked scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from vertree.core.assessment.held_out import HeldOut
from vertree.core.assessment.tallies import Errors, HeldOutTally, TrainingTally
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.values import Masked, Shares
from vertree.core.fit.training import FoldModel
from vertree.core.model.parts import Boosting
from vertree.core.prepare.folds import Use
from vertree.core.prepare.scores import BoostingSetup
from vertree.core.protocols.mpc.folds import Division
from vertree.core.protocols.mpc.measuring import boosted_said, class_rows, class_table, errors
from vertree.core.protocols.mpc.model import MaskedModel
from vertree.core.protocols.mpc.savings import savings
from vertree.core.protocols.mpc.scores import ScoreRange
from vertree.core.system.arrays import Ints
from vertree.core.tree.metrics import step_groups


@dataclass(frozen=True)
class MaskedEnsemble(MaskedModel):
    """The rounds that one fold keeps."""

    numbers: AtCoordinator[FoldModel]
    stored: AtLabelOwner[Boosting]
    division: Division
    setup: AtLabelOwner[BoostingSetup]
    range: ScoreRange
    scores: Masked
    """(outputs, rows)"""
    held_out_sums: Sequence[Shares]
    """For each complete tree, the (2, leaves) G and H of the held-out rows."""
    frame_values: AtLabelOwner[Sequence[Ints]]
    """For each complete tree, the (nodes,) values."""

    def values(self) -> AtLabelOwner[Boosting]:
        """The label owner has worked them out round by round."""
        return self.stored

    def tally_training(self) -> AtCoordinator[TrainingTally]:
        """Classes are counted by step of the score, and a number's errors are added up."""
        used = self.division.rows_for(Use.TRAINING, Use.SET_ASIDE)
        if not (classes := self.range.classes):
            return self._errors(used, None)
        groups = self.range.groups(self.scores, self.range.verdicts(self.scores))
        return class_table(groups, self._truth, used, classes, step_groups(classes))

    def tally_held_out(self) -> AtCoordinator[HeldOut]:
        """The rows' results come by subsample, with what each column and round saves on them."""
        used = self.division.rows_for(Use.HELD_OUT)
        subsamples = self.division.subsamples()
        tally: AtCoordinator[HeldOutTally]
        if classes := self.range.classes:
            said = boosted_said(self.range.verdicts(self.scores), self.scores, classes)
            tally = class_rows(said, self._truth, subsamples, used, classes)
        else:
            tally = self._errors(used, subsamples)
        trees = self.numbers.map(lambda model: model.trees)
        saved = savings(self.held_out_sums, self.frame_values, trees, self.division.sizes)
        return tally.map(HeldOut.of_ensemble, saved, self.numbers.map(lambda model: model.target))

    @property
    def _truth(self) -> AtLabelOwner[Ints]:
        return self.setup.map(lambda setup: setup.start.truth)

    def _errors(self, used: Masked, subsamples: AtLabelOwner[Ints] | None) -> AtCoordinator[Errors]:
        scale = self.setup.map(lambda setup: (setup.start.origin, setup.start.unit))
        return errors(self.scores[0], self._truth, subsamples, used, scale, by_stratum=True)

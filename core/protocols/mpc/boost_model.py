"""Measuring a finished boosted model, from its masked scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from vertree.core.assessment.held_out import HeldOut, OnTraining
from vertree.core.assessment.savings import Savings
from vertree.core.assessment.tallies import Errors, HeldOutTally, TrainingTally
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.values import Masked, Shares, concatenate
from vertree.core.fit.training import FoldModel
from vertree.core.model.parts import ScoreScale
from vertree.core.prepare.folds import Use
from vertree.core.protocols.mpc.deviances import deviances
from vertree.core.protocols.mpc.folds import Division
from vertree.core.protocols.mpc.measuring import (
    Weights,
    boosted_rows,
    class_table,
    errors,
    weights_in,
)
from vertree.core.protocols.mpc.model import MaskedModel
from vertree.core.protocols.mpc.savings import savings
from vertree.core.protocols.mpc.scores import ScoreRange
from vertree.core.system.arrays import Ints
from vertree.core.tree.metrics import step_groups


@dataclass(frozen=True)
class MaskedEnsemble(MaskedModel):
    """The rounds that one fold keeps."""

    numbers: AtCoordinator[FoldModel]
    scale: AtLabelOwner[ScoreScale]
    division: Division
    truth: AtLabelOwner[Ints]
    range: ScoreRange
    scores: Masked
    """(outputs, rows)"""
    hidden_bits: int
    """The coordinator sees a held-out row's scores without so many low bits."""
    training_sums: Sequence[Masked]
    """For each round, the (trees, 2, leaves) G and H of the training rows."""
    sampled: float
    """The part of the training rows that those sums cover."""
    held_out_sums: Sequence[Shares]
    """For each round, the (trees, 3, leaves) G, H and count of the held-out rows."""

    def tally_training(self) -> AtCoordinator[OnTraining]:
        """Classes are counted by step of the score, and a number's errors are added up."""
        used = self.division.rows_for(Use.TRAINING, Use.SET_ASIDE)
        tally: AtCoordinator[TrainingTally]
        if classes := self.range.classes:
            groups = self.range.groups(self.scores, self.range.verdicts(self.scores))
            tally = class_table(
                groups, self.truth, self._weights, used, classes, step_groups(classes)
            )
        else:
            tally = self._errors(used, None)
        return tally.map(OnTraining, self.training_savings())

    def training_savings(self) -> AtCoordinator[Savings]:
        """Reveal what each column and round saves on the training rows."""
        saved = savings(concatenate(self.training_sums), self.numbers, self.division.sizes)
        return saved.map(lambda saved: saved.on_all_rows(self.sampled))

    def tally_held_out(self) -> AtCoordinator[HeldOut]:
        """The rows' results come by subsample, with what each column and round saves on them."""
        used = self.division.rows_for(Use.HELD_OUT)
        subsamples = self.division.subsamples()
        tally: AtCoordinator[HeldOutTally]
        if classes := self.range.classes:
            verdicts = self.range.verdicts(self.scores)
            tally = boosted_rows(
                verdicts,
                self.scores,
                self.hidden_bits,
                self.truth,
                self._weights,
                subsamples,
                used,
                classes,
            )
        else:
            tally = self._errors(used, subsamples)
        saved = savings(concatenate(self.held_out_sums).masked(), self.numbers, self.division.sizes)
        return tally.map(HeldOut.of_ensemble, saved, self.numbers.map(lambda model: model.target))

    @property
    def _weights(self) -> Weights:
        return weights_in(self.division.sizes, self.division.labelled)

    def _errors(self, used: Masked, subsamples: AtLabelOwner[Ints] | None) -> AtCoordinator[Errors]:
        scale = self.scale.map(lambda scale: (scale.origin, scale.unit))
        measure = deviances if self.division.sizes.label.is_count else errors
        return measure(
            self.scores[0], self.truth, self._weights, subsamples, used, scale, by_stratum=True
        )

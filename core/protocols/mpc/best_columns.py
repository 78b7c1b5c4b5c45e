"""Boosting with `max_columns`: each model ranks the columns, and gets a matrix of just the best.

Only the coordinator learns which those are. The size of the sample, the ranking's rounds and the
slots all follow from the settings and the job's `Sizes`, so no message's length shows the choice.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from vertree.core.assessment.held_out import HeldOut, OnTraining
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.fit.comparison import Variant
from vertree.core.fit.job import Trainer
from vertree.core.fit.ranking import Ranking, chooses_columns
from vertree.core.fit.rounds import boost
from vertree.core.prepare.dataset import BinnedColumns, Dataset
from vertree.core.prepare.folds import Fold
from vertree.core.protocols.mpc.backend import (
    Ground,
    Rewriting,
    Room,
    check_rows,
    rows_under,
    tested,
)
from vertree.core.protocols.mpc.boost_model import MaskedEnsemble
from vertree.core.protocols.mpc.checkpoints import Checkpoints
from vertree.core.protocols.mpc.folds import Division, LabelledRows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.model import MaskedModel
from vertree.core.protocols.mpc.selection import coarsened, in_slots
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.arrays import Floats, Ints
from vertree.core.system.progress import Progress, quiet, titled
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.slots import Choice, Slots

T = TypeVar("T")

_NO_COLUMNS = BinnedColumns((), (), (), ())


class Grounds:
    """A job's joined rows, from which each model makes a `Ground` of its own."""

    def __init__(
        self,
        room: Room,
        joined: Joined,
        labelled: AtLabelOwner[LabelledRows],
        settings: TrainingSettings,
        checkpoints: Checkpoints | None,
    ) -> None:
        self.room = room
        self.joined = joined
        self.labelled = labelled
        self.settings = settings
        self.checkpoints = checkpoints
        self.of_kept_model: Rewriting | None = None

    def backend(
        self, variant: Variant, progress: Progress = quiet, is_kept: bool = False
    ) -> "_ChoosingTrainer":
        """Return what grows this variant. `is_kept` says whether the job stores its final model."""
        return _ChoosingTrainer(self, variant, progress, is_kept)

    def side_by_side(self, programs: Sequence[Callable[[], T]]) -> list[T]:
        """Run the programs one after another, so that there is only one matrix at a time."""
        return [program() for program in programs]

    def rewriting(self) -> Rewriting:
        """Return what puts the model that is kept in terms of the columns that were handed in."""
        assert self.of_kept_model is not None
        return self.of_kept_model


def ground_for(
    room: Room,
    joined: Joined,
    labelled: AtLabelOwner[LabelledRows],
    settings: TrainingSettings,
    variants: Sequence[Variant],
    progress: Progress,
    checkpoints: Checkpoints | None = None,
) -> Ground | Grounds:
    """Check that each of the `variants` has enough rows, and return what they are to grow on."""
    check_rows(joined, labelled, settings, variants)
    if room.shared is None:
        return Grounds(room, joined, labelled, settings, checkpoints)
    return Ground(room.shared, joined, labelled, settings, variants, progress, checkpoints)


@dataclass(frozen=True)
class _ChoosingTrainer(Trainer[MaskedModel, AtCoordinator[HeldOut]]):
    grounds: Grounds
    variant: Variant
    progress: Progress
    is_kept: bool

    def grow(self, fold: Fold, progress: Progress) -> MaskedModel:
        """A variant that has few enough columns as it is needs no ranking."""
        grounds = self.grounds
        joined = grounds.joined.of_partners(self.variant.partners)
        labelled = rows_under(self.variant, grounds.labelled)
        settings = grounds.settings.changed(tree=self.variant.changes)
        choice = None
        if chooses_columns(settings.tree, len(joined.sizes.shapes)):
            news = titled(progress, f"ranking the columns for {fold.title(settings.folds)}")
            savings = _savings_in_ranking(
                grounds.room, Division(fold, joined, labelled), settings, news
            )
            slots = Slots(joined.sizes.shapes, BoostOptions.of(settings.tree).max_columns)
            choice = savings.map(slots.filled)
            bins = labelled.map(lambda labelled: labelled.binned.bins)
            joined = in_slots(joined, bins, slots, choice, grounds.room.threads)
            labelled = labelled.map(lambda labelled: replace(labelled, binned=_NO_COLUMNS))

        whole = Variant(frozenset(joined.sizes.layout.others))
        matrix = grounds.room.for_one_model(joined.sizes, settings.tree)
        ground = Ground(matrix, joined, labelled, settings, [whole], progress, grounds.checkpoints)
        model = ground.backend(whole, is_kept=self.is_kept).grow(fold, progress)
        if self.is_kept and fold.is_final:
            grounds.of_kept_model = replace(ground.rewriting(), choice=choice)
        return model if choice is None else _ModelOfSlots(model, choice)

    def test(self, model: MaskedModel, fold: Fold) -> AtCoordinator[HeldOut] | None:
        """Only the coordinator gets the tally."""
        return tested(model, fold, self.grounds.joined.sizes, self.grounds.settings, self.progress)


class _ModelOfSlots(MaskedModel):
    """A model whose trees split slots. Its tallies credit the columns that are in those."""

    def __init__(self, model: MaskedModel, choice: AtCoordinator[Choice]) -> None:
        self.numbers = model.numbers
        self.scale = model.scale
        self._model = model
        self._choice = choice

    def tally_training(self) -> AtCoordinator[OnTraining]:
        def of_columns(tally: OnTraining, choice: Choice) -> OnTraining:
            assert tally.savings is not None
            return replace(tally, savings=tally.savings.of_columns(choice))

        return self._model.tally_training().map(of_columns, self._choice)

    def tally_held_out(self) -> AtCoordinator[HeldOut]:
        def of_columns(tally: HeldOut, choice: Choice) -> HeldOut:
            return replace(tally, savings=tally.savings.of_columns(choice))

        return self._model.tally_held_out().map(of_columns, self._choice)


def _savings_in_ranking(
    room: Room, division: Division, settings: TrainingSettings, progress: Progress
) -> AtCoordinator[Floats]:
    """Boost on a sample of a fold's training rows, and return what each of the (columns,) saves."""
    sizes = division.sizes
    labelled = division.labelled
    ranking = Ranking(settings.tree, sizes.label.classes, sizes.rows, sizes.kept_rows)
    sample = labelled.map(
        lambda labelled, uses: ranking.sample_of(labelled.dataset, uses), division.uses
    )
    is_taken = labelled.map(lambda labelled, sample: np.isin(labelled.rows, sample.usable), sample)
    joined, taken = division.joined.sampled(is_taken, ranking.rows)
    joined = coarsened(joined, ranking)
    untested = replace(joined.sizes, label=replace(sizes.label, holds_out=False))
    joined = replace(joined, sizes=untested)

    def rows_of(labelled: LabelledRows, sample: Dataset, taken: Ints) -> LabelledRows:
        return LabelledRows(sample, labelled.rows[taken], ranking.coarsened(labelled.binned, taken))

    short = settings.changed(tree=ranking.changes)
    whole = Variant(frozenset(sizes.layout.others))
    matrix = room.for_one_model(joined.sizes, short.tree)
    ground = Ground(matrix, joined, labelled.map(rows_of, sample, taken), short, [whole], progress)
    booster = ground.backend(whole).start_boosting(Fold())
    model = boost(booster, BoostOptions.of(short.tree), progress)
    assert isinstance(model, MaskedEnsemble)
    return model.training_savings().map(lambda saved: saved.by_column)

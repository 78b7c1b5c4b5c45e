"""A whole training job on masked values. core/fit/job.py has the loop over its folds."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from vertree.core.assessment.diagnostics import Alone
from vertree.core.assessment.held_out import HeldOut, OnTraining
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.rings import Ring
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.fit.job import Backend, grow_folds
from vertree.core.fit.training import FoldModel
from vertree.core.model.building import label_part
from vertree.core.model.conclusions import verdict_of
from vertree.core.model.parts import Conclusions, CoordinatorPart, LabelPart
from vertree.core.model.trained import Trained
from vertree.core.prepare.folds import Fold, folds_of, schedule
from vertree.core.protocols.mpc.alone import measure_own_model
from vertree.core.protocols.mpc.boosting import MaskedBooster
from vertree.core.protocols.mpc.cart import MaskedGrower
from vertree.core.protocols.mpc.disclosures import CONCLUSIONS
from vertree.core.protocols.mpc.folds import Division, LabelledRows, check_enough_rows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.matrix import Matrix
from vertree.core.protocols.mpc.model import MaskedModel
from vertree.core.protocols.mpc.places import Places
from vertree.core.protocols.mpc.regrouping import Regrouper
from vertree.core.protocols.mpc.sizes import ELEMENTS_AT_ONCE, Sizes
from vertree.core.settings.training import TrainingSettings, TreeSettings
from vertree.core.system.progress import Progress, quiet
from vertree.core.system.workspace import Workspace
from vertree.core.tree.gradients import outputs_for

T = TypeVar("T")

_MOST_SIDE_BY_SIDE = 16
_BYTES_FOR_MODELS = 10**9
"""Models grow side by side as far as this much memory allows. All three parties must agree on
their number, so it cannot depend on what a host has free."""


@dataclass(frozen=True)
class Learnt:
    """What a training leaves with the coordinator and the label owner. A partner learns nothing."""

    whole: AtCoordinator[CoordinatorPart]
    label: AtLabelOwner[LabelPart]
    seconds: float
    """The time from the joined rows to the finished model."""


@dataclass(frozen=True)
class MaskedBackend(Backend[MaskedModel, AtCoordinator[HeldOut]]):
    """All of a job's models share the join and the matrix, and those side by side their trips."""

    matrix: Matrix
    regrouper: Regrouper
    joined: Joined
    labelled: AtLabelOwner[LabelledRows]
    settings: TrainingSettings
    progress: Progress

    def division(self, fold: Fold) -> Division:
        """Return this fold's use of the rows."""
        return Division(fold, self.joined, self.labelled)

    def grow_tree(self, fold: Fold, progress: Progress) -> MaskedGrower:
        """The tree is CART's."""
        grower = MaskedGrower(self.matrix, self.division(fold), self.settings.tree)
        grower.grow(progress)
        return grower

    def start_boosting(self, fold: Fold) -> MaskedBooster:
        """The scores stay under masks."""
        division = self.division(fold)
        return MaskedBooster(self.regrouper.matrix_for(division), division, self.settings.tree)

    def test(self, model: MaskedModel, fold: Fold) -> AtCoordinator[HeldOut] | None:
        """Only the coordinator gets the tally."""
        if not fold.is_tested(self.joined.sizes.label.holds_out):
            return None
        self.progress(f"testing {fold.title(self.settings.folds)}")
        return model.tally_held_out()

    def side_by_side(self, programs: Sequence[Callable[[], T]]) -> list[T]:
        """The programs run in lockstep, in as few groups as memory allows."""
        at_once = _models_at_once(self.joined.sizes, self.settings.tree, len(programs))
        groups = (programs[start : start + at_once] for start in range(0, len(programs), at_once))
        return [result for group in groups for result in self.joined.party.lockstep.run(group)]


def matrix_for(
    sizes: Sizes, settings: TrainingSettings, workspace: Workspace, is_dealer: bool
) -> Matrix:
    """Reserve an empty matrix that suits the job, or raise a `RefusalError` if it cannot fit."""
    models = _models_at_once(sizes, settings.tree, len(folds_of(settings)))
    each = _bytes_for_a_model(sizes, settings.tree)
    # A model that waits for its turn holds on to the block that it was working on.
    waiting = (models - 1) * min(2 * each, 24 * ELEMENTS_AT_ONCE)
    working = models * each + waiting + 64 * ELEMENTS_AT_ONCE
    # Each fine column is kept as the bits of its two digits.
    working += 32 * sizes.rows * sum(shape.is_fine for shape in sizes.shapes)
    ring = _ring_for_sums(sizes, settings.tree)
    return Matrix(sizes, settings.tree.max_bins, ring, workspace, working, is_dealer)


def train(
    matrix: Matrix,
    joined: Joined,
    labelled: AtLabelOwner[LabelledRows],
    settings: TrainingSettings,
    make_part: AtCoordinator[Callable[[Trained], CoordinatorPart]],
    progress: Progress = quiet,
) -> Learnt:
    """Grow a model for each of the job's folds, and keep and assess the last."""
    party = joined.party
    shapes = joined.sizes.shapes
    started = time.perf_counter()
    divisions = [Division(fold, joined, labelled) for fold in schedule(settings)]
    check_enough_rows(divisions, settings.join == "left")
    bins = labelled.map(lambda labelled: labelled.binned.bins)
    regrouper = Regrouper(matrix, joined, bins, settings.tree)
    matrix.fill(regrouper.masked_bins(), bins, progress)
    backend = MaskedBackend(matrix, regrouper, joined, labelled, settings, progress)
    set_up_seconds = time.perf_counter() - started
    grown = grow_folds(backend, folds_of(settings), progress)
    seconds = set_up_seconds + grown.seconds

    progress("measuring the model")
    on_training = grown.model.tally_training()
    if grown.held_out:
        progress("training the label owner's model alone")
    alone = measure_own_model(joined, labelled, settings, backend)

    def assessed(model: FoldModel, tally: OnTraining, alone: Alone) -> Trained:
        held_out = {name: [fold.value for fold in folds] for name, folds in grown.held_out.items()}
        return model.assessed(len(shapes), tally, held_out, alone, seconds)

    trained = grown.model.numbers.map(assessed, on_training, alone)
    for maps in regrouper.kept_maps():
        trained = trained.map(lambda trained, maps: trained.in_fine_bins(shapes, maps), maps)
    whole = make_part.map(lambda make, trained: make(trained), trained)
    told = whole.map(verdict_of)
    conclusions = party.tell(CONCLUSIONS, Conclusions, told)
    dataset = labelled.map(lambda labelled: labelled.dataset)
    label = dataset.map(partial(label_part, values=None), grown.model.scale)
    return Learnt(whole, label.map(LabelPart.concluded, conclusions), seconds)


def _learner_for(settings: TreeSettings) -> type[MaskedBooster | MaskedGrower]:
    return MaskedBooster if settings.is_boosting else MaskedGrower


def _ring_for_sums(sizes: Sizes, settings: TreeSettings) -> Ring:
    return ring_for(_learner_for(settings).bounds(sizes, settings).sums)


def _bytes_for_a_model(sizes: Sizes, settings: TreeSettings) -> int:
    """Estimate the memory that growing one model takes, with the columns that it grades."""
    places = Places(sizes, settings.max_bins)
    graded = outputs_for(sizes.label.classes), sizes.rows, places.graded_width
    for_growing = _learner_for(settings).working_bytes(
        replace(sizes, shapes=places.shapes), settings
    )
    return for_growing + 4 * _ring_for_sums(sizes, settings).size(graded)


def _models_at_once(sizes: Sizes, settings: TreeSettings, models: int) -> int:
    """Choose how many of a job's models grow side by side, so that the groups are about even."""
    affordable = _BYTES_FOR_MODELS // _bytes_for_a_model(sizes, settings)
    groups = -(-models // min(max(affordable, 1), _MOST_SIDE_BY_SIDE))
    return -(-models // groups)

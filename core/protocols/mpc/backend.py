"""What all of a job's models share: the join, the matrix and, if side by side, the trips."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from vertree.core.assessment.held_out import HeldOut
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.rings import WORD16
from vertree.core.crypto.masked.values import Masked
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.fit.alone import leaves_rows_out
from vertree.core.fit.comparison import Variant
from vertree.core.fit.job import Backend, GrownFolds
from vertree.core.fit.ranking import chooses_columns
from vertree.core.model.trained import Trained
from vertree.core.prepare.folds import Fold, folds_of, schedule
from vertree.core.protocols.jobs.work import Work
from vertree.core.protocols.mpc.boosting import MaskedBooster
from vertree.core.protocols.mpc.cart import MaskedGrower
from vertree.core.protocols.mpc.checkpoints import Checkpoints, ModelCheckpoint
from vertree.core.protocols.mpc.disclosures import BUCKETS
from vertree.core.protocols.mpc.folds import Division, LabelledRows, check_enough_rows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.matrix import Matrix
from vertree.core.protocols.mpc.model import MaskedModel
from vertree.core.protocols.mpc.places import Places
from vertree.core.protocols.mpc.regrouping import Regrouper
from vertree.core.protocols.mpc.sizes import ELEMENTS_AT_ONCE, Sizes
from vertree.core.protocols.mpc.submatrix import Submatrix
from vertree.core.settings.training import TrainingSettings, TreeSettings
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress, quiet
from vertree.core.system.workspace import Workspace
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.regrouping import Maps
from vertree.core.tree.slots import Choice

T = TypeVar("T")

MaskedFolds = GrownFolds[MaskedModel, AtCoordinator[HeldOut]]

_MOST_SIDE_BY_SIDE = 16
_BYTES_FOR_MODELS = 10**9
"""Models grow side by side as far as this much memory allows. All three parties must agree on
their number, so it cannot depend on what a host has free."""


class Room:
    """One party's room for a job's matrix. Making one reserves it, or raises a `RefusalError`."""

    def __init__(self, sizes: Sizes, work: Work, workspace: Workspace, is_dealer: bool) -> None:
        self.threads = workspace.threads
        self._matrix_for = partial(_matrix_for, workspace=workspace, is_dealer=is_dealer)
        self.shared: Matrix | None = None
        """The empty matrix of all the work's models. Under `max_columns` each has its own."""
        trees = [settings.tree for settings in work.trainings]
        if any(chooses_columns(tree, len(sizes.shapes)) for tree in trees):
            return
        variants = work.jobs_charged(len(sizes.layout.column_counts))
        if leaves_rows_out(sizes.rows, sizes.kept_rows):
            variants += 1
        self.shared = self._matrix_for(sizes, trees, variants * len(folds_of(work.trainings[0])))

    def for_one_model(self, sizes: Sizes, settings: TreeSettings) -> Matrix:
        """Reserve an empty matrix for one model of these sizes, or raise a `RefusalError`."""
        return self._matrix_for(sizes, [settings], 1)


def _matrix_for(
    sizes: Sizes, trees: Sequence[TreeSettings], models: int, workspace: Workspace, is_dealer: bool
) -> Matrix:
    """Reserve an empty matrix that suits so many `models`, each with one of these settings."""
    each = max(_bytes_for_a_model(sizes, tree) for tree in trees)
    at_once = _models_at_once(each, models)
    # A model that waits for its turn holds on to the block that it was working on.
    waiting = (at_once - 1) * min(2 * each, 24 * ELEMENTS_AT_ONCE)
    working = at_once * each + waiting + 64 * ELEMENTS_AT_ONCE
    # Each fine column is kept as the bits of its two digits.
    working += 32 * sizes.rows * sum(shape.is_fine for shape in sizes.shapes)
    largest_sum = max(_largest_sum(sizes, tree) for tree in trees)
    return Matrix(sizes, trees[0].max_bins, largest_sum, workspace, working, is_dealer)


@dataclass(frozen=True)
class Rewriting:
    """What puts a model in terms of the columns and bins that were handed in."""

    shapes: Sequence[ColumnShape]
    maps: Sequence[AtCoordinator[Maps]]
    choice: AtCoordinator[Choice] | None = None
    """Under `max_columns`, the columns in the slots. The `shapes` are then those of the slots."""

    def of(self, trained: AtCoordinator[Trained]) -> AtCoordinator[Trained]:
        """Return the model with its trees rewritten."""
        for maps in self.maps:
            trained = trained.map(
                lambda trained, maps: trained.in_fine_bins(self.shapes, maps), maps
            )
        return trained if self.choice is None else trained.map(Trained.in_columns, self.choice)


class Ground:
    """A job's joined rows in a filled matrix, on which any variant of its model can be grown."""

    def __init__(
        self,
        matrix: Matrix,
        joined: Joined,
        labelled: AtLabelOwner[LabelledRows],
        settings: TrainingSettings,
        variants: Sequence[Variant],
        progress: Progress,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        """Fill the `matrix`, in an order of the rows that suits the `variants`."""
        varied = [settings.changed(tree=variant.changes) for variant in variants]
        if any(one.tree.is_boosting and BoostOptions.of(one.tree).subsample < 1 for one in varied):
            joined, labelled = _sorted_by_bucket(joined, labelled)
        self.matrix = matrix
        self.joined = joined
        self.labelled = labelled
        self.settings = settings
        self.checkpoints = checkpoints
        self.bytes_for_a_model = max(_bytes_for_a_model(joined.sizes, one.tree) for one in varied)
        bins = labelled.map(lambda labelled: labelled.binned.bins)
        self.regrouper = Regrouper(matrix, joined, bins, settings.tree)
        matrix.fill(self.regrouper.masked_bins(), bins, progress)

    def backend(
        self, variant: Variant, progress: Progress = quiet, is_kept: bool = False
    ) -> "MaskedBackend":
        """Return what grows this variant. `is_kept` says whether the job stores its final model."""
        return MaskedBackend(
            self,
            self.joined.sizes.layout.columns_with(variant.partners),
            rows_under(variant, self.labelled),
            self.settings.changed(tree=variant.changes),
            progress,
            is_kept,
        )

    def side_by_side(self, programs: Sequence[Callable[[], T]]) -> list[T]:
        """Run the programs in lockstep, in as few groups as memory allows."""
        at_once = _models_at_once(self.bytes_for_a_model, len(programs))
        groups = (programs[start : start + at_once] for start in range(0, len(programs), at_once))
        return [result for group in groups for result in self.joined.party.lockstep.run(group)]

    def rewriting(self) -> Rewriting:
        """Reveal the maps of the model that is kept, by which its trees are to be rewritten."""
        return Rewriting(self.joined.sizes.shapes, self.regrouper.kept_maps())


@dataclass(frozen=True)
class MaskedBackend(Backend[MaskedModel, AtCoordinator[HeldOut]]):
    """Grows one variant's models."""

    ground: Ground
    columns: Sequence[int]
    labelled: AtLabelOwner[LabelledRows]
    settings: TrainingSettings
    progress: Progress
    is_kept: bool

    def grow_tree(self, fold: Fold, progress: Progress) -> MaskedGrower:
        """The tree is CART's."""
        matrix = Submatrix(self.ground.matrix, self.columns)
        grower = MaskedGrower(matrix, self._division(fold), self.settings.tree)
        grower.grow(progress)
        return grower

    def start_boosting(self, fold: Fold) -> MaskedBooster:
        """The scores stay under masks."""
        matrix = Submatrix(self.ground.matrix, self.columns)
        division = self._division(fold)
        self.ground.regrouper.grade(matrix, division, self.is_kept and fold.is_final)
        checkpoint = None
        if checkpoints := self.ground.checkpoints:
            # Besides the series that it keeps, a training grows only the label owner's own.
            name = f"{'joint' if self.is_kept else 'alone'}-fold-{fold.number}"
            checkpoint = ModelCheckpoint(checkpoints, division.party, name)
        return MaskedBooster(matrix, division, self.settings, checkpoint)

    def test(self, model: MaskedModel, fold: Fold) -> AtCoordinator[HeldOut] | None:
        """Only the coordinator gets the tally."""
        return tested(model, fold, self.ground.joined.sizes, self.settings, self.progress)

    def side_by_side(self, programs: Sequence[Callable[[], T]]) -> list[T]:
        """The programs take their trips together."""
        return self.ground.side_by_side(programs)

    def _division(self, fold: Fold) -> Division:
        return Division(fold, self.ground.joined, self.labelled)


def check_rows(
    joined: Joined,
    labelled: AtLabelOwner[LabelledRows],
    settings: TrainingSettings,
    variants: Sequence[Variant],
) -> None:
    """Raise a `RefusalError` unless each of the `variants` has enough rows in every fold."""
    for variant in variants:
        if variant is variants[0] or variant.changes:  # Other partners leave the rows alone.
            rows = rows_under(variant, labelled)
            folds = schedule(settings.changed(tree=variant.changes))
            divisions = [Division(fold, joined, rows) for fold in folds]
            check_enough_rows(divisions, settings.join == "left")


def rows_under(
    variant: Variant, labelled: AtLabelOwner[LabelledRows]
) -> AtLabelOwner[LabelledRows]:
    """Return the label owner's rows with this variant's settings."""
    return labelled.map(lambda rows: replace(rows, dataset=rows.dataset.varied(variant.changes)))


def tested(
    model: MaskedModel, fold: Fold, sizes: Sizes, settings: TrainingSettings, progress: Progress
) -> AtCoordinator[HeldOut] | None:
    """Tally the fold's held-out rows under its model, or return None if it holds none out."""
    if not fold.is_tested(sizes.label.holds_out):
        return None
    progress(f"testing {fold.title(settings.folds)}")
    return model.tally_held_out()


def held_out_of(grown: MaskedFolds) -> dict[str, list[HeldOut]]:
    """At the coordinator: return what each set's folds showed."""
    return {name: [fold.value for fold in folds] for name, folds in grown.held_out.items()}


def _sorted_by_bucket(
    joined: Joined, labelled: AtLabelOwner[LabelledRows]
) -> tuple[Joined, AtLabelOwner[LabelledRows]]:
    """Put the rows in the order of their buckets for `subsample`, which no partner learns."""
    buckets = labelled.map(lambda rows: rows.dataset.sampler.buckets[rows.rows])
    masked = Masked.from_label_owner(joined.party, WORD16, (joined.sizes.rows,), buckets)

    def order_of(buckets: Ints) -> Ints:
        return np.argsort(buckets, kind="stable")

    def reordered(rows: LabelledRows, order: Ints) -> LabelledRows:
        return replace(rows, rows=rows.rows[order], binned=rows.binned.take(order))

    order = buckets.map(order_of)
    in_order = joined.reordered(masked.reveal(BUCKETS).map(order_of), order)
    return in_order, labelled.map(reordered, order)


def _learner_for(settings: TreeSettings) -> type[MaskedBooster | MaskedGrower]:
    return MaskedBooster if settings.is_boosting else MaskedGrower


def _largest_sum(sizes: Sizes, settings: TreeSettings) -> int:
    return _learner_for(settings).bounds(sizes, settings).sums


def _bytes_for_a_model(sizes: Sizes, settings: TreeSettings) -> int:
    """Estimate the memory that growing one model takes, with the columns that it grades."""
    places = Places(sizes, settings.max_bins)
    graded = outputs_for(sizes.label.classes), sizes.rows, places.graded_width
    for_growing = _learner_for(settings).working_bytes(
        replace(sizes, shapes=places.shapes), settings
    )
    return for_growing + 4 * ring_for(_largest_sum(sizes, settings)).size(graded)


def _models_at_once(bytes_each: int, models: int) -> int:
    """Choose how many of a job's models grow side by side, so that the groups are about even."""
    groups = -(-models // min(max(_BYTES_FOR_MODELS // bytes_each, 1), _MOST_SIDE_BY_SIDE))
    return -(-models // groups)

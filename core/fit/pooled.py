"""Training with every table at hand: the reference that every protocol must equal."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial

import numpy as np

from vertree.core.assessment.diagnostics import Alone
from vertree.core.assessment.held_out import HeldOut
from vertree.core.assessment.intervals import Scorecard
from vertree.core.assessment.savings import Savings
from vertree.core.assessment.tallies import ClassRows, Errors, TrainingTally, errors_by_level
from vertree.core.errors import InputError
from vertree.core.fit.label_side import BoostingSide, Scored, TreeSide, label_side, rows_used
from vertree.core.fit.rows import FoldFacts, TrainingRows, facts_of
from vertree.core.fit.training import grow_folds, train
from vertree.core.model.building import label_part, owner_part, skeletons_of
from vertree.core.model.parts import CoordinatorPart, new_job_id
from vertree.core.model.predictor import Router
from vertree.core.model.storage import Model
from vertree.core.model.trained import Trained
from vertree.core.prepare.dataset import ABSENT, BinnedColumns, Dataset
from vertree.core.prepare.folds import Fold, Use, tested_folds
from vertree.core.prepare.join import joined_rows
from vertree.core.prepare.labels import NumberLabels
from vertree.core.system.arrays import Floats, Ints
from vertree.core.system.progress import Progress, quiet
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.grower import Splitter
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.objectives import TARGET_TOP
from vertree.core.tree.rows import RowSource
from vertree.core.tree.splitters import HistogramSplitter
from vertree.core.tree.tree import Node, Schema, routes_of, shape_of, sums_of

POOLED = "pooled"
"""The name of the only owner in a model grown from one table."""


class PooledRows(TrainingRows):
    """The joined rows of one or more parties."""

    def __init__(
        self,
        labelled: Dataset,
        rows: Ints,
        columns: Callable[[], Sequence[BinnedColumns]],
        counts_only: bool = False,
    ) -> None:
        """`rows` are the job's in the label owner's file, and `columns` gives each party's bins for
        them. With `counts_only`, a regression's errors are estimated as such a protocol must."""
        self._labelled, self._rows, self._counts_only = labelled, rows, counts_only
        self._columns = cache(columns)

    def uses(self, fold: Fold) -> Ints:
        """The `Use` of each row of the label owner's file."""
        return self._labelled.sampler.uses(fold)

    def prepare(self, fold: Fold) -> FoldFacts:
        """The columns are binned once, for all folds."""
        self._bins = [bins for party in self._columns() for bins in party.bins]
        self._shapes = tuple(shape for party in self._columns() for shape in party.shapes)
        self.fold = fold
        self.side = label_side(self._labelled, fold, self._rows, self.uses(fold))
        trains_on_all = len(self.side.train) == len(self._rows)
        self._training_bins = [
            bins if trains_on_all else bins[self.side.train] for bins in self._bins
        ]
        return facts_of(self._labelled, self.side, self._shapes)

    def next_schema(self) -> Schema:
        """From the label side's next targets."""
        self._targets = self.side.next_targets()
        return self._targets.schema(self._shapes)

    def splitter(self, learner: BaseLearner) -> Splitter:
        """Over the table's own histograms."""
        return HistogramSplitter(
            learner, RowSource(learner, self._training_bins, self._targets.statistics)
        )

    def publish(self, root: Node) -> None:
        """Boosting needs every row's leaf at once, and a single tree only if it is measured."""
        self._root, router = root, Router.of_bins(shape_of(root), routes_of(root), self._bins)
        self._leaves = cache(partial(router.leaves_reached, len(self._rows)))
        if isinstance(self.side, BoostingSide):
            self.side.add(router.shape, self._leaves())

    def held_out_sums(self) -> Ints:
        """By walking each row down the tree."""
        assert isinstance(self.side, TreeSide)
        rows = self.side.held_out
        return self.side.leaf_sums(rows, self._leaves()[rows], len(self._root.leaves()))

    def improved(self) -> bool:
        """As the label side says."""
        assert isinstance(self.side, BoostingSide)
        return self.side.improved()

    def tally_training(self) -> TrainingTally:
        """By walking each row down the tree."""
        rows = rows_used(self.side.uses, held_out=False)
        return self._by_level(rows, None) or self.scored(rows).as_training()

    def tally_held_out(self, trees: Sequence[Node]) -> HeldOut:
        """The same."""
        side, columns = self.side, len(self._shapes)
        rows, subsamples = side.held_out, side.subsamples(self.fold)
        if isinstance(side, BoostingSide):
            by_node, outputs = side.held_out_savings[: len(trees)], outputs_for(side.target.classes)
            savings = Savings.of_ensemble(trees, by_node, outputs, columns)
            return HeldOut.of_ensemble(
                side.scored(rows).as_held_out(subsamples), savings, side.target
            )
        tally = self._by_level(rows, subsamples) or self.scored(rows).as_held_out(subsamples)
        return HeldOut.of_tree(tally, self.held_out_sums(), self._root, side.target, columns)

    @cached_property
    def alone(self) -> Alone:
        """What the label owner reaches by itself. Empty unless the job has several owners."""
        if len(self._columns()) == 1:
            return Alone.of({})
        return measure_alone(self._labelled, self._rows, self._counts_only)

    def scorecards_alone(self) -> dict[str, Scorecard]:
        """Those of `alone`."""
        return self.alone.scorecards

    def scored(self, rows: Ints) -> Scored:
        """These of the job's rows, under the fold's finished model."""
        if isinstance(self.side, BoostingSide):
            return self.side.scored(rows)
        return self.side.scored(rows, self._leaves()[rows], self._outcomes())

    def _by_level(self, rows: Ints, subsamples: Ints | None) -> Errors | None:
        """A regression's errors as a protocol that only counts must estimate them, if it must."""
        side = self.side
        if not (self._counts_only and isinstance(side, TreeSide)):
            return None
        classes, levels = side.targets.classes, side.targets.levels
        if levels is None or classes is None:
            return None
        groups = np.zeros_like(rows) if subsamples is None else subsamples
        placed = ClassRows.of(self._leaves()[rows], classes[rows], groups)
        return errors_by_level(
            placed, levels / TARGET_TOP, self._outcomes()[:, 0], side.spread(rows)
        )

    def _outcomes(self) -> Floats:
        return self.side.target.objective().values(sums_of(self._root.leaves()))


def fit(dataset: Dataset, progress: Progress = quiet) -> tuple[Model, Trained]:
    """The model of one table, whose one owner is called `POOLED`."""
    return fit_joined({POOLED: dataset}, progress)


def fit_joined(
    datasets: Mapping[str, Dataset], progress: Progress = quiet, counts_only: bool = False
) -> tuple[Model, Trained]:
    """The model that these owners would grow together, with a part for each."""
    everyone, job = list(datasets.values()), new_job_id()
    label_owner = next(number for number, dataset in enumerate(everyone) if dataset.labels)
    labelled = everyone[label_owner]
    settings, for_number = labelled.settings, isinstance(labelled.labels, NumberLabels)
    rows = joined_rows(
        [own.table.ids for own in everyone], label_owner, labelled.usable, settings.join
    )
    if not all((own != ABSENT).any() for own in rows):
        raise InputError("no ID is common to all owners")

    def columns() -> list[BinnedColumns]:
        return [own.binned(for_number).take(at) for own, at in zip(everyone, rows, strict=True)]

    source = PooledRows(labelled, rows[label_owner], columns, counts_only)
    trained = train(source, settings, progress)
    if isinstance(source.side, BoostingSide):
        label = label_part(labelled, source.side.ensemble.stored(len(trained.trees)))
    else:
        label = label_part(
            labelled, trained.target.objective().values(sums_of(trained.trees[0].walk()))
        )
    counts = {name: len(dataset.table.columns) for name, dataset in datasets.items()}
    whole = CoordinatorPart.of(trained, job, None, settings, counts, label_owner)
    label = label.concluded(source.alone.metrics, whole.for_label_owner())
    layout, parts = ColumnLayout(label_owner, tuple(counts.values())), {}
    for number, (name, dataset) in enumerate(datasets.items()):
        skeletons = skeletons_of(trained.trees, layout, number)
        own_label = label if dataset is labelled else None
        parts[name] = owner_part(
            dataset, dataset.binned(for_number), job, name, skeletons, own_label
        )
    return Model(whole, parts), trained


def measure_alone(dataset: Dataset, job_rows: Ints, counts_only: bool = False) -> Alone:
    """What the label owner reaches by itself: trained on all its own training rows, matched or not,
    and measured on the job's held-out rows. Empty if the job holds none out."""
    if not (tested := tested_folds(dataset.settings, dataset.holds_out)):
        return Alone.of({})
    is_unmatched = np.ones(len(dataset.table), bool)
    is_unmatched[job_rows] = False

    class OwnRows(PooledRows):
        def uses(self, fold: Fold) -> Ints:
            uses = super().uses(fold)
            if not fold.for_pruning:
                uses[is_unmatched & (uses == Use.HELD_OUT)] = Use.NONE
            return uses

    binned = dataset.binned(isinstance(dataset.labels, NumberLabels))
    rows = OwnRows(dataset, dataset.usable, lambda: [binned.take(dataset.usable)], counts_only)
    by_set = grow_folds(rows, dataset.settings, tested).held_out
    return Alone.of({name: [own.results for own in folds] for name, folds in by_set.items()})

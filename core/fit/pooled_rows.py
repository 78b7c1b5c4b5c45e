"""Training rows that are all at hand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import cycle

import numpy as np

from vertree.core.assessment.held_out import HeldOut, OnTraining
from vertree.core.assessment.savings import Savings
from vertree.core.assessment.tallies import ClassRows, Errors, errors_by_level
from vertree.core.fit.boosting_side import BoostingSide, label_side
from vertree.core.fit.job import grow_folds
from vertree.core.fit.label_side import TreeSide, rows_used
from vertree.core.fit.ranking import Ranking, chooses_columns
from vertree.core.fit.rows import FoldFacts, TrainingRows, facts_of
from vertree.core.fit.scored import Scored
from vertree.core.fit.training import ClearBackend
from vertree.core.fit.working_bins import WorkingBins
from vertree.core.model.building import NodeValues
from vertree.core.model.predictor import Router
from vertree.core.model.trained import Trained
from vertree.core.prepare.dataset import BinnedColumns, Dataset
from vertree.core.prepare.folds import Fold
from vertree.core.prepare.labels import class_count
from vertree.core.prepare.targets import Targets
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.grower import Splitter
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.monotone import orientations, splits_directions
from vertree.core.tree.objectives import TARGET_TOP
from vertree.core.tree.rows import RowSource
from vertree.core.tree.sampling import only_columns
from vertree.core.tree.slots import Choice, Slots
from vertree.core.tree.splitters import HistogramSplitter
from vertree.core.tree.tree import Node, Schema, routes_of, shape_of, sums_of


@dataclass(frozen=True)
class _Published:
    root: Node
    leaves: Callable[[], Ints]
    """It gives each row's leaf, and walks the tree only when it is first called."""


class PooledRows(TrainingRows):
    """The joined rows of one or more parties."""

    # The first three are set anew for each fold, and the others for each tree.
    fold: Fold
    side: TreeSide | BoostingSide
    _bins_by_tree: Iterator[tuple[list[Ints], list[Ints]]]
    _bins: list[Ints]
    _training_bins: list[Ints]
    _targets: Targets
    _tree: _Published

    def __init__(
        self,
        labelled: Dataset,
        rows: Ints,
        columns: Sequence[BinnedColumns],
        counts_only: bool = False,
    ) -> None:
        """`rows` are the job's in the label owner's file, and `columns` each party's bins for them.

        With `counts_only`, a regression's errors are estimated as such a protocol must.
        """
        self._labelled = labelled
        self._rows = rows
        self._counts_only = counts_only
        self._columns = columns
        self.handed_shapes = tuple(shape for party in columns for shape in party.shapes)
        self._handed_bins = [bins for party in columns for bins in party.bins]
        self._working = WorkingBins(labelled, rows, self.handed_shapes, self._handed_bins)
        self._choice: Choice | None = None
        """The columns that the latest fold keeps, if not all. Its trees split their slots."""

    def uses(self, fold: Fold) -> Ints:
        """Return the `Use` of each row of the label owner's file."""
        return self._labelled.sampler.uses(fold)

    def prepare(self, fold: Fold) -> FoldFacts:
        """The label owner's side is made anew, and the training rows' bins are picked out."""
        self.fold = fold
        uses = self.uses(fold)
        if chooses_columns(self._labelled.settings.tree, len(self.handed_shapes)):
            self._choice = choice = self._choose_columns(uses)
            in_slots = choice.bins_of(self._handed_bins)
            self._working = WorkingBins(self._labelled, self._rows, choice.slots.shapes, in_slots)
        self.side = label_side(self._labelled, self._rows, uses)
        train = slice(None) if len(self.side.train) == len(self._rows) else self.side.train
        self._bins_by_tree = cycle(
            (columns, [bins[train] for bins in columns])
            for columns in self._working.by_output(uses)
        )
        return facts_of(self._labelled, self.side, self._shapes)

    def next_schema(self) -> Schema:
        """It follows from the label side's next targets."""
        self._bins, self._training_bins = next(self._bins_by_tree)
        self._targets = self.side.next_targets()
        if not isinstance(side := self.side, BoostingSide):
            return self._targets.schema(self._shapes)
        self._training_bins = [bins[side.sample] for bins in self._training_bins]
        shapes = only_columns(self._shapes, side.draws.columns(self._shapes, side.round_number))
        orientation = self._orientation()
        return self._targets.schema(
            tuple(replace(shape, direction=orientation * shape.direction) for shape in shapes)
        )

    def splitter(self, learner: BaseLearner) -> Splitter:
        """It decides from the table's own histograms."""
        source = RowSource(learner, self._training_bins, self._targets.statistics)
        return HistogramSplitter(learner, source)

    def publish(self, root: Node) -> None:
        """Boosting needs every row's leaf at once, and a single tree only if it is measured."""
        router = Router.of_bins(shape_of(root), routes_of(root), self._bins)
        self._tree = _Published(root, cache(partial(router.leaves_reached, len(self._rows))))
        if isinstance(self.side, BoostingSide):
            directions = splits_directions([node.split for node in root.walk()], self._shapes)
            self.side.add(router.shape, self._tree.leaves(), self._orientation() * directions)

    def held_out_sums(self) -> Ints:
        """Each held-out row is walked down the tree."""
        assert isinstance(self.side, TreeSide)
        rows = self.side.held_out
        return self.side.leaf_sums(rows, self._tree.leaves()[rows], len(self._tree.root.leaves()))

    def improved(self) -> bool:
        """The label side has the scores of the rows that are set aside."""
        assert isinstance(self.side, BoostingSide)
        return self.side.improved()

    def tally_training(self, trees: Sequence[Node]) -> OnTraining:
        """Each training row is scored, and so is each that was set aside."""
        rows = rows_used(self.side.uses, held_out=False)
        tally = self._estimated_errors(rows, None) or self.scored(rows).as_training()
        if isinstance(self.side, TreeSide):
            return OnTraining(tally)
        return OnTraining(
            tally,
            self._savings(trees, self.side.training_savings).on_all_rows(self.side.draws.fraction),
        )

    def tally_held_out(self, trees: Sequence[Node]) -> HeldOut:
        """Each held-out row is scored."""
        side = self.side
        rows = side.held_out
        subsamples = side.subsamples(self.fold)
        tally = self._estimated_errors(rows, subsamples) or self.scored(rows).as_held_out(
            subsamples
        )
        columns = len(self._shapes)
        if isinstance(side, TreeSide):
            return HeldOut.of_tree(tally, self.held_out_sums(), trees[0], side.target, columns)
        return HeldOut.of_ensemble(tally, self._savings(trees, side.held_out_savings), side.target)

    def scored(self, rows: Ints) -> Scored:
        """Score these of the job's rows by the fold's finished model."""
        if isinstance(self.side, BoostingSide):
            return self.side.scored(rows)
        outcomes = self._outcomes(self._tree.root.leaves())
        return self.side.scored(rows, self._tree.leaves()[rows], outcomes)

    def values(self, trees: Sequence[Node]) -> NodeValues:
        """Return the values of the finished model's nodes, as `label_part` takes them."""
        if isinstance(self.side, BoostingSide):
            return self.side.values(len(trees))
        return self._outcomes(trees[0].walk())

    def as_stored(self, trained: Trained) -> Trained:
        """Put the latest fold's model in terms of the columns and bins that were handed in."""
        trained = trained.in_fine_bins(self._working.handed_shapes, self._working.maps)
        return trained.in_columns(self._choice) if self._choice else trained

    @property
    def _shapes(self) -> tuple[ColumnShape, ...]:
        return self._working.shapes

    def _choose_columns(self, uses: Ints) -> Choice:
        """Rank the columns for the fold that puts the file's rows to these `uses`."""
        labelled = self._labelled
        tree = labelled.settings.tree
        ranking = Ranking(tree, class_count(labelled.labels), len(labelled.usable), len(self._rows))
        sample = ranking.sample_of(labelled, uses)
        taken = np.flatnonzero(np.isin(self._rows, sample.usable))
        columns = [ranking.coarsened(party, taken) for party in self._columns]
        source = PooledRows(sample, self._rows[taken], columns)
        model = grow_folds(ClearBackend(source, sample.settings), [Fold()]).model
        assert isinstance(source.side, BoostingSide)
        saved = source._savings(model.trees, source.side.training_savings)
        return Slots(self.handed_shapes, BoostOptions.of(tree).max_columns).filled(saved.by_column)

    def _orientation(self) -> int:
        """Return the orientation of the next boosted tree."""
        assert isinstance(self.side, BoostingSide)
        return orientations(self._shapes, self.side.target.classes, self._labelled.positive)[
            self.side.output
        ]

    def _savings(self, trees: Sequence[Node], by_node: Sequence[Floats]) -> Savings:
        outputs = outputs_for(self.side.target.classes)
        saved = Savings.of_ensemble(trees, by_node[: len(trees)], outputs, len(self._shapes))
        return saved.of_columns(self._choice) if self._choice else saved

    def _estimated_errors(self, rows: Ints, subsamples: Ints | None) -> Errors | None:
        """Estimate a regression's errors as a protocol that only counts must, if it must."""
        side = self.side
        if not (self._counts_only and isinstance(side, TreeSide)):
            return None
        targets = side.targets
        if targets.levels is None or targets.classes is None:
            return None
        groups = np.zeros_like(rows) if subsamples is None else subsamples
        placed = ClassRows.of(self._tree.leaves()[rows], targets.classes[rows], groups)
        values = self._outcomes(self._tree.root.leaves())[:, 0]
        return errors_by_level(placed, targets.levels / TARGET_TOP, values, side.spread(rows))

    def _outcomes(self, nodes: Sequence[Node]) -> Floats:
        return self.side.target.objective().values(sums_of(nodes))

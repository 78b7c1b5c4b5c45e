"""Training and predicting on one table: the reference that every protocol must equal."""

import numpy as np

from vertree.core.fit.training import TrainingRows, train
from vertree.core.model.building import fragment_of, owner_part
from vertree.core.model.parts import CoordinatorPart, new_job_id
from vertree.core.model.predictions import known_classes, leaf_values
from vertree.core.model.predictor import leaves_reached
from vertree.core.model.storage import Model
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress, quiet
from vertree.core.tables.table import Table
from vertree.core.tree.grower import Splitter
from vertree.core.tree.learners import Learner
from vertree.core.tree.metrics import (
    LeafTable,
    Metrics,
    TestedTree,
    measure,
    regression_metrics,
)
from vertree.core.tree.rows import RowSource
from vertree.core.tree.splitters import HistogramSplitter
from vertree.core.tree.trained import Trained
from vertree.core.tree.tree import Node, Schema, leaf_outcomes, routes_of, shape_of

POOLED = "pooled"
"""The name of the only owner in a model grown from one table."""


class PooledRows(TrainingRows):
    """The rows of one table that has every column and the label."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def prepare(self, fold: Fold) -> Schema:
        """Bins and targets come from the fold's training rows."""
        self._train, self._held_out = self._dataset.sampler.rows(fold)
        self._binned = self._dataset.binned(self._train)
        self._targets = self._dataset.targets(self._train)
        return self._targets.schema(self._binned.shapes, self._train)

    def splitter(self, learner: Learner) -> Splitter:
        """Over the table's own histograms."""
        classes = self._targets.classes[self._train]
        return HistogramSplitter(learner, RowSource(learner, self._binned.bins, classes))

    def publish(self, root: Node) -> None:
        """Keep the tree's tests in terms of the table's values."""
        columns, cuts = self._binned.columns, self._binned.cuts
        self.fragment = fragment_of(columns, cuts, shape_of(root), routes_of(root))

    def tabulate(self, root: Node) -> LeafTable:
        """By walking each row down the tree."""
        rows, targets = self._held_out, self._targets
        leaves = leaves_reached(self.fragment, self._dataset.table.take(rows))
        counts = _counts(leaves, targets.classes[rows], len(root.leaves()), targets.target.classes)
        return LeafTable(counts, targets.spread(rows))


def fit(dataset: Dataset, progress: Progress = quiet) -> tuple[Model, Trained]:
    """The model of a pooled table, whose one owner is called `POOLED`."""
    rows, job = PooledRows(dataset), new_job_id()
    trained = train(rows, dataset.settings, progress)
    outcomes = leaf_outcomes(trained.root, trained.schema.target)
    columns = {POOLED: len(dataset.table.columns)}
    coordinator = CoordinatorPart.of(trained, job, None, dataset.settings, columns, label_owner=0)
    owner = owner_part(dataset, job, POOLED, rows.fragment, outcomes, alone={})
    return Model(coordinator, {POOLED: owner}), trained


def held_out_metrics(dataset: Dataset) -> dict[str, Metrics]:
    """What these columns reach by themselves, where the settings hold any rows out."""
    if not (dataset.settings.test_fraction or dataset.settings.folds):
        return {}
    metrics = train(PooledRows(dataset), dataset.settings).metrics
    return {rows: own for rows, own in metrics.items() if rows != "train"}


def leaves_of(model: Model, table: Table) -> Ints:
    """(rows,): the leaf that each row reaches in a pooled model."""
    return leaves_reached(model.owners[POOLED].fragment, table)


def evaluate(model: Model, table: Table, verdicts: Ints) -> Metrics:
    """A pooled model's metrics on labelled rows. `verdicts` holds each leaf's class."""
    coordinator, label = model.whole()
    assert table.label is not None
    leaves = leaves_of(model, table)
    if label.classes is None:
        return regression_metrics(table.label.values, leaf_values(label)[leaves])
    classes = known_classes(label, table.label, table.origin)
    counts = _counts(leaves, classes, len(label.outcomes), len(label.classes))
    return measure(
        [TestedTree(coordinator.root(), coordinator.target, LeafTable(counts), verdicts)]
    )


def _counts(leaves: Ints, classes: Ints, leaf_count: int, class_count: int) -> Ints:
    cells = leaves.astype(np.int64) * class_count + classes
    return np.bincount(cells, minlength=leaf_count * class_count).reshape(leaf_count, class_count)

"""Training and predicting on one table: the reference that every protocol must equal."""

import numpy as np

from vertree.core.fit.training import train
from vertree.core.model.building import fragment_of, owner_part
from vertree.core.model.parts import CoordinatorPart, Fragment, new_job_id
from vertree.core.model.predictions import known_classes, leaf_values
from vertree.core.model.predictor import leaves_reached
from vertree.core.model.storage import Model
from vertree.core.prepare.dataset import Binned, Dataset
from vertree.core.prepare.folds import Fold
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress, quiet
from vertree.core.tables.table import Table
from vertree.core.tree.learners import Learner
from vertree.core.tree.metrics import LeafTable, Metrics, TestedTree, regression_metrics, score
from vertree.core.tree.rows import RowSource
from vertree.core.tree.trained import Trained
from vertree.core.tree.tree import Node, Schema, routes_of, shape_of

POOLED = "pooled"
"""The name of the only owner in a model grown from one table."""


class PooledData:
    binned: Binned
    fragment: Fragment

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def prepare(self, fold: Fold) -> Schema:
        self.binned = self.dataset.prepare(fold)
        return self.binned.schema()

    def source(self, learner: Learner) -> RowSource:
        return RowSource(learner, self.binned.bins, self.binned.classes)

    def publish(self, root: Node) -> None:
        self.fragment = fragment_of(
            self.binned.columns, self.binned.cuts, shape_of(root), routes_of(root)
        )

    def tally(self, root: Node) -> LeafTable:
        rows, label = self.binned.held_out, self.binned.label
        leaves = leaves_reached(self.fragment, self.dataset.table.take(rows))
        counts = leaf_table(leaves, label.classes[rows], len(root.leaves()), label.target.classes)
        return LeafTable(counts, label.spread(rows))

    def model(self, trained: Trained) -> Model:
        job, dataset = new_job_id(), self.dataset
        outcomes = trained.schema.target.outcomes(trained.root.leaf_counts())
        columns = {POOLED: len(dataset.table.columns)}
        return Model(
            CoordinatorPart.of(trained, job, None, dataset.settings, columns, label_owner=0),
            {POOLED: owner_part(dataset, job, POOLED, self.fragment, outcomes, alone={})},
        )


def fit(dataset: Dataset, progress: Progress = quiet) -> tuple[Model, Trained]:
    data = PooledData(dataset)
    trained = train(data, dataset.settings, progress)
    return data.model(trained), trained


def held_out_scores(dataset: Dataset) -> dict[str, Metrics]:
    """What these columns reach by themselves, where the settings hold any rows out."""
    if not (dataset.settings.test_fraction or dataset.settings.folds):
        return {}
    scores = train(PooledData(dataset), dataset.settings).scores
    return {rows: own for rows, own in scores.items() if rows != "train"}


def leaves_of(model: Model, table: Table) -> Ints:
    return leaves_reached(model.owners[POOLED].fragment, table)


def evaluate(model: Model, table: Table, verdicts: Ints) -> Metrics:
    coordinator, label = model.whole()
    assert table.label is not None
    leaves = leaves_of(model, table)
    if label.classes is None:
        return regression_metrics(table.label.values, leaf_values(label)[leaves])
    classes = known_classes(label, table.label, table.origin)
    counts = leaf_table(leaves, classes, len(label.outcomes), len(label.classes))
    return score([TestedTree(coordinator.root(), coordinator.target, LeafTable(counts), verdicts)])


def leaf_table(leaves: Ints, classes: Ints, leaf_count: int, class_count: int) -> Ints:
    cells = leaves.astype(np.int64) * class_count + classes
    return np.bincount(cells, minlength=leaf_count * class_count).reshape(leaf_count, class_count)

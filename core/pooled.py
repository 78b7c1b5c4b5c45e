"""Training and predicting on one table: the reference that every protocol must equal."""

import numpy as np

from vertree.core.arrays import Ints
from vertree.core.holding import Binned, Holding
from vertree.core.learning.learners import Learner
from vertree.core.learning.metrics import Scores, Tally, Trial, exact_errors, score
from vertree.core.learning.rows import RowSource
from vertree.core.learning.training import Progress, Trained, quiet, train
from vertree.core.learning.tree import Node, Schema, routes_of, shape_of
from vertree.core.model.parts import CoordinatorPart, Fragment, new_job_id
from vertree.core.model.predictions import known_classes, leaf_values
from vertree.core.model.routing import leaves_reached
from vertree.core.model.storage import Model
from vertree.core.sampling import Fold
from vertree.core.table import Table

POOLED = "pooled"
"""The name of the only owner in a model grown from one table."""


class PooledData:
    binned: Binned
    fragment: Fragment

    def __init__(self, holding: Holding) -> None:
        self.holding = holding

    def prepare(self, fold: Fold) -> Schema:
        self.binned = self.holding.prepare(fold)
        return self.binned.schema()

    def source(self, learner: Learner) -> RowSource:
        return RowSource(learner, self.binned.bins, self.binned.classes)

    def publish(self, root: Node) -> None:
        self.fragment = self.binned.fragment(shape_of(root), routes_of(root))

    def tally(self, root: Node) -> Tally:
        rows, label = self.binned.held_out, self.binned.label
        leaves = leaves_reached(self.fragment, self.holding.table.take(rows))
        counts = leaf_table(leaves, label.classes[rows], len(root.leaves()), label.target.classes)
        return Tally(counts, label.spread(rows))

    def model(self, trained: Trained) -> Model:
        job, holding = new_job_id(), self.holding
        outcomes = trained.schema.target.outcomes(trained.root.leaf_counts())
        columns = {POOLED: len(holding.table.columns)}
        return Model(
            CoordinatorPart.of(trained, job, None, holding.settings, columns, label_owner=0),
            {POOLED: holding.part(job, POOLED, self.fragment, outcomes, alone={})},
        )


def fit(holding: Holding, progress: Progress = quiet) -> tuple[Model, Trained]:
    data = PooledData(holding)
    trained = train(data, holding.settings, progress)
    return data.model(trained), trained


def held_out_scores(holding: Holding) -> dict[str, Scores]:
    """What these columns reach by themselves, where the settings hold any rows out."""
    if not (holding.settings.test_fraction or holding.settings.folds):
        return {}
    scores = train(PooledData(holding), holding.settings).scores
    return {rows: own for rows, own in scores.items() if rows != "train"}


def leaves_of(model: Model, table: Table) -> Ints:
    return leaves_reached(model.owners[POOLED].fragment, table)


def evaluate(model: Model, table: Table, verdicts: Ints) -> Scores:
    coordinator, label = model.whole()
    assert table.label is not None
    leaves = leaves_of(model, table)
    if label.classes is None:
        return exact_errors(table.label.values, leaf_values(label)[leaves])
    classes = known_classes(label, table.label, table.origin)
    counts = leaf_table(leaves, classes, len(label.outcomes), len(label.classes))
    return score([Trial(coordinator.root(), coordinator.target, Tally(counts), verdicts)])


def leaf_table(leaves: Ints, classes: Ints, leaf_count: int, class_count: int) -> Ints:
    cells = leaves.astype(np.int64) * class_count + classes
    return np.bincount(cells, minlength=leaf_count * class_count).reshape(leaf_count, class_count)

"""A model from un-realized sets, and the comparison of its tree with the original's."""

from dataclasses import dataclass

from vertree.core.errors import InputError
from vertree.core.fit.pooled import POOLED
from vertree.core.fit.training import TrainingRows, train
from vertree.core.model.building import fragment_of
from vertree.core.model.parts import CoordinatorPart, LabelPart, OwnerPart, new_job_id
from vertree.core.model.storage import Model
from vertree.core.prepare.binning import shapes_for
from vertree.core.prepare.folds import Fold
from vertree.core.prepare.targets import class_weights
from vertree.core.render.naming import name_tree
from vertree.core.settings.training import TrainingSettings, TreeSettings
from vertree.core.tree.grower import Splitter
from vertree.core.tree.learners import Learner
from vertree.core.tree.metrics import LeafTable
from vertree.core.tree.objectives import Target
from vertree.core.tree.splitters import HistogramSplitter
from vertree.core.tree.trained import Trained
from vertree.core.tree.tree import Node, Schema, leaf_outcomes, routes_of, shape_of
from vertree.core.unrealization.source import SignedTuples, UnrealizedSource
from vertree.core.unrealization.stored import UnrealizedTable


class _UnrealizedRows(TrainingRows):
    def __init__(self, table: UnrealizedTable, settings: TreeSettings) -> None:
        self._table, self._settings = table, settings

    def prepare(self, fold: Fold) -> Schema:
        if not fold.is_final:
            raise InputError("un-realized sets have no rows to hold out; give --alpha")
        label, self._tuples = self._table.label, SignedTuples(self._table.sets())
        totals = self._tuples.totals()
        weights = class_weights(self._settings, label.categories, label.type.keep_case, totals)
        shapes = shapes_for(self._settings, (domain.cut for domain in self._table.columns))
        return Schema(shapes, Target(weights), tuple(totals.tolist()))

    def splitter(self, learner: Learner) -> Splitter:
        return HistogramSplitter(learner, UnrealizedSource(learner, self._tuples))

    def publish(self, root: Node) -> None:
        columns, cuts = (
            [domain.column for domain in self._table.columns],
            [domain.cut for domain in self._table.columns],
        )
        self.fragment = fragment_of(columns, cuts, shape_of(root), routes_of(root))

    def tabulate(self, root: Node) -> LeafTable:
        raise AssertionError("only the final fold is ever prepared, and it holds nothing out")


def fit_unrealized(table: UnrealizedTable, tree: TreeSettings) -> tuple[Model, Trained]:
    """The model that `pooled.fit` would grow from the original table."""
    if "max_bins" in tree.model_fields_set and tree.max_bins != table.max_bins:
        raise InputError(f"these sets were made with max_bins = {table.max_bins}, which is final")
    if tree.task == "regression":
        raise InputError("un-realized sets hold classes, so they give no regression tree")
    settings = TrainingSettings(tree=tree.changed(max_bins=table.max_bins))
    data, job, label = _UnrealizedRows(table, tree), new_job_id(), table.label
    trained = train(data, settings)
    outcomes = leaf_outcomes(trained.root, trained.schema.target).tolist()
    part = OwnerPart(
        job=job,
        owner=POOLED,
        reading=table.reading,
        column_names=tuple(domain.name for domain in table.columns),
        fragment=data.fragment,
        label=LabelPart(
            name=label.name, type=label.type, classes=label.categories, outcomes=outcomes
        ),
    )
    whole = CoordinatorPart.of(trained, job, None, settings, {POOLED: len(table.columns)}, 0)
    return Model(whole, {POOLED: part}), trained


@dataclass(frozen=True)
class GiniValue:
    """A node's place and its Gini impurity."""

    depth: int
    condition: str
    column: str | None
    """What the node splits on."""
    gini: float


def gini_values(model: Model) -> list[GiniValue]:
    """Each node's Gini impurity, depth first."""
    part = model.whole()[0]
    gini = part.target.objective("gini")
    values = gini.loss(part.sums) / gini.weight(part.sums)
    nodes = name_tree(model).depth_first()
    return [
        GiniValue(len(node.path()), node.condition, node.column, float(values[node.number]))
        for node in nodes
    ]

"""A model from un-realized sets, and the comparison of its tree with the original's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from vertree.core.errors import InputError
from vertree.core.fit.pooled import POOLED
from vertree.core.fit.rows import FoldFacts, TrainingRows
from vertree.core.fit.training import train
from vertree.core.model.building import own_trees
from vertree.core.model.parts import LabelPart, OwnerPart, new_job_id
from vertree.core.model.storage import Model
from vertree.core.model.trained import Trained
from vertree.core.prepare.binning import shapes_for
from vertree.core.prepare.fixed_point import whole_weights
from vertree.core.prepare.folds import Fold
from vertree.core.prepare.labels import class_weights
from vertree.core.prepare.targets import CLASS_WEIGHT_TOP
from vertree.core.render.naming import name_tree
from vertree.core.settings.training import TrainingSettings, TreeSettings
from vertree.core.tree.grower import Splitter
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.objectives import Target
from vertree.core.tree.splitters import HistogramSplitter
from vertree.core.tree.tree import Node, Schema, routes_of, shape_of, sums_of
from vertree.core.unrealization.source import SignedTuples, UnrealizedSource
from vertree.core.unrealization.stored import UnrealizedTable


class _UnrealizedRows(TrainingRows):
    def __init__(self, table: UnrealizedTable, settings: TreeSettings) -> None:
        self._table = table
        self._settings = settings
        self._tuples = SignedTuples(table.sets())

    def prepare(self, fold: Fold) -> FoldFacts:
        if not fold.is_final:
            raise InputError("un-realized sets have no rows to hold out; give --alpha")
        label = self._table.label
        totals = self._tuples.totals()
        weights = class_weights(self._settings, label.categories, label.type.keep_case, totals)
        target = Target(
            tuple(map(float, whole_weights(weights, CLASS_WEIGHT_TOP))),
            weighs_classes=self._settings.weighs_classes,
        )
        shapes = shapes_for(self._settings, (domain.cut for domain in self._table.columns))
        self._schema = Schema(shapes, target, tuple(totals.tolist()), int(totals.sum()))
        return FoldFacts(shapes, target, self._schema.rows, 0, holds_out=False)

    def next_schema(self) -> Schema:
        return self._schema

    def splitter(self, learner: BaseLearner) -> Splitter:
        return HistogramSplitter(learner, UnrealizedSource(learner, self._tuples))

    def publish(self, root: Node) -> None:
        """Nobody else holds a column."""

    def _no_rows(self, trees: Sequence[Node] = ()) -> NoReturn:
        raise AssertionError("one tree of classes, with nothing held out, needs no rows measured")

    held_out_sums = improved = tally_training = tally_held_out = _no_rows


def fit_unrealized(table: UnrealizedTable, tree: TreeSettings) -> tuple[Model, Trained]:
    """The model that `pooled.fit` would grow from the original table."""
    if "max_bins" in tree.model_fields_set and tree.max_bins != table.max_bins:
        raise InputError(f"these sets were made with max_bins = {table.max_bins}, which is final")
    if tree.task == "regression":
        raise InputError("un-realized sets hold classes, so they give no regression tree")
    if tree.is_boosting:
        raise InputError("un-realized sets give counts only, so they cannot be boosted")
    settings = TrainingSettings(tree=tree.changed(max_bins=table.max_bins))
    job = new_job_id()
    label = table.label
    trained = train(_UnrealizedRows(table, tree), settings)
    (root,) = trained.trees
    outcomes = trained.target.objective().values(sums_of(root.walk())).tolist()
    columns = [domain.column for domain in table.columns]
    cuts = [domain.cut for domain in table.columns]
    used, trees = own_trees(columns, cuts, [(shape_of(root), routes_of(root))])
    part = OwnerPart(
        job=job,
        owner=POOLED,
        reading=table.reading,
        column_names=tuple(domain.name for domain in table.columns),
        columns=used,
        trees=trees,
        label=LabelPart(
            name=label.name,
            type=label.type,
            classes=label.categories,
            outcomes=outcomes,
            weighs_classes=tree.weighs_classes,
        ),
    )
    whole = trained.as_part(job, None, settings, {POOLED: len(table.columns)}, 0)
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
    values = gini.loss(part.sums, part.sums[:, 0]) / gini.weight(part.sums)
    nodes = name_tree(model).depth_first()
    return [
        GiniValue(len(node.path()), node.condition, node.column, float(values[node.number]))
        for node in nodes
    ]

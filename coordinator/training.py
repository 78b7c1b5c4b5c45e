"""A training job, as the coordinator runs it."""

from collections.abc import Callable
from dataclasses import dataclass

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.half import CoordinatorHalf
from vertree.coordinator.layout import ColumnLayout
from vertree.coordinator.prediction import tabulate
from vertree.coordinator.rounds import Owners
from vertree.core.errors import expect
from vertree.core.fit import training
from vertree.core.fit.training import TrainingRows
from vertree.core.model.parts import CoordinatorPart
from vertree.core.prepare.folds import Fold
from vertree.core.protocols.protocol import PROTOCOLS, imported
from vertree.core.protocols.terms import JobSettings
from vertree.core.system.progress import Progress
from vertree.core.tree.grower import Splitter
from vertree.core.tree.learners import Learner
from vertree.core.tree.metrics import LeafTable
from vertree.core.tree.tree import Node, Schema, leaf_outcomes, routes_of, shape_of
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Grow, Prepare, Prepared, Publish, Stage

Watcher = Callable[[Splitter], Splitter]
"""Stands between the grower and each tree's splitter, as an audit does to see what passes."""


@dataclass(frozen=True)
class TrainedPart:
    """The coordinator's part of a new model."""

    part: CoordinatorPart
    seconds: float
    """From aligned rows to the finished tree."""


def train_across(
    owners: Owners, alignment: Alignment, progress: Progress, watcher: Watcher | None = None
) -> TrainedPart:
    """On return every owner has stored its part. Storing this one commits the model."""
    terms, settings = owners.terms, owners.terms.task
    assert isinstance(settings, JobSettings)
    rows = _OwnersRows(owners, alignment.label_owner, settings, watcher)
    trained = training.train(rows, settings, progress)
    owners.meter.phase = "model"
    owners.ask_all(Stage(), Done)
    columns = dict(zip(terms.owners, rows.layout.column_counts, strict=True))
    part = CoordinatorPart.of(
        trained, terms.job, settings.protocol, settings, columns, alignment.label_owner
    )
    return TrainedPart(part, trained.seconds)


class _OwnersRows(TrainingRows):
    def __init__(
        self, owners: Owners, label_owner: int, settings: JobSettings, watcher: Watcher | None
    ) -> None:
        self._owners, self._label_owner = owners, label_owner
        self._settings, self._watcher = settings, watcher

    def prepare(self, fold: Fold) -> Schema:
        self._owners.meter.phase, self._fold = "set-up", fold
        replies = self._owners.ask_all(Prepare(), Prepared)
        self.layout = ColumnLayout(
            self._label_owner, tuple(len(reply.columns) for reply in replies)
        )
        kind = imported(PROTOCOLS[self._settings.protocol].coordinator_half)
        self._half: CoordinatorHalf = kind(self._owners, self.layout, self._settings)
        label = replies[self._label_owner]
        self._target, self._held_out = convert.read_target(label.target), label.held_out
        expect(len(label.totals) == self._target.classes, "the totals do not match the classes")
        shapes = tuple(convert.read_shape(shape) for reply in replies for shape in reply.columns)
        return Schema(shapes, self._target, tuple(label.totals), label.spread, label.span)

    def splitter(self, learner: Learner) -> Splitter:
        self._owners.send_all(Grow())
        splitter = self._half.splitter(learner)
        self._owners.meter.phase = "growing"
        return self._watcher(splitter) if self._watcher else splitter

    def publish(self, root: Node) -> None:
        self._owners.meter.phase = "model"
        shape, routes = shape_of(root), self.layout.by_owner(routes_of(root))
        for owner in self._owners.everyone:
            tree = Publish(shape=shape, routes=convert.write_routes(routes.get(owner, {})))
            if owner == self._label_owner and self._fold.is_final:
                tree.outcomes[:] = leaf_outcomes(root, self._target).ravel().tolist()
            self._owners.send(owner, tree)

    def tabulate(self, root: Node) -> LeafTable:
        leaves, classes = len(root.leaves()), self._target.classes
        return tabulate(self._owners, self._label_owner, self._held_out, leaves, classes)

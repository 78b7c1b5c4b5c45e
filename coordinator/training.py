"""A training job, as the coordinator runs it."""

from collections.abc import Callable
from dataclasses import dataclass

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.layout import ColumnLayout
from vertree.coordinator.prediction import tabulate
from vertree.coordinator.protocols.paillier import PaillierSource
from vertree.coordinator.protocols.plain import PlainSource
from vertree.coordinator.protocols.shuffle import ShuffleSource
from vertree.coordinator.rounds import Owners
from vertree.core.errors import expect
from vertree.core.fit import training
from vertree.core.model.parts import CoordinatorPart
from vertree.core.prepare.folds import Fold
from vertree.core.settings.training import JobSettings
from vertree.core.system.progress import Progress
from vertree.core.tree.grower import Source
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.learners import Learner
from vertree.core.tree.metrics import LeafTable
from vertree.core.tree.tree import Node, Schema, routes_of, shape_of
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Prepare, Prepared, Publish, Stage

SOURCES: dict[str, Callable[[Owners, ColumnLayout, Learner], Source]] = {
    "plain": PlainSource,
    "paillier": PaillierSource,
    "shuffle": ShuffleSource,
}


@dataclass(frozen=True)
class Grown:
    part: CoordinatorPart
    seconds: float


def train(owners: Owners, alignment: Alignment, progress: Progress) -> Grown:
    """On return every owner has stored its part. Storing this one commits the model."""
    terms, settings = owners.terms, owners.terms.task
    assert isinstance(settings, JobSettings)
    data = _OwnersData(owners, alignment.label_owner, settings.protocol)
    trained = training.train(data, settings, progress)
    owners.phase = "model"
    owners.ask_all(Stage(), Done)
    columns = dict(zip(terms.owners, data.layout.column_counts, strict=True))
    part = CoordinatorPart.of(
        trained, terms.job, settings.protocol, settings, columns, alignment.label_owner
    )
    return Grown(part, trained.seconds)


class _OwnersData:
    def __init__(self, owners: Owners, label_owner: int, protocol: str) -> None:
        self._owners, self._label_owner, self._source = owners, label_owner, SOURCES[protocol]

    def prepare(self, fold: Fold) -> Schema:
        self._owners.phase, self._fold = "set-up", fold
        request = Prepare(fold=fold.number, for_pruning=fold.for_pruning)
        replies = self._owners.ask_all(request, Prepared)
        self.layout = ColumnLayout(self._label_owner, tuple(len(reply.bins) for reply in replies))
        label = replies[self._label_owner]
        self._target, self._held_out = convert.read_target(label.target), label.held_out
        expect(len(label.totals) == self._target.classes, "the totals do not match the classes")
        columns = (map(ColumnShape, reply.bins, reply.ordered) for reply in replies)
        shapes = tuple(shape for own in columns for shape in own)
        return Schema(shapes, self._target, tuple(label.totals), label.spread, label.span)

    def source(self, learner: Learner) -> Source:
        source = self._source(self._owners, self.layout, learner)
        self._owners.phase = "growing"
        return source

    def publish(self, root: Node) -> None:
        self._owners.phase = "model"
        shape, routes = shape_of(root), self.layout.by_owner(routes_of(root))
        requests = {
            owner: Publish(shape=shape, routes=convert.write_routes(routes.get(owner, {})))
            for owner in self._owners.everyone
        }
        if self._fold.is_final:
            outcomes = self._target.outcomes(root.leaf_counts())
            requests[self._label_owner].outcomes[:] = outcomes.ravel().tolist()
        self._owners.ask(requests, Done)

    def tally(self, root: Node) -> LeafTable:
        leaves, classes = len(root.leaves()), self._target.classes
        return tabulate(self._owners, self._label_owner, self._held_out, leaves, classes)

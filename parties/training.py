"""An owner's steps in a training job, around those of the protocol."""

import numpy as np

from vertree.core.crypto.agreement import Keys
from vertree.core.errors import expect
from vertree.core.fit import pooled
from vertree.core.model.building import fragment_of, owner_part
from vertree.core.model.parts import is_shape
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold
from vertree.core.protocols.terms import Terms
from vertree.core.settings.training import JobSettings
from vertree.core.system.threads import ALL_THREADS
from vertree.core.tables.table import Table
from vertree.core.tree.tree import depth_of
from vertree.parties import steps
from vertree.parties.evaluation import Tabulation
from vertree.parties.half import Growth, Half
from vertree.parties.protocols.paillier import PaillierHalf
from vertree.parties.protocols.plain import PlainHalf
from vertree.parties.protocols.shuffle import ShuffleHalf
from vertree.parties.site import DataSource, Desk
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Prepare, Prepared, Publish, Stage, Tabulate

HALVES: dict[str, type[Half]] = {
    "plain": PlainHalf,
    "paillier": PaillierHalf,
    "shuffle": ShuffleHalf,
}


class TrainingTask:
    def __init__(
        self, desk: Desk, terms: Terms, keys: Keys, dataset: DataSource, table: Table
    ) -> None:
        """`table` holds the common rows, in the job's order."""
        assert isinstance(terms.task, JobSettings)
        self._desk, self._terms, self._keys, self._settings = desk, terms, keys, terms.task
        if dataset.class_weight:
            self._settings = terms.task.changed(tree={"class_weight": dataset.class_weight})
        self.dataset = Dataset(table, self._settings, dataset.reading)
        for note in self.dataset.notes:
            desk.note(terms.job, note)
        self._protocol = HALVES[self._settings.protocol]
        self.order = steps.training(self._protocol.order(keys))
        self._prepared: set[Fold] = set()
        self.half: Half | None = None

    def handlers(self) -> steps.Handlers:
        return {
            Prepare: self._prepare,
            **(self.half.handlers() if self.half else {}),
            Publish: self._publish,
            Tabulate: lambda request: self._tabulation.shares(request),
            Stage: self._stage,
        }

    def _prepare(self, request: Prepare) -> Prepared:
        settings, fold = self._settings, Fold(request.fold, request.for_pruning)
        may_be_trial = settings.tree.chooses_alpha
        agreed = fold.number <= settings.folds and (may_be_trial or not fold.for_pruning)
        expect(agreed and fold not in self._prepared, "a tree beyond the job's terms was asked for")
        self._prepared.add(fold)
        neighbours = self._keys.owners if self._desk.shares_host else 1
        binned = self.dataset.prepare(fold, ALL_THREADS.shared_by(neighbours))
        self.growth = Growth(self._keys, settings, fold, binned, self._desk.shares_host)
        self.half = self._protocol(self.growth)
        reply = Prepared(
            bins=[shape.bins for shape in binned.shapes],
            ordered=[shape.ordered for shape in binned.shapes],
            held_out=len(binned.held_out),
        )
        if self._keys.has_label:
            schema = binned.schema()
            reply.target.CopyFrom(convert.write_target(schema.target))
            reply.totals[:], reply.spread, reply.span = schema.totals, schema.spread, schema.span
        return reply

    def _publish(self, request: Publish) -> Done:
        binned, shape = self.growth.binned, tuple(request.shape)
        expect(is_shape(shape) and len(shape) < 2 * len(binned.train), "the shape is no tree's")
        self.growth.check_level(depth_of(shape) - 1)
        routes = convert.read_routes(request.routes, len(shape), binned.shapes)
        fit = all(max(route.branches) < shape[node] for node, route in routes.items())
        expect(fit, "a split does not fit the tree")
        self.half, self.fragment = None, fragment_of(binned.columns, binned.cuts, shape, routes)
        width = 0
        if binned.coding and self.growth.fold.is_final:
            width = 1 if binned.coding.target.levels else binned.coding.target.classes
        expect(len(request.outcomes) == shape.count(0) * width, "the outcomes do not fit the tree")
        self._outcomes = np.array(request.outcomes).reshape(shape.count(0), width)
        held_out = binned.held_out
        self._tabulation = Tabulation(
            self._keys,
            self.growth.name,
            self.fragment,
            self.dataset.table.take(held_out),
            binned.coding.classes[held_out] if binned.coding else None,
            binned.coding.spread(held_out) if binned.coding else 0.0,
        )
        return Done()

    def _stage(self, request: Stage) -> Done:
        expect(self.growth.fold.is_final, "a trial tree cannot be kept")
        alone = pooled.held_out_scores(self.dataset) if self._keys.has_label else {}
        name, job = self._desk.name, self._terms.job
        self._desk.stage(
            self._terms, owner_part(self.dataset, job, name, self.fragment, self._outcomes, alone)
        )
        return Done()

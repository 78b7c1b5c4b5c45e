"""An owner's half of `plain`: every owner gets the labels, and scores its own columns.

Columns stay home. Labels and node membership go to all owners, and the best candidate of each
column to the coordinator.
"""

import numpy as np

from vertree.core.crypto.agreement import Keys
from vertree.core.errors import expect
from vertree.core.system.arrays import Ints
from vertree.core.tree.grower import Batch, require_memory_to_grow
from vertree.core.tree.histogram import HistogramBuilder
from vertree.core.tree.learners import Learner, learner_for
from vertree.core.tree.rows import propose_all
from vertree.core.tree.tree import Schema, Target
from vertree.parties.half import Growth, Half
from vertree.parties.protocols.membership import Membership
from vertree.parties.steps import Handlers, Order
from vertree.wire import convert
from vertree.wire.envelopes import seal, unseal
from vertree.wire.generated.common_pb2 import Partition, Sealed
from vertree.wire.generated.job_pb2 import Prepare
from vertree.wire.generated.plain_pb2 import Labels, Proposals, Propose, ShareLabels


class PlainHalf(Half):
    def __init__(self, growth: Growth) -> None:
        super().__init__(growth)
        self._membership = Membership(growth)
        self._subject = f"labels, {growth.name}"
        self._learner: Learner | None = None

    @staticmethod
    def order(keys: Keys) -> Order:
        return {
            Prepare: {ShareLabels if keys.has_label else Propose},
            ShareLabels: {Propose},
            Propose: {Propose, Partition},
            Partition: {Propose},
        }

    def handlers(self) -> Handlers:
        return {
            ShareLabels: self._share_labels,
            Propose: self._propose,
            Partition: self._membership.partition,
        }

    def _share_labels(self, request: ShareLabels) -> Sealed:
        binned = self.growth.binned
        self._learner = self._learner_of(binned.label.target, binned.classes)
        labels = Labels(
            target=convert.write_target(binned.label.target),
            classes=convert.write_numbers(binned.classes),
        )
        return seal(self.growth.keys.group, self._subject, labels)

    def _propose(self, request: Propose) -> Proposals:
        growth, positions = self.growth, self._membership.positions
        if self._learner is None:
            labels = unseal(growth.keys.group, self._subject, request.labels, Labels)
            target = convert.read_target(labels.target)
            classes = convert.read_numbers(labels.classes, growth.rows, target.classes)
            self._learner = self._learner_of(target, classes)
        if request.HasField("descent"):
            self._membership.follow(request.descent)
        nodes = range(request.start, request.stop)
        expect(nodes and nodes.stop <= positions.nodes, "nodes outside the level were asked for")
        counter = HistogramBuilder(
            positions.node, nodes, self._classes, self._learner.schema.target.classes
        )
        batch, threads = Batch(nodes, counter.totals()), growth.threads(growth.keys.owners)
        columns = propose_all(self._learner, batch, counter, growth.binned.bins, threads)
        return Proposals(columns=map(convert.write_candidates, columns))

    def _learner_of(self, target: Target, classes: Ints) -> Learner:
        self._classes = classes
        totals = tuple(np.bincount(classes, minlength=target.classes).tolist())
        schema = Schema(self.growth.binned.shapes, target, totals)
        learner = learner_for(self.growth.settings.tree, schema)
        owners = self.growth.keys.owners
        threads = self.growth.threads(owners).for_rows(self.growth.rows).count
        require_memory_to_grow(learner, threads * self.growth.neighbours(owners))
        return learner

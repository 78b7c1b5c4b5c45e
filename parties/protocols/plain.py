"""An owner's half of `plain`: every owner gets the labels, and scores its own columns.

Columns stay home. Labels and node membership go to all owners, and the best candidate of each
column to the coordinator.
"""

import numpy as np

from vertree.core.errors import expect
from vertree.core.prepare.targets import Targets
from vertree.core.system.arrays import Ints
from vertree.core.tree.histogram import Histogram, HistogramBuilder
from vertree.core.tree.learners import Learner, learner_for
from vertree.core.tree.objectives import Target
from vertree.core.tree.partition import RowPartition
from vertree.core.tree.splitters import Batch, propose_all, require_memory_to_grow
from vertree.core.tree.tree import Schema
from vertree.parties.half import OwnerHalf
from vertree.parties.protocols.membership import Membership
from vertree.wire import convert
from vertree.wire.generated.plain_pb2 import Labels, Proposals, Propose


class PlainOwner(OwnerHalf):
    """Proposes its own columns' best splits."""

    def grow(self, targets: Targets | None) -> None:
        """Share or learn the labels, and then score each level."""
        fold, channel = self.fold, self.channel
        target, classes = self._labels(targets)
        totals = tuple(np.bincount(classes, minlength=target.classes).tolist())
        learner = learner_for(fold.settings.tree, Schema(fold.binned.shapes, target, totals))
        owners = self.keys.owners
        busy = fold.job.threads(owners).for_rows(fold.rows).count * fold.job.neighbours(owners)
        require_memory_to_grow(learner, busy)
        membership = Membership(fold)
        while True:
            for request in channel.each(Propose):
                channel.send(self._proposals(request, learner, classes, membership.partition))
            if not membership.descend():
                return

    def _labels(self, targets: Targets | None) -> tuple[Target, Ints]:
        """The target, and the (rows,) classes of the training rows."""
        subject = f"labels, {self.fold.name}"
        if targets is None:
            labels = self.channel.receive_sealed(self.keys.group, subject, Labels)
            target = convert.read_target(labels.target)
            return target, convert.read_numbers(labels.classes, self.fold.rows, target.classes)
        target, classes = targets.target, targets.classes[self.fold.train]
        labels = Labels(target=convert.write_target(target), classes=convert.write_numbers(classes))
        self.channel.send_sealed(self.keys.group, subject, labels)
        return target, classes

    def _proposals(
        self, request: Propose, learner: Learner, classes: Ints, partition: RowPartition
    ) -> Proposals:
        binned, nodes = self.fold.binned, range(request.start, request.stop)
        expect(nodes and nodes.stop <= partition.nodes, "nodes outside the level were asked for")
        builder = HistogramBuilder(partition.node, nodes, classes, learner.objective.width)

        def histogram(column: int) -> Histogram:
            return builder.histogram(binned.bins[column], binned.cuts[column].shape.bins)

        batch, threads = Batch(nodes, builder.totals()), self.fold.job.threads(self.keys.owners)
        columns = propose_all(learner, batch, histogram, threads)
        return Proposals(columns=map(convert.write_candidates, columns))

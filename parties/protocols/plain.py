"""An owner's half of `plain`: every owner gets the labels, and scores its own columns.

Columns stay home. Labels and node membership go to all owners, and the best candidate of each
column to the coordinator.
"""

from vertree.core.errors import expect
from vertree.core.prepare.targets import Targets
from vertree.core.tree.boost import Boost
from vertree.core.tree.histogram import Histogram, HistogramBuilder, Statistics
from vertree.core.tree.learners import BaseLearner, learner_for
from vertree.core.tree.objectives import Gradients, SquaredError
from vertree.core.tree.partition import RowPartition
from vertree.core.tree.splitters import Batch, propose_all, require_memory_to_grow
from vertree.parties.half import OwnerHalf
from vertree.parties.protocols.membership import Membership
from vertree.wire import convert
from vertree.wire.generated.plain_pb2 import Labels, Proposals, Propose


class PlainOwner(OwnerHalf):
    """Proposes its own columns' best splits."""

    def grow(self, name: str, targets: Targets | None) -> None:
        """Send or receive the rows' statistics, and then score each level."""
        fold = self.fold
        channel = self.channel
        subject = f"labels, {name}"
        if targets:
            channel.send_sealed(self.keys.group, subject, _written(targets))
        else:
            targets = _read(channel.receive_sealed(self.keys.group, subject, Labels), fold.rows)
        tree = fold.settings.tree
        schema = targets.schema(fold.binned.shapes)
        expect(tree.is_boosting == isinstance(schema.target, Gradients), "the labels do not fit")
        learner = Boost(tree, schema) if tree.is_boosting else learner_for(tree, schema)
        owners = self.keys.owners
        busy = fold.job.threads(owners).for_rows(fold.rows).count * fold.job.neighbours(owners)
        require_memory_to_grow(learner, busy)
        membership = Membership(fold, name)
        while True:
            for request in channel.each(Propose):
                channel.send(
                    self._proposals(request, learner, targets.statistics, membership.partition)
                )
            if not membership.descend():
                return

    def _proposals(
        self,
        request: Propose,
        learner: BaseLearner,
        statistics: Statistics,
        partition: RowPartition,
    ) -> Proposals:
        binned = self.fold.binned
        nodes = range(request.start, request.stop)
        expect(nodes and nodes.stop <= partition.nodes, "nodes outside the level were asked for")
        builder = HistogramBuilder(partition.node, nodes, statistics)

        def histogram(column: int) -> Histogram:
            return builder.histogram(binned.bins[column], binned.shapes[column].bins)

        batch = Batch(nodes, builder.totals())
        threads = self.fold.job.threads(self.keys.owners)
        settled = builder.has_one_mean() if isinstance(learner.objective, SquaredError) else None
        columns = propose_all(learner, batch, histogram, threads, settled)
        return Proposals(columns=map(convert.write_candidates, columns))


def _written(targets: Targets) -> Labels:
    target = targets.target
    statistics = targets.statistics
    labels = Labels(amounts=convert.write_numbers(statistics.amounts))
    if isinstance(target, Gradients):
        labels.gradients.CopyFrom(convert.write_gradients(target))
    else:
        labels.target.CopyFrom(convert.write_target(target))
    if statistics.classes is not None:
        labels.classes.CopyFrom(convert.write_numbers(statistics.classes))
    return labels


def _read(labels: Labels, rows: int) -> Targets:
    if labels.HasField("gradients"):
        gradients = convert.read_gradients(labels.gradients)
        amounts = convert.read_int64(labels.amounts, 2, rows)
        return Targets(gradients, Statistics(amounts, counted=gradients.counted))
    target = convert.read_target(labels.target)
    is_weighted = target.row_weight is not None
    # A row has an amount for its weight, if it has one, and in regression one for its target.
    amounts_per_row = int(is_weighted) + (0 if target.classes else 1)
    amounts = convert.read_int64(labels.amounts, amounts_per_row, rows)
    if not target.classes:
        return Targets(target, Statistics(amounts, counted=True))
    classes = convert.read_numbers(labels.classes, rows, target.classes)
    return Targets(target, Statistics(amounts, classes, target.classes, is_weighted))

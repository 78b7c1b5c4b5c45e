"""A training job, as the coordinator runs it."""

import numpy as np

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.half import CoordinatorHalf, TrainedPart, Watcher
from vertree.coordinator.prediction import relay_answers, tabulate
from vertree.coordinator.rounds import Owners
from vertree.core.crypto.leaves import digits_for
from vertree.core.errors import expect
from vertree.core.fit import training
from vertree.core.fit.label_side import Tally
from vertree.core.fit.rows import FoldFacts, TrainingRows
from vertree.core.model.parts import CoordinatorPart
from vertree.core.prepare.folds import Fold
from vertree.core.protocols.protocol import PROTOCOLS, imported, needs_outcomes
from vertree.core.protocols.terms import JobSettings
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress
from vertree.core.tree.grower import Splitter
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.metrics import ErrorSums, step_groups
from vertree.core.tree.objectives import TARGET_TOP, Gradients, Target
from vertree.core.tree.tree import Node, Schema, routes_of, shape_of, sums_of
from vertree.wire import convert
from vertree.wire.generated import job_pb2
from vertree.wire.generated.common_pb2 import Done, Sealed
from vertree.wire.generated.job_pb2 import (
    Grow,
    Improved,
    Measure,
    NextTree,
    Prepare,
    Prepared,
    Publish,
    Root,
    Stage,
)


def train_across(
    owners: Owners, alignment: Alignment, progress: Progress, watcher: Watcher | None = None
) -> TrainedPart:
    """On return every owner has stored its part. Storing this one commits the model."""
    terms, settings = owners.terms, owners.terms.task
    assert isinstance(settings, JobSettings)
    rows = _OwnersRows(owners, alignment, settings, progress, watcher)
    trained = training.train(rows, settings, progress)
    owners.meter.phase = "model"
    owners.ask_all(Stage(trees=len(trained.trees)), Done)
    columns = dict(zip(terms.owners, rows.layout.column_counts, strict=True))
    part = CoordinatorPart.of(
        trained, terms.job, settings.protocol, settings, columns, alignment.label_owner
    )
    return TrainedPart(part, trained.seconds)


class _OwnersRows(TrainingRows):
    def __init__(
        self,
        owners: Owners,
        alignment: Alignment,
        settings: JobSettings,
        progress: Progress,
        watcher: Watcher | None,
    ) -> None:
        self._owners, self._label_owner, self._settings = owners, alignment.label_owner, settings
        self._protocol, self._watcher = PROTOCOLS[settings.protocol], watcher
        self._progress = progress

    def prepare(self, fold: Fold) -> FoldFacts:
        owners, self._fold = self._owners, fold
        owners.meter.phase = "set-up"
        owners.send_all(Prepare())
        division = owners.receive(self._label_owner, Sealed)
        owners.send_all(division, set(owners.everyone) - {self._label_owner})
        replies = owners.receive_all(Prepared)
        self.layout = ColumnLayout(
            self._label_owner, tuple(len(reply.columns) for reply in replies)
        )
        self._half: CoordinatorHalf = imported(self._protocol.coordinator_half)(
            owners, self.layout, self._settings
        )
        shapes = tuple(convert.read_shape(shape) for reply in replies for shape in reply.columns)
        label = replies[self._label_owner]
        self._used_rows, target = label.used_rows, convert.read_target(label.target)
        self._facts = FoldFacts(
            shapes, target, label.training_rows, label.held_out_rows, label.holds_out, label.span
        )
        return self._facts

    def next_schema(self) -> Schema:
        self._owners.send_all(NextTree())
        root, facts = self._owners.receive(self._label_owner, Root), self._facts
        if self._settings.tree.is_boosting:
            target: Target | Gradients = (objective := convert.read_gradients(root.gradients))
            width = objective.width
        else:
            target, width = facts.target, facts.target.objective().width
        expect(len(root.totals) == width, "the totals do not match the statistics")
        return Schema(facts.columns, target, tuple(root.totals), facts.training_rows)

    def splitter(self, learner: BaseLearner) -> Splitter:
        self._owners.send_all(Grow())
        splitter = self._half.splitter(learner)
        self._owners.meter.phase = "growing"
        return self._watcher(splitter) if self._watcher else splitter

    def publish(self, root: Node) -> None:
        self._owners.meter.phase, self._root = "model", root
        shape, routes = shape_of(root), self.layout.by_owner(routes_of(root))
        target, is_boosting = self._facts.target, self._settings.tree.is_boosting
        for owner in self._owners.everyone:
            tree = Publish(shape=shape, routes=convert.write_routes(routes.get(owner, {})))
            if (
                owner == self._label_owner
                and not is_boosting
                and needs_outcomes(self._protocol, self._fold, target)
            ):
                tree.outcomes[:] = target.objective().values(sums_of(root.walk())).ravel().tolist()
            self._owners.send(owner, tree)
        if is_boosting:
            self._show_leaves(self._used_rows)
            self._owners.meter.phase = "growing"

    def held_out_sums(self) -> Ints:
        self._owners.send_all(Measure(held_out=True, for_pruning=True))
        if self._label_owner_tallies:
            self._show_leaves(self._facts.held_out_rows)
            table = self._owners.receive(self._label_owner, job_pb2.Tally).table
            return convert.read_int64(table, len(self._root.sums), len(self._root.leaves()))
        counts, levels, _ = self._tabulate(self._facts.held_out_rows)
        return counts.T if levels is None else np.stack([counts @ levels, counts.sum(axis=1)])

    def improved(self) -> bool:
        return self._owners.receive(self._label_owner, Improved).improved

    def tally(self, held_out: bool) -> Tally:
        owners, facts, request = self._owners, self._facts, Measure(held_out=held_out)
        rows = facts.held_out_rows if held_out else facts.training_rows
        owners.meter.phase, leaves = "evaluation", self._root.leaves()
        if self._settings.tree.is_boosting:
            owners.send(self._label_owner, request)
            groups = step_groups(facts.target.classes)
        elif self._label_owner_tallies:
            owners.send_all(request)
            self._show_leaves(rows)
            groups = len(leaves)
        else:
            owners.send_all(request)
            counts, levels, spread = self._tabulate(rows)
            if levels is None:
                return counts
            values = facts.target.objective().values(sums_of(leaves))[:, 0]
            return ErrorSums.of_levels(counts, levels / TARGET_TOP, values, spread)
        reply = owners.receive(self._label_owner, job_pb2.Tally)
        return convert.read_tally(reply, groups, facts.target.classes)

    @property
    def _label_owner_tallies(self) -> bool:
        """A table of counts serves for plain classes, and shows the label owner no row's leaf."""
        target = self._facts.target
        return not self._protocol.counts_only and (
            not target.classes or target.row_weight is not None
        )

    def _show_leaves(self, rows: int) -> None:
        leaves = len(self._root.leaves())
        relay_answers(
            self._owners,
            self._label_owner,
            rows,
            [leaves],
            digits_for(leaves),
            progress=self._progress,
        )

    def _tabulate(self, rows: int) -> tuple[Ints, Ints | None, float]:
        return tabulate(
            self._owners,
            self._label_owner,
            rows,
            len(self._root.leaves()),
            self._facts.target.classes,
            self._progress,
        )

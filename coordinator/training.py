"""A training job, as the coordinator runs it."""

from collections.abc import Sequence

import numpy as np

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.half import CoordinatorHalf, TrainedPart, Watcher
from vertree.coordinator.prediction import relay_answers
from vertree.coordinator.rounds import Owners
from vertree.coordinator.tabulation import Tabulated, Tabulator
from vertree.core.assessment.held_out import HeldOut
from vertree.core.assessment.intervals import Scorecard
from vertree.core.assessment.savings import Savings
from vertree.core.assessment.tallies import (
    SUBSAMPLES,
    Errors,
    HeldOutTally,
    TrainingTally,
    errors_by_level,
    ranked_outputs,
)
from vertree.core.errors import expect
from vertree.core.fit import training
from vertree.core.fit.rows import FoldFacts, TrainingRows
from vertree.core.model.parts import Conclusions, CoordinatorPart
from vertree.core.prepare.folds import Fold
from vertree.core.protocols.protocol import PROTOCOLS, imported, label_owner_tallies, needs_outcomes
from vertree.core.protocols.terms import JobSettings
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.grower import Splitter
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.metrics import step_groups
from vertree.core.tree.objectives import TARGET_TOP, Gradients, Target
from vertree.core.tree.tree import Node, Schema, routes_of, shape_of, sums_of
from vertree.wire import convert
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
    Scorecards,
    Stage,
    Tally,
    TrainAlone,
)
from vertree.wire.tallies import read_errors, read_floats, read_json, read_rows, write_json


def train_across(
    owners: Owners, alignment: Alignment, progress: Progress, watcher: Watcher | None = None
) -> TrainedPart:
    """On return every owner has stored its part. Storing this one commits the model."""
    terms, settings = owners.terms, owners.terms.task
    assert isinstance(settings, JobSettings)
    rows = _OwnersRows(owners, alignment, settings, progress, watcher)
    trained = training.train(rows, settings, progress)
    owners.meter.phase = "model"
    columns = dict(zip(terms.owners, rows.layout.column_counts, strict=True))
    part = CoordinatorPart.of(
        trained, terms.job, settings.protocol, settings, columns, alignment.label_owner
    )
    kept, label_owner = len(trained.trees), alignment.label_owner
    owners.send_all(Stage(trees=kept), set(owners.everyone) - {label_owner})
    owners.send(
        label_owner, Stage(trees=kept, conclusions=write_json(Conclusions, part.for_label_owner()))
    )
    owners.receive_all(Done)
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
        self._nodes_grown = 0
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
            self._nodes_grown += len(shape)
            rows, leaves = self._used_rows, [shape.count(0)]
            relay_answers(self._owners, self._label_owner, rows, leaves, 0, progress=self._progress)
            self._owners.meter.phase = "growing"

    def held_out_sums(self) -> Ints:
        self._owners.send_all(Measure(held_out=True, for_pruning=True))
        if self._label_owner_tallies:
            return self._leaf_sums_in(self._label_owners_tally(self._facts.held_out_rows))
        return self._leaf_sums_of(self._tabulate(self._facts.held_out_rows))

    def improved(self) -> bool:
        return self._owners.receive(self._label_owner, Improved).improved

    def tally_training(self) -> TrainingTally:
        rows, classes = self._facts.training_rows, self._facts.target.classes
        is_boosting = self._settings.tree.is_boosting
        self._ask_to_measure(held_out=False)
        if not self._label_owner_tallies:  # A tree of classes has counted its rows already.
            return self._errors_of(self._tabulate(rows))
        reply = self._label_owners_tally(rows)
        if not classes:
            return read_errors(reply, 1, by_stratum=is_boosting)
        groups = step_groups(classes) if is_boosting else len(self._root.leaves())
        return convert.read_int64(reply.table, groups, classes)

    def tally_held_out(self, trees: Sequence[Node]) -> HeldOut:
        rows, target, columns = (
            self._facts.held_out_rows,
            self._facts.target,
            len(self._facts.columns),
        )
        self._ask_to_measure(held_out=True)
        tally: HeldOutTally
        if not self._label_owner_tallies:
            table = self._tabulate(rows, is_tested=True)
            tally = table.rows if target.classes else self._errors_of(table)
            return HeldOut.of_tree(tally, self._leaf_sums_of(table), self._root, target, columns)
        reply, classes = self._label_owners_tally(rows), target.classes
        if not self._settings.tree.is_boosting:
            leaves = len(self._root.leaves())
            tally = (
                read_rows(reply, 1, leaves, classes)
                if classes
                else read_errors(reply, SUBSAMPLES, by_stratum=False)
            )
            return HeldOut.of_tree(tally, self._leaf_sums_in(reply), self._root, target, columns)
        if classes:
            tally = read_rows(reply, 1 + ranked_outputs(classes), classes, classes)
        else:
            tally = read_errors(reply, SUBSAMPLES, by_stratum=True)
        ends = np.cumsum([len(root.walk()) for root in trees])
        by_node = np.split(read_floats(reply.savings, self._nodes_grown), ends)[:-1]
        savings = Savings.of_ensemble(trees, by_node, outputs_for(classes), columns)
        return HeldOut.of_ensemble(tally, savings, target)

    def scorecards_alone(self) -> dict[str, Scorecard]:
        self._progress("training the label owner's model alone")
        self._owners.send(self._label_owner, TrainAlone())
        reply = self._owners.receive(self._label_owner, Scorecards)
        return read_json(dict[str, Scorecard], reply.scorecards)

    def _ask_to_measure(self, held_out: bool) -> None:
        """In boosting the label owner has every row's score, and needs no help."""
        owners, is_boosting = self._owners, self._settings.tree.is_boosting
        owners.meter.phase = "evaluation"
        owners.send_all(
            Measure(held_out=held_out), [self._label_owner] if is_boosting else owners.everyone
        )

    def _label_owners_tally(self, rows: int) -> Tally:
        if not self._settings.tree.is_boosting:
            self._tabulator().deliver(rows)
        return self._owners.receive(self._label_owner, Tally)

    def _leaf_sums_in(self, tally: Tally) -> Ints:
        return convert.read_int64(tally.leaf_sums, len(self._root.sums), len(self._root.leaves()))

    def _leaf_sums_of(self, table: Tabulated) -> Ints:
        classes = self._facts.target.classes
        counts = table.rows.counts(len(self._root.leaves()), classes or len(table.levels))
        return counts.T if classes else np.stack([counts @ table.levels, counts.sum(axis=1)])

    def _errors_of(self, table: Tabulated) -> Errors:
        values = self._facts.target.objective().values(sums_of(self._root.leaves()))[:, 0]
        return errors_by_level(table.rows, table.levels / TARGET_TOP, values, table.spread)

    @property
    def _label_owner_tallies(self) -> bool:
        is_boosting = self._settings.tree.is_boosting
        return is_boosting or label_owner_tallies(self._protocol, self._facts.target)

    def _tabulator(self) -> Tabulator:
        return Tabulator(self._owners, self.layout, self._root, self._progress)

    def _tabulate(self, rows: int, is_tested: bool = False) -> Tabulated:
        return self._tabulator().tabulate(rows, self._facts.target.classes, is_tested)

"""A training job, as the coordinator runs it."""

from collections.abc import Sequence

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.half import CoordinatorHalf, TrainedPart, Watcher
from vertree.coordinator.measuring import BoostingMeasurer, ByCounts, ByLabelOwner, TreeMeasurer
from vertree.coordinator.prediction import relay_answers
from vertree.coordinator.rounds import Owners
from vertree.coordinator.staging import stage_parts
from vertree.coordinator.tabulation import Tabulator
from vertree.core.assessment.diagnostics import Alone
from vertree.core.assessment.held_out import HeldOut, OnTraining
from vertree.core.errors import expect
from vertree.core.fit import training
from vertree.core.fit.rows import FoldFacts, TrainingRows
from vertree.core.model.conclusions import conclusions_of
from vertree.core.model.parts import Conclusions
from vertree.core.prepare.folds import Fold
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import PROTOCOLS, imported, label_owner_tallies, needs_outcomes
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress
from vertree.core.system.typed_json import read_json, write_json
from vertree.core.tree.grower import Splitter
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.objectives import Gradients, Target
from vertree.core.tree.tree import Node, Schema, routes_of, shape_of, sums_of
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Sealed
from vertree.wire.generated.job_pb2 import (
    Grow,
    Improved,
    NextTree,
    Prepare,
    Prepared,
    Publish,
    Root,
    Scorecards,
    TrainAlone,
)


def train_across(
    owners: Owners,
    alignment: Alignment,
    settings: JobSettings,
    progress: Progress,
    watcher: Watcher | None = None,
) -> TrainedPart:
    """On return every owner has stored its part. Storing this one commits the model."""
    terms = owners.terms
    rows = _OwnersRows(owners, alignment, settings, progress, watcher)
    trained = training.train(rows, settings, progress)
    owners.meter.phase = "model"
    columns = dict(zip(terms.owners, rows.layout.column_counts, strict=True))
    part = trained.as_part(
        terms.job,
        settings.protocol,
        settings,
        columns,
        alignment.label_owner,
        match_rates=alignment.match_rates,
        overlaps=alignment.overlaps,
        shapes=rows.shapes,
    )
    stage_parts(owners, part, write_json(Conclusions, conclusions_of(part, with_profile=True)))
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
        self._owners = owners
        self._label_owner = alignment.label_owner
        self._settings = settings
        self._protocol = PROTOCOLS[settings.protocol]
        self._watcher = watcher
        self._progress = progress

    @property
    def shapes(self) -> Sequence[ColumnShape]:
        return self._facts.columns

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
        measurer = self._measurer()
        assert isinstance(measurer, TreeMeasurer)
        return measurer.held_out_sums()

    def improved(self) -> bool:
        return self._owners.receive(self._label_owner, Improved).improved

    def tally_training(self, trees: Sequence[Node]) -> OnTraining:
        return self._measurer().tally_training(trees)

    def tally_held_out(self, trees: Sequence[Node]) -> HeldOut:
        return self._measurer().tally_held_out(trees)

    def measure_alone(self) -> Alone:
        self._progress("training the label owner's model alone")
        self._owners.send(self._label_owner, TrainAlone())
        reply = self._owners.receive(self._label_owner, Scorecards)
        return read_json(Alone, reply.scorecards, "the label owner's score")

    def _measurer(self) -> TreeMeasurer | BoostingMeasurer:
        owners, facts = self._owners, self._facts
        owners.meter.phase = "evaluation"
        if self._settings.tree.is_boosting:
            return BoostingMeasurer(owners, self._label_owner, facts, self._nodes_grown)
        kind = ByLabelOwner if label_owner_tallies(self._protocol, facts.target) else ByCounts
        tabulator = Tabulator(owners, self.layout, self._root, self._progress)
        return kind(owners, self._label_owner, facts, self._root, tabulator)

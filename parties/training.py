"""An owner's program for a training job, around its protocol's half."""

import numpy as np

from vertree.core.assessment.diagnostics import Alone
from vertree.core.assessment.intervals import Scorecard
from vertree.core.errors import RefusalError, expect
from vertree.core.fit.label_side import BoostingSide, TreeSide, label_side, rows_used
from vertree.core.fit.pooled import measure_alone
from vertree.core.fit.rows import facts_of
from vertree.core.model.building import Skeleton, label_part, owner_part
from vertree.core.model.parts import Conclusions, is_shape
from vertree.core.model.predictor import Router
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold, Use, schedule
from vertree.core.prepare.labels import ClassLabels
from vertree.core.protocols.protocol import PROTOCOLS, imported, label_owner_tallies, needs_outcomes
from vertree.core.protocols.terms import JobSettings, check_served
from vertree.core.system.arrays import Floats, Ints
from vertree.core.system.typed_json import read_json, write_json
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.objectives import Gradients, Target
from vertree.core.tree.tree import Shape, depth_of
from vertree.parties.alignment import align
from vertree.parties.half import OwnerFold, OwnerHalf
from vertree.parties.job import Job
from vertree.parties.measuring import boosted_tally, give_labels, tree_tally
from vertree.parties.prediction import find_leaves
from vertree.parties.site import DataSource, LabelUse
from vertree.parties.tabulation import help_tabulate
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import (
    Division,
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
    TrainAlone,
)


def dataset_for(settings: JobSettings, source: DataSource, name: str) -> Dataset:
    """An owner's file, or a `RefusalError` if it needs more than the protocol can do."""
    own = {"class_weight": source.class_weight, "task": source.task}
    chosen = settings.changed(tree={key: value for key, value in own.items() if value})
    dataset = Dataset.read(source.data, chosen, source.reading, name, source.guards)
    task = "classification" if isinstance(dataset.labels, ClassLabels) else "regression"
    if dataset.labels and settings.tree.task not in ("auto", task):
        raise RefusalError(f"its dataset is for {task}, which a job cannot change")
    check_served(settings, dataset)
    return dataset


def train_fold_by_fold(job: Job, settings: JobSettings, dataset: Dataset) -> None:
    """Grow each fold's model, and store this owner's part of the last."""
    channel, rows = job.channel, align(job, dataset.table, dataset.usable)
    _check_classes(dataset, rows)
    channel.send(Done())
    for fold in schedule(settings):
        own = _FoldProgram(job, settings, dataset, fold, rows)
        skeletons = own.boost() if settings.tree.is_boosting else [own.grow_single_tree()]
    alone = Alone.of({})
    if own.side and (dataset.holds_out or settings.folds):
        channel.receive(TrainAlone)
        alone = measure_alone(dataset, rows, PROTOCOLS[settings.protocol].counts_only)
        channel.send(Scorecards(scorecards=write_json(dict[str, Scorecard], alone.scorecards)))
    stage, label = channel.receive(Stage), None
    kept = stage.trees
    expect(0 < kept <= len(skeletons) and kept % own.outputs == 0, "those trees were never grown")
    if own.side:
        values = (
            own.side.ensemble.stored(kept) if isinstance(own.side, BoostingSide) else own.outcomes
        )
        conclusions = read_json(Conclusions, stage.conclusions, "the assessment")
        label = label_part(dataset, values).concluded(alone.metrics, conclusions)
    part = owner_part(dataset, own.binned, job.terms.job, job.site.name, skeletons[:kept], label)
    job.admission.keep(part)
    channel.send(Done())


def _check_classes(dataset: Dataset, rows: Ints) -> None:
    fewest, labels = dataset.guards.fewest_rows, dataset.labels
    if fewest > 1 and isinstance(labels, ClassLabels):
        training = rows[dataset.sampler.uses(Fold())[rows] == Use.TRAINING]
        if ((sizes := np.bincount(labels.classes[training])) < fewest)[sizes > 0].any():
            raise RefusalError(
                f"a class has fewer training rows than its policy's min_class_rows = {fewest}, and "
                "count tables would give those rows away; merge it with rename, or use protocol mpc"
            )


class _FoldProgram:
    """One fold. Making it takes the first steps, which divide the rows and describe the columns."""

    def __init__(
        self, job: Job, settings: JobSettings, dataset: Dataset, fold: Fold, rows: Ints
    ) -> None:
        self._job, self._channel, self._settings, self._fold = job, job.channel, settings, fold
        self._name = f"fold {fold.number}{' trial' if fold.for_pruning else ''}"
        self._protocol = PROTOCOLS[settings.protocol]
        self._channel.receive(Prepare)
        self.side = label_side(dataset, fold, rows) if dataset.labels else None
        division = self._division()
        self._uses, self.outputs = (
            convert.read_numbers(division.uses, len(rows), len(Use)),
            division.outputs,
        )
        self.binned = dataset.binned(division.is_regression, job.threads(job.keys.owners)).take(
            rows
        )
        train = np.flatnonzero(self._uses == Use.TRAINING)
        training = self.binned if len(train) == len(rows) else self.binned.take(train)
        self._own = OwnerFold(job, settings, len(train), training)
        self._half: OwnerHalf = imported(self._protocol.owner_half)(self._own)
        self.outcomes: Floats = np.empty((0, 0))
        prepared = Prepared(columns=map(convert.write_shape, self.binned.shapes))
        if self.side:
            facts = facts_of(dataset, self.side, self.binned.shapes)
            prepared.target.CopyFrom(convert.write_target(facts.target))
            prepared.training_rows, prepared.held_out_rows = (
                facts.training_rows,
                facts.held_out_rows,
            )
            prepared.used_rows = int((self._uses != Use.NONE).sum())
            prepared.holds_out, prepared.span = facts.holds_out, facts.span
        self._channel.send(prepared)

    def grow_single_tree(self) -> Skeleton:
        """Grow the tree, and then take part in measuring it."""
        self._channel.receive(NextTree)
        shape, routes = self._grow(self._name)
        router, side = Router.of_bins(shape, routes, self.binned.bins), self.side
        assert not isinstance(side, BoostingSide)
        for request in self._channel.each(Measure):
            job, name = self._job, f"{self._name}, {'held out' if request.held_out else 'training'}"
            if side is None:
                help_tabulate(job, name, router, rows_used(self._uses, request.held_out))
            elif label_owner_tallies(self._protocol, side.target):
                outcomes = self._leaf_outcomes(shape, side.target, request)
                self._channel.send(
                    tree_tally(job, name, router, side, self._fold, request, outcomes)
                )
            else:
                give_labels(job, name, router, side, self._fold, request)
        return shape, routes

    def boost(self) -> list[Skeleton]:
        """Grow trees for as long as the coordinator does and the terms allow."""
        side, options, skeletons = self.side, BoostOptions.of(self._settings.tree), list[Skeleton]()
        assert not isinstance(side, TreeSide)
        used = np.flatnonzero(self._uses != Use.NONE)
        for _ in self._channel.each(NextTree):
            expect(
                len(skeletons) < options.trees * self.outputs,
                "a tree beyond the job's terms was asked for",
            )
            name = f"{self._name}, tree {len(skeletons)}"
            skeletons.append(self._grow(name))
            router = Router.of_bins(*skeletons[-1], self.binned.bins)
            found = find_leaves(self._job, name, router, used)
            if side:
                leaves = np.zeros(len(self._uses), np.int64)
                leaves[used] = found
                side.add(router.shape, leaves)
                if options.early_stopping and len(skeletons) % self.outputs == 0:
                    self._channel.send(Improved(improved=side.improved()))
        if side:
            for request in self._channel.each(Measure):
                self._channel.send(boosted_tally(side, self._fold, request))
        return skeletons

    def _division(self) -> Division:
        group, subject = self._job.keys.group, f"division, {self._name}"
        if self.side is None:
            division = self._channel.receive_sealed(group, subject, Division)
            expect(division.outputs, "a round has no trees")
            self._job.admission.check_label_use(LabelUse.read(division.use))
            return division
        classes = self.side.target.classes
        division = Division(
            uses=convert.write_numbers(self.side.uses),
            is_regression=self._settings.tree.is_boosting and not classes,
            use=LabelUse.of(self.side.dataset).written(),
            outputs=outputs_for(classes) if self._settings.tree.is_boosting else 1,
        )
        self._channel.send_sealed(group, subject, division)
        return division

    def _grow(self, name: str) -> Skeleton:
        targets = self._half.disguised(self.side.next_targets()) if self.side else None
        if targets:
            root = Root(totals=targets.statistics.totals().tolist())
            if isinstance(targets.target, Gradients):
                root.gradients.CopyFrom(convert.write_gradients(targets.target))
            self._channel.send(root)
        if self._channel.next_is(Grow):
            self._channel.receive(Grow)
            self._half.grow(name, targets)
        tree = self._channel.receive(Publish)
        shape = tuple(tree.shape)
        expect(is_shape(shape) and len(shape) < 2 * self._own.rows, "the shape is no tree's")
        self._own.check_level(depth_of(shape) - 1)
        routes = convert.read_routes(tree.routes, len(shape), self.binned.shapes)
        fit = all(max(route.branches) < shape[node] for node, route in routes.items())
        expect(fit, "a split does not fit the tree")
        if isinstance(self.side, TreeSide) and needs_outcomes(
            self._protocol, self._fold, self.side.target
        ):
            outputs = self.side.target.classes or 1
            expect(len(tree.outcomes) == len(shape) * outputs, "the outcomes do not fit the tree")
            self.outcomes = np.array(tree.outcomes).reshape(len(shape), outputs)
        return shape, routes

    def _leaf_outcomes(self, shape: Shape, target: Target, request: Measure) -> Floats:
        """A table of classes needs only the number of leaves, and so does pruning."""
        is_leaf = np.array(shape) == 0
        if target.classes or request.for_pruning:
            return np.zeros((is_leaf.sum(), 0))
        return self.outcomes.compress(is_leaf, axis=0)

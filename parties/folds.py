"""An owner's side of one fold, under the protocols whose owners know their rows."""

from abc import ABC, abstractmethod
from typing import Generic, Self, TypeVar

import numpy as np

from vertree.core.errors import expect
from vertree.core.fit.boosting_side import BoostingSide
from vertree.core.fit.job import GrownTree
from vertree.core.fit.label_side import LabelSide, TreeSide, rows_used
from vertree.core.fit.rounds import Booster
from vertree.core.fit.rows import facts_of
from vertree.core.model.building import NodeValues, Skeleton
from vertree.core.model.parts import Boosting, ScoreScale, is_shape
from vertree.core.model.predictor import Router
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold, Use
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import PROTOCOLS, imported, label_owner_tallies, needs_outcomes
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.objectives import Gradients, Target
from vertree.core.tree.tree import depth_of
from vertree.parties.half import OwnerFold, OwnerHalf
from vertree.parties.job import Job
from vertree.parties.measuring import boosted_tally, give_labels, tree_tally
from vertree.parties.prediction import find_leaves
from vertree.parties.site import LabelUse
from vertree.parties.tabulation import help_tabulate
from vertree.wire import convert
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
)

Side = TypeVar("Side", bound=LabelSide)


class FoldProgram(ABC, Generic[Side]):
    """Making one takes the fold's first steps, which divide the rows and describe the columns."""

    _side_type: type[Side]

    def __init__(
        self, job: Job, settings: JobSettings, dataset: Dataset, fold: Fold, rows: Ints
    ) -> None:
        """`rows` holds this owner's row for each of the job's."""
        self._job = job
        self._channel = job.channel
        self._settings = settings
        self._protocol = PROTOCOLS[settings.protocol]
        self._fold = fold
        self._name = f"fold {fold.number}{' trial' if fold.for_pruning else ''}"
        self._skeletons: list[Skeleton] = []

        self._channel.receive(Prepare)
        self._side = None
        """The label owner's side. The other owners have None."""
        if dataset.labels:
            self._side = self._side_type(dataset, rows, dataset.sampler.uses(fold))
        division = self._share_division()
        self._uses = convert.read_numbers(division.uses, len(rows), len(Use))
        self._outputs = division.outputs
        whole_file = dataset.binned(threads=job.threads(job.keys.owners))
        self.binned = whole_file.take(rows)
        train = np.flatnonzero(self._uses == Use.TRAINING)
        training = self.binned if len(train) == len(rows) else self.binned.take(train)
        self._training = OwnerFold(job, settings, len(train), training)
        self._half: OwnerHalf = imported(self._protocol.owner_half)(self._training)
        self._channel.send(self._prepared(dataset))

    @abstractmethod
    def help_measure(self) -> None:
        """Answer the coordinator for as long as it asks to have the finished model measured."""

    @abstractmethod
    def values(self, trees: int) -> NodeValues:
        """At the label owner: return the first trees' values, as `label_part` takes them."""

    @property
    def scale(self) -> ScoreScale | None:
        """At the label owner, what a boosted model's scores mean."""
        return self._side.scale if self._side else None

    def first_trees(self, count: int) -> list[Skeleton]:
        """Return the trees that the coordinator says the model keeps."""
        are_whole_rounds = 0 < count <= len(self._skeletons) and count % self._outputs == 0
        expect(are_whole_rounds, "those trees were never grown")
        return self._skeletons[:count]

    @abstractmethod
    def _division_for(self, target: Target) -> Division:
        """Return what the other owners must know of the label, for this kind of model."""

    def _share_division(self) -> Division:
        group = self._job.keys.group
        subject = f"division, {self._name}"
        if self._side is None:
            division = self._channel.receive_sealed(group, subject, Division)
            expect(division.outputs, "a round has no trees")
            self._job.admission.check_label(division.classes, LabelUse.read(division.use))
            return division
        division = self._division_for(self._side.target)
        division.classes = self._side.target.classes
        division.uses.CopyFrom(convert.write_numbers(self._side.uses))
        division.use.CopyFrom(LabelUse.of(self._side.dataset).written())
        self._channel.send_sealed(group, subject, division)
        return division

    def _prepared(self, dataset: Dataset) -> Prepared:
        columns = map(convert.write_shape, self.binned.shapes)
        if self._side is None:
            return Prepared(columns=columns)
        facts = facts_of(dataset, self._side, self.binned.shapes)
        return Prepared(
            columns=columns,
            target=convert.write_target(facts.target),
            training_rows=facts.training_rows,
            held_out_rows=facts.held_out_rows,
            used_rows=int((self._uses != Use.NONE).sum()),
            holds_out=facts.holds_out,
            span=facts.span,
        )

    def _grow(self, name: str) -> Publish:
        """Take part in the next tree, add it to the skeletons, and return it as it came."""
        self._channel.receive(NextTree)
        targets = self._half.disguised(self._side.next_targets()) if self._side else None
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
        expect(is_shape(shape) and len(shape) < 2 * self._training.rows, "the shape is no tree's")
        self._training.check_level(depth_of(shape) - 1)
        routes = convert.read_routes(tree.routes, len(shape), self.binned.shapes)
        fit = all(max(route.branches) < shape[node] for node, route in routes.items())
        expect(fit, "a split does not fit the tree")
        self._skeletons.append((shape, routes))
        return tree

    def _latest_router(self) -> Router:
        return Router.of_bins(*self._skeletons[-1], self.binned.bins)


class TreeProgram(FoldProgram[TreeSide], GrownTree[None, "TreeProgram"]):
    """The coordinator prunes a single tree before it publishes it, so no price is known here."""

    _side_type = TreeSide
    _outcomes: Floats = np.empty((0, 0))
    """(nodes, outputs), at a label owner that is told them."""

    def grow_single_tree(self) -> None:
        """Take part in growing the tree."""
        tree = self._grow(self._name)
        if self._side and needs_outcomes(self._protocol, self._fold, self._side.target):
            shape = len(tree.shape), self._side.target.classes or 1
            expect(len(tree.outcomes) == np.prod(shape), "the outcomes do not fit the tree")
            self._outcomes = np.reshape(tree.outcomes, shape)

    def best_alpha(self) -> None:
        """This owner helps to measure the trial tree, and the coordinator picks the price."""
        self.help_measure()

    def finish(self, alpha: None) -> Self:
        """Nothing is left to do."""
        return self

    def help_measure(self) -> None:
        """The rows are tabulated, and the label owner adds their classes or works out a tally."""
        job = self._job
        side = self._side
        router = self._latest_router()
        for request in self._channel.each(Measure):
            name = f"{self._name}, {'held out' if request.held_out else 'training'}"
            if side is None:
                help_tabulate(job, name, router, rows_used(self._uses, request.held_out))
            elif label_owner_tallies(self._protocol, side.target):
                outcomes = self._leaf_outcomes(router, side.target, request)
                tally = tree_tally(job, name, router, side, self._fold, request, outcomes)
                self._channel.send(tally)
            else:
                give_labels(job, name, router, side, self._fold, request)

    def values(self, trees: int) -> Floats:
        """They are the outcomes that the coordinator has told."""
        return self._outcomes

    def _division_for(self, target: Target) -> Division:
        return Division(outputs=1)

    def _leaf_outcomes(self, router: Router, target: Target, request: Measure) -> Floats:
        """A table of classes needs only the number of leaves, and so does pruning."""
        if target.classes or request.for_pruning:
            return np.zeros((router.leaves, 0))
        return self._outcomes.compress(np.array(router.shape) == 0, axis=0)


class BoostingProgram(FoldProgram[BoostingSide], Booster[None, "BoostingProgram"]):
    """Only the label owner knows which rounds gain, so the others keep all until `Stage`."""

    _side_type = BoostingSide

    def grow_round(self, number: int) -> None:
        """After each tree, the label owner is told every row's leaf."""
        used = np.flatnonzero(self._uses != Use.NONE)
        for _ in range(self._outputs):
            name = f"{self._name}, tree {len(self._skeletons)}"
            self._grow(name)
            router = self._latest_router()
            found = find_leaves(self._job, name, router, used)
            if self._side:
                leaves = np.zeros(len(self._uses), np.int64)
                leaves[used] = found
                self._side.add(router.shape, leaves)

    def improved(self) -> bool:
        """The label owner tells the coordinator. The others go on for as long as they are asked."""
        if self._side is None:
            return True
        has_improved = self._side.improved()
        self._channel.send(Improved(improved=has_improved))
        return has_improved

    def is_called_off(self) -> bool:
        """Under early stopping, that is when the coordinator asks for no further tree."""
        stops_early = BoostOptions.of(self._settings.tree).early_stopping
        return bool(stops_early and self._skeletons) and not self._channel.next_is(NextTree)

    def finish(self, rounds: tuple[None, ...]) -> Self:
        """The coordinator may not go on beyond the rounds that the terms allow."""
        expect(not self._channel.next_is(NextTree), "a tree beyond the job's terms was asked for")
        return self

    def help_measure(self) -> None:
        """The label owner has every row's scores, and needs no other owner."""
        if self._side:
            for request in self._channel.each(Measure):
                self._channel.send(boosted_tally(self._side, self._fold, request))

    def values(self, trees: int) -> Boosting:
        """The label owner has worked them out from each tree's leaves."""
        assert self._side is not None
        return self._side.values(trees)

    def _division_for(self, target: Target) -> Division:
        return Division(outputs=outputs_for(target.classes))

"""A single tree. The coordinator grows and prunes it from what is revealed of each node."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import cast

import numpy as np

from vertree.core.assessment.held_out import HeldOut
from vertree.core.assessment.tallies import Errors, HeldOutTally, TrainingTally
from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.party import Seat
from vertree.core.crypto.masked.rings import FLAGS, WORD32, WORD64
from vertree.core.crypto.masked.values import Masked
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.fit.label_side import TreeSide, whole_predictions
from vertree.core.fit.rows import span_of
from vertree.core.fit.training import pruned
from vertree.core.prepare.folds import Use
from vertree.core.prepare.targets import CLASS_WEIGHT_TOP
from vertree.core.protocols.mpc.cart_splits import SplitSearch, words_per_node
from vertree.core.protocols.mpc.disclosures import (
    HELD_OUT_SUMS,
    NODE_TOTALS,
    OUTCOMES,
    SHAPE,
    TARGET,
)
from vertree.core.protocols.mpc.folds import Division
from vertree.core.protocols.mpc.levels import Level, children_of, leaves_of, value_by_leaf
from vertree.core.protocols.mpc.matrix import Matrix, goes_left
from vertree.core.protocols.mpc.measuring import class_rows, class_table, errors, sums_by_leaf
from vertree.core.protocols.mpc.sizes import Bounds, Sizes
from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Floats, Ints
from vertree.core.system.progress import Progress
from vertree.core.tree.learners import learner_for
from vertree.core.tree.objectives import TARGET_TOP, Target
from vertree.core.tree.pruning import best_alpha
from vertree.core.tree.tree import Node, Route, Schema, routes_of, shape_of, sums_of


class SingleTree:
    """One fold's tree, which only the coordinator has. The others learn its shape."""

    @staticmethod
    def bounds(sizes: Sizes, settings: TreeSettings) -> Bounds:
        """A group's merit is at most its weight, times the square of the largest target."""
        top = 1 if sizes.task.classes else TARGET_TOP
        mass = sizes.total_weight * (CLASS_WEIGHT_TOP if sizes.task.weighs_classes else 1)
        denominator = (mass // 2 + 1) ** 2
        return Bounds(sizes.total_weight * top, top**2 * mass * denominator, denominator)

    @staticmethod
    def working_bytes(sizes: Sizes, settings: TreeSettings) -> int:
        """An estimate of the memory that a level takes, besides the matrix."""
        nodes = min(
            2 ** min(settings.max_depth or 62, 62), sizes.rows // settings.min_leaf // 4 + 1
        )
        width, bins = sizes.task.classes + 3, sum(shape.bins for shape in sizes.shapes)
        return (
            sizes.rows * (50 * width + nodes)
            + 40 * nodes * width * bins
            + 100 * words_per_node(sizes)
        )

    def __init__(
        self, matrix: Matrix, division: Division, settings: TreeSettings, progress: Progress
    ) -> None:
        """Grows the tree."""
        self._matrix, self._division, self._party = matrix, division, division.joined.party
        party, sizes, task, labelled = (
            self._party,
            matrix.sizes,
            matrix.sizes.task,
            division.labelled,
        )
        self._side = side = party.at_dealer(
            lambda: TreeSide(labelled.dataset, labelled.rows, division.uses)
        )
        told = party.tell(
            TARGET,
            Seat.DEALER,
            tuple[Target, float],
            lambda: (side.target, span_of(labelled.dataset)),
        )
        self.target, self._span = told or (Target(), 1.0)
        shape = (task.classes or 2) + task.weighs_rows, sizes.rows
        self._statistics = Masked.dealt(
            party, matrix.ring, shape, lambda: side.targets.statistics.dense()
        )
        training = times_bit(division.rows_for(Use.TRAINING), self._statistics).masked()
        level = Level.of_roots(matrix, training[None])
        root = Node(level.sums[0, 0, :, 0].reveal(NODE_TOTALS))
        self._learner = learner = party.at_coordinator(
            lambda: learner_for(
                settings, Schema(sizes.shapes, self.target, tuple(root.sums), sizes.rows)
            )
        )
        bounds, class_weights = self.bounds(sizes, settings), None
        if task.weighs_classes:
            class_weights = Masked.dealt(
                party,
                ring_for(bounds.lead),
                (task.classes,),
                lambda: np.array(side.target.weights, np.int64),
            )[:, None, None]
        search = SplitSearch(sizes, matrix.places, bounds, class_weights, learner)
        self._grow(root, level, search, settings.max_depth, progress)
        self.trees = [learner.tidy(root)] if party.is_coordinator else []

    def best_alpha(self) -> float:
        """At the coordinator: the price that suits the held-out rows best."""
        self._send_rows_down()
        sums = self._leaf_sums(self._division.rows_for(Use.HELD_OUT))
        return self._party.at_coordinator(
            lambda: best_alpha(self.trees[0], self._learner.objective, sums)
        )

    def prune(self, alpha: float | None) -> float | None:
        """Finish the tree. Only the coordinator has `alpha`, and gets it back on its scale."""
        price = None if alpha is None else alpha / self._span**2
        self.trees = [pruned(root, self._learner, price) for root in self.trees]
        self._send_rows_down()
        if self._division.fold.is_final or not self._matrix.sizes.task.classes:
            told = self._party.tell(
                OUTCOMES,
                Seat.COORDINATOR,
                list[list[float]],
                lambda: self.target.objective().values(sums_of(self.trees[0].walk())).tolist(),
            )
            self._outcomes: Floats = np.array(told)
        return price

    def values(self) -> Floats:
        """At the dealer, the (nodes, outputs) outcomes."""
        return self._outcomes

    def tally_training(self) -> TrainingTally:
        """At the coordinator."""
        task, used = self._matrix.sizes.task, self._division.rows_for(Use.TRAINING)
        if not task.classes:
            return self._errors(used, None)
        if not task.weighs_rows:  # The tree has counted them already.
            return self._party.at_coordinator(lambda: sums_of(self.trees[0].leaves()).T)
        return class_table(
            self._leaf_numbers(), self._classes, used, task.classes, len(self._leaves)
        )

    def tally_held_out(self) -> HeldOut:
        """At the coordinator."""
        sizes, used = self._matrix.sizes, self._division.rows_for(Use.HELD_OUT)
        classes, subsamples = sizes.task.classes, self._division.subsamples
        tally: HeldOutTally
        if classes:
            tally = class_rows(self._leaf_numbers()[None], self._classes, subsamples, used, classes)
        else:
            tally = self._errors(used, subsamples)
        sums = None if classes and not sizes.task.weighs_rows else self._leaf_sums(used)
        return self._party.at_coordinator(
            lambda: HeldOut.of_tree(tally, sums, self.trees[0], self.target, len(sizes.shapes))
        )

    def _classes(self) -> Ints:
        return cast(Ints, self._side.targets.classes)

    def _leaf_numbers(self) -> Masked:
        leaves, rows = self._leaves, self._matrix.sizes.rows
        return value_by_leaf(leaves, rows, WORD32, lambda: np.arange(len(leaves)))

    def _leaf_sums(self, used: Masked) -> Ints:
        statistics = times_bit(used, self._statistics).masked()
        return sums_by_leaf(self._leaves, statistics).masked().reveal(HELD_OUT_SUMS)

    def _errors(self, used: Masked, subsamples: Callable[[], Ints] | None) -> Errors:
        outcomes, is_leaf = self._outcomes, np.array(self._shape) == 0
        predictions = value_by_leaf(
            self._leaves, len(used), WORD64, lambda: whole_predictions(outcomes[is_leaf])
        )
        side, scale = self._side, (0.0, 1 / TARGET_TOP)
        return errors(predictions, lambda: side.exact, subsamples, used, lambda: scale)

    def _grow(
        self, root: Node, level: Level, search: SplitSearch, max_depth: int, progress: Progress
    ) -> None:
        """Level by level. Closed nodes are searched too, so that only the shape shows."""
        nodes = [root] if self._party.is_coordinator else []
        for depth in count(1):
            progress(f"level {depth}")
            decisions = search.decisions(level.sums[:, 0].transpose(1, 0, 2), nodes)
            for node, decision in zip(nodes, decisions, strict=True):
                if decision:
                    node.split = decision.split
                    node.children = [Node(sums, depth) for sums in decision.sums]
            if depth == max_depth:
                return
            splitting = [number for number, node in enumerate(nodes) if node.split]
            parents = np.array(self._party.announce(SHAPE, list[int], splitting.copy), np.intp)
            if not len(parents):
                return
            tests = self._tests([node.split.route for node in nodes if node.split], len(parents))
            level = level.below(parents, children_of(level.members[parents], tests))
            nodes = [child for node in nodes for child in node.children]

    def _tests(self, routes: Sequence[Route], count: int) -> Masked:
        """(count, 1, bytes): the rows that go left. Only the coordinator has the `routes`."""
        places = self._matrix.places
        selections = Masked.from_coordinator(
            self._party, FLAGS, (count, places.count), lambda: places.selections(routes)
        )
        return goes_left(selections[:, None], self._matrix.planes).masked()

    def _send_rows_down(self) -> None:
        """Find the (leaves, bytes) rows of each leaf, once the tree is finished."""
        self._shape = self._party.announce(SHAPE, tuple[int, ...], lambda: shape_of(self.trees[0]))
        routes = [route for root in self.trees for route in routes_of(root).values()]
        self._leaves = leaves_of(self._shape, self._tests(routes, len(self._shape) // 2))[:, 0]

"""A single tree. The coordinator grows and prunes it from what is revealed of each node."""

from collections.abc import Sequence
from functools import reduce
from itertools import count
from operator import add
from typing import cast

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.party import Seat
from vertree.core.crypto.masked.rings import FLAGS, WORD32, WORD64
from vertree.core.crypto.masked.values import Masked
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.fit.label_side import Tally, TreeSide, whole_predictions
from vertree.core.fit.rows import span_of
from vertree.core.fit.training import pruned
from vertree.core.prepare.folds import Use
from vertree.core.prepare.targets import CLASS_WEIGHT_TOP
from vertree.core.protocols.mpc.cart_splits import SplitSearch, words_per_node
from vertree.core.protocols.mpc.disclosures import (
    NODE_TOTALS,
    OUTCOMES,
    PRUNING_SUMS,
    SHAPE,
    TARGET,
)
from vertree.core.protocols.mpc.folds import Division
from vertree.core.protocols.mpc.levels import Level, children_of, leaves_of, value_by_leaf
from vertree.core.protocols.mpc.matrix import Matrix, flags_of, goes_left
from vertree.core.protocols.mpc.measuring import class_table, error_sums
from vertree.core.protocols.mpc.sizes import Bounds, Sizes, blocks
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
        held_out = times_bit(self._division.rows_for(Use.HELD_OUT), self._statistics).masked()
        by_block = (
            times_bit(flags_of(self._leaves, rows), held_out[:, None, rows]).sum(axis=2)
            for rows in blocks(held_out.shape[1], len(held_out) * len(self._leaves))
        )
        sums = reduce(add, by_block).masked().reveal(PRUNING_SUMS)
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

    def tally(self, used: Masked) -> Tally:
        """At the coordinator, of these rows."""
        side, leaves, classes = self._side, self._leaves, self._matrix.sizes.task.classes
        if classes:
            numbers = value_by_leaf(leaves, len(used), WORD32, lambda: np.arange(len(leaves)))
            return class_table(
                numbers, lambda: cast(Ints, side.targets.classes), used, classes, len(leaves)
            )
        outcomes, is_leaf = self._outcomes, np.array(self._shape) == 0
        predictions = value_by_leaf(
            leaves, len(used), WORD64, lambda: whole_predictions(outcomes[is_leaf])
        )
        return error_sums(predictions, lambda: side.exact, used, lambda: (0.0, 1 / TARGET_TOP))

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

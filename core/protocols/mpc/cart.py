"""Growing a single tree. The coordinator grows and prunes it from what is revealed of each node."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.private import AtCoordinator, Coordinator
from vertree.core.crypto.masked.rings import FLAGS
from vertree.core.crypto.masked.values import Masked
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.fit.job import GrownTree
from vertree.core.fit.label_side import TreeSide
from vertree.core.fit.rows import span_of
from vertree.core.fit.training import FoldModel
from vertree.core.prepare.folds import Use
from vertree.core.prepare.targets import CLASS_WEIGHT_TOP
from vertree.core.protocols.mpc.cart_model import MaskedTree
from vertree.core.protocols.mpc.cart_splits import SplitSearch, words_per_node
from vertree.core.protocols.mpc.disclosures import NODE_TOTALS, SHAPE, TARGET
from vertree.core.protocols.mpc.folds import Division
from vertree.core.protocols.mpc.levels import Level, children_of, leaves_of
from vertree.core.protocols.mpc.matrix import Matrix, goes_left
from vertree.core.protocols.mpc.model import MaskedModel
from vertree.core.protocols.mpc.sizes import Bounds, Sizes
from vertree.core.settings.training import TreeSettings
from vertree.core.system.progress import Progress
from vertree.core.tree.candidates import Decision
from vertree.core.tree.learners import Learner, learner_for
from vertree.core.tree.objectives import TARGET_TOP, Target
from vertree.core.tree.pruning import best_alpha
from vertree.core.tree.tree import Node, Schema, shape_of


class MaskedGrower(GrownTree[AtCoordinator[float], MaskedModel]):
    """One fold's tree, which only the coordinator has. The others learn its shape."""

    @staticmethod
    def bounds(sizes: Sizes, settings: TreeSettings) -> Bounds:
        """A group's merit is at most its weight, times the square of the largest target."""
        top = 1 if sizes.label.classes else TARGET_TOP
        mass = sizes.total_weight * (CLASS_WEIGHT_TOP if sizes.label.weighs_classes else 1)
        denominator = (mass // 2 + 1) ** 2
        return Bounds(sizes.total_weight * top, top**2 * mass * denominator, denominator)

    @staticmethod
    def working_bytes(sizes: Sizes, settings: TreeSettings) -> int:
        """Estimate the memory that a level takes, besides the matrix."""
        by_depth = 2 ** min(settings.max_depth or 62, 62)
        nodes = min(by_depth, sizes.rows // settings.min_leaf // 4 + 1)
        statistics = sizes.label.classes + 3
        for_rows = sizes.rows * (50 * statistics + nodes)
        return for_rows + 40 * nodes * statistics * sizes.bins + 100 * words_per_node(sizes)

    def __init__(self, matrix: Matrix, division: Division, settings: TreeSettings) -> None:
        """Mask the rows' statistics, and show the coordinator the root."""
        sizes = matrix.sizes
        self._party = party = division.party
        self._matrix = matrix
        self._division = division
        self._settings = settings
        self._side = division.labelled.map(
            lambda labelled, uses: TreeSide(labelled.dataset, labelled.rows, uses), division.uses
        )
        scales = self._side.map(lambda side: (side.target, span_of(side.dataset)))
        told = party.tell(TARGET, tuple[Target, float], scales)
        self._span = told.map(lambda target_and_span: target_and_span[1])

        width = (sizes.label.classes or 2) + sizes.label.weighs_rows
        by_row = self._side.map(lambda side: side.targets.statistics.dense())
        self._statistics = Masked.from_label_owner(party, matrix.ring, (width, sizes.rows), by_row)
        training = times_bit(division.rows_for(Use.TRAINING), self._statistics).masked()
        self._root_level = Level.of_roots(matrix, training[None])
        self._root = self._root_level.sums[0, 0, :, 0].reveal(NODE_TOTALS).map(Node)

        def learner(root: Node, target_and_span: tuple[Target, float]) -> Learner:
            schema = Schema(sizes.shapes, target_and_span[0], tuple(root.sums), sizes.rows)
            return learner_for(settings, schema)

        self._learner = self._root.map(learner, told)

    def grow(self, progress: Progress) -> None:
        """Split level after level. Closed nodes are searched too, so that only the shape shows."""
        search = self._split_search()
        level = self._root_level
        nodes = self._root.map(lambda root: [root])
        for depth in count(1):
            progress(f"level {depth}")
            decisions = search.decisions(level.sums[:, 0].transpose(1, 0, 2), nodes)
            splitting = nodes.map(_split, decisions)
            if depth == self._settings.max_depth:
                break
            parents = np.array(self._party.announce(SHAPE, list[int], splitting), np.intp)
            if not len(parents):
                break
            tests = self._tests(nodes, len(parents))
            level = level.below(parents, children_of(level.members[parents], tests))
            nodes = nodes.map(lambda nodes: [child for node in nodes for child in node.children])
        self._root = self._learner.map(lambda learner, root: learner.tidy(root), self._root)

    def best_alpha(self) -> AtCoordinator[float]:
        """The coordinator is shown the held-out rows' sums by leaf, and picks the price."""
        trial = self._with_rows(self._root.map(FoldModel.of_trial, self._learner))
        objective = self._learner.map(lambda learner: learner.objective)
        sums = trial.leaf_sums(self._division.rows_for(Use.HELD_OUT))
        return self._root.map(best_alpha, objective, sums)

    def finish(self, alpha: AtCoordinator[float] | None) -> MaskedModel:
        """The coordinator prunes in the clear, and then all send the rows down the pruned tree."""
        chosen: AtCoordinator[float | None] = alpha or self._party.only_at(Coordinator, None)
        return self._with_rows(self._root.map(FoldModel.pruned, self._learner, self._span, chosen))

    def _split_search(self) -> SplitSearch:
        sizes = self._matrix.sizes
        bounds = self.bounds(sizes, self._settings)
        class_weights = None
        if sizes.label.weighs_classes:
            weights = self._side.map(lambda side: np.array(side.target.weights, np.int64))
            class_weights = Masked.from_label_owner(
                self._party, ring_for(bounds.lead), (sizes.label.classes,), weights
            )[:, None, None]
        return SplitSearch(sizes, self._matrix.places, bounds, class_weights, self._learner)

    def _tests(self, nodes: AtCoordinator[Sequence[Node]], splits: int) -> Masked:
        """Return the (splits, 1, bytes) rows that go left, at those of the `nodes` that split."""
        places = self._matrix.places
        chosen = nodes.map(
            lambda nodes: places.selections([node.split for node in nodes if node.split])
        )
        selections = Masked.from_coordinator(self._party, FLAGS, (splits, places.count), chosen)
        return goes_left(selections[:, None], self._matrix.planes).masked()

    def _with_rows(self, numbers: AtCoordinator[FoldModel]) -> MaskedTree:
        """Announce the finished tree's shape, and find each leaf's rows."""
        root = numbers.map(lambda model: model.trees[0])
        shape = self._party.announce(SHAPE, tuple[int, ...], root.map(shape_of))
        members = leaves_of(shape, self._tests(root.map(Node.walk), len(shape) // 2))[:, 0]
        return MaskedTree(numbers, self._division, self._side, self._statistics, shape, members)


def _split(nodes: Sequence[Node], decisions: Sequence[Decision | None]) -> list[int]:
    """Give the nodes their splits and children, and return the numbers of those that split."""
    for node, decision in zip(nodes, decisions, strict=True):
        if decision:
            node.split = decision.split
            node.children = [Node(sums, node.depth + 1) for sums in decision.sums]
    return [number for number, node in enumerate(nodes) if node.split]

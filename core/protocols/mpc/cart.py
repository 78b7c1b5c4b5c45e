"""Growing a single tree. The coordinator grows and prunes it from what is revealed of each node."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.private import AtCoordinator, Coordinator
from vertree.core.crypto.masked.rings import FLAGS
from vertree.core.crypto.masked.values import Masked
from vertree.core.fit.job import GrownTree
from vertree.core.fit.label_side import TreeSide
from vertree.core.fit.rows import span_of
from vertree.core.fit.training import FoldModel
from vertree.core.prepare.folds import Use
from vertree.core.protocols.mpc import frames
from vertree.core.protocols.mpc.cart_model import MaskedTree
from vertree.core.protocols.mpc.cart_splits import SplitSearch, words_per_node
from vertree.core.protocols.mpc.criteria import bounds_of_squares, criterion_for
from vertree.core.protocols.mpc.disclosures import FRAME, NODE_TOTALS, TARGET
from vertree.core.protocols.mpc.folds import Division
from vertree.core.protocols.mpc.levels import Level, children_of, leaves_of
from vertree.core.protocols.mpc.model import MaskedModel
from vertree.core.protocols.mpc.sizes import Bounds, Sizes
from vertree.core.protocols.mpc.submatrix import Submatrix
from vertree.core.settings.training import TreeSettings
from vertree.core.system.progress import Progress
from vertree.core.tree.candidates import Decision
from vertree.core.tree.learners import Learner, learner_for
from vertree.core.tree.objectives import Target
from vertree.core.tree.tree import Node, Schema, Split, shape_of


class MaskedGrower(GrownTree[AtCoordinator[float], MaskedModel]):
    """One fold's tree, which only the coordinator has. The others learn its frame."""

    @staticmethod
    def bounds(sizes: Sizes, settings: TreeSettings) -> Bounds:
        """Return the bounds of Gini or squared error. That on the sums holds for entropy too."""
        return bounds_of_squares(sizes)

    @staticmethod
    def working_bytes(sizes: Sizes, settings: TreeSettings) -> int:
        """Estimate the memory that a level takes, besides the matrix."""
        by_depth = 2 ** min(settings.max_depth or 62, 62)
        nodes = min(by_depth, max(sizes.rows // settings.min_leaf // 4, 2**frames.HIDDEN_LEVELS))
        statistics = sizes.label.classes + 3
        for_rows = sizes.rows * (50 * statistics + nodes)
        for_search = criterion_for(sizes, settings).bytes_per_word * words_per_node(sizes)
        return for_rows + 40 * nodes * statistics * sizes.bins + for_search

    def __init__(self, matrix: Submatrix, division: Division, settings: TreeSettings) -> None:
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
        training = times_bit(division.rows_for(Use.TRAINING), self._statistics)
        self._root_level = Level.of_roots(matrix, training[None])
        self._root = self._root_level.sums[0, 0, :, 0].reveal(NODE_TOTALS).map(Node)

        def learner(root: Node, target_and_span: tuple[Target, float]) -> Learner:
            schema = Schema(sizes.shapes, target_and_span[0], tuple(root.sums), sizes.rows)
            return learner_for(settings, schema)

        self._learner = self._root.map(learner, told)

    def grow(self, progress: Progress) -> None:
        """Split level after level. Closed nodes are searched too, so that only the frame shows."""
        search = self._split_search()
        level = self._root_level
        nodes = self._root.map(lambda root: [root])
        for depth in count(1):
            progress(f"level {depth}")
            nodes.map(_split, search.decisions(level.sums[:, 0].transpose(1, 0, 2), nodes))
            if depth == self._settings.max_depth:
                break
            parents = [*range(len(level.members))]
            if depth > frames.HIDDEN_LEVELS:
                parents = self._party.announce(FRAME, list[int], nodes.map(_splitting))
            if not parents:
                break
            nodes = nodes.map(lambda nodes: [nodes[number] for number in parents])
            tests = self._tests(
                nodes.map(lambda nodes: [node.split for node in nodes]), len(parents)
            )
            level = level.below(np.array(parents), children_of(level.members[parents], tests))
            nodes = nodes.map(_next_level)
        self._root = self._learner.map(lambda learner, root: learner.tidy(root), self._root)

    def best_alpha(self) -> AtCoordinator[float]:
        """The coordinator is shown the held-out rows' sums by leaf, and picks the price."""
        trial = self._with_rows(self._root.map(FoldModel.of_trial, self._learner))
        sums = trial.leaf_sums(self._division.rows_for(Use.HELD_OUT))
        return trial.numbers.map(FoldModel.best_alpha, self._learner, sums)

    def finish(self, alpha: AtCoordinator[float] | None) -> MaskedModel:
        """The coordinator prunes in the clear, and then all send the rows down the pruned tree."""
        chosen: AtCoordinator[float | None] = alpha or self._party.only_at(Coordinator, None)
        return self._with_rows(self._root.map(FoldModel.pruned, self._learner, self._span, chosen))

    def _split_search(self) -> SplitSearch:
        sizes = self._matrix.sizes
        bounds = self.bounds(sizes, self._settings)
        target = self._side.map(lambda side: side.target)
        criterion = criterion_for(sizes, self._settings)(self._party, sizes, target)
        return SplitSearch(sizes, self._matrix.places, bounds, criterion, self._learner)

    def _tests(self, splits: AtCoordinator[Sequence[Split | None]], count: int) -> Masked:
        """Return the (count, 1, bytes) rows that go left at these splits."""
        places = self._matrix.places
        chosen = splits.map(places.selections)
        selections = Masked.from_coordinator(self._party, FLAGS, (count, places.count), chosen)
        return self._matrix.goes_left(selections[:, None])

    def _with_rows(self, numbers: AtCoordinator[FoldModel]) -> MaskedTree:
        """Announce the finished tree's frame, and find the rows of each of its leaves."""
        root = numbers.map(lambda model: model.trees[0])
        levels = frames.hidden_levels(self._settings.max_depth)
        frame = self._party.announce(
            FRAME, tuple[int, ...], root.map(lambda root: frames.around(shape_of(root), levels))
        )
        splits = root.map(
            lambda root: frames.at_inner_nodes(
                frame, shape_of(root), [node.split for node in root.walk()]
            )
        )
        members = leaves_of(frame, self._tests(splits, len(frame) // 2))[:, 0]
        truth = self._side.map(lambda side: side.truth)
        return MaskedTree(numbers, self._division, truth, self._statistics, frame, members)


def _split(nodes: Sequence[Node], decisions: Sequence[Decision | None]) -> None:
    """Give the nodes their splits and children."""
    for node, decision in zip(nodes, decisions, strict=True):
        if decision:
            node.split = decision.split
            node.children = [Node(sums, node.depth + 1) for sums in decision.sums]


def _splitting(nodes: Sequence[Node]) -> list[int]:
    return [number for number, node in enumerate(nodes) if node.split]


def _next_level(parents: Sequence[Node]) -> list[Node]:
    """List the children. Below a leaf, the frame has stand-ins, which seem empty and close."""
    return [
        child
        for node in parents
        for child in node.children or [Node(np.zeros_like(node.sums), node.depth + 1)] * 2
    ]

"""What a coordinator works out in the clear while trees grow, recorded node by node."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from vertree.core.system.arrays import Ints
from vertree.core.system.threads import ALL_THREADS
from vertree.core.tree.candidates import Candidates, Decision
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.partition import Move
from vertree.core.tree.splitters import (
    Batch,
    CandidateSplitter,
    HistogramSplitter,
    LevelSums,
    propose_all,
)
from vertree.core.tree.tree import Node, Schema, Split

Path = tuple[int, ...]
"""The branches that lead from the root to a node."""
Sums = tuple[int, ...]
Cells = dict[tuple[int, ...], Sums]
"""One column in one node: the sums of the rows that lie in each of some disjoint sets of bins."""


@dataclass
class SeenNode:
    """A node whose split was searched for."""

    columns: list[Cells]
    """A histogram has a cell for each occupied bin, and a best split one for each branch."""
    split: Split | None = None
    branch_sums: Sequence[Sums] = ()


@dataclass
class SeenTree:
    """One tree as it grew, before any pruning."""

    schema: Schema
    nodes: dict[Path, SeenNode] = field(default_factory=dict)
    """The nodes by their paths, level by level."""
    has_histograms: bool = False
    by_target_bin: bool = False
    """Whether cells count a regression's rows by target bin, and not the schema's statistics."""


class Watched(CandidateSplitter):
    """Notes in `seen` what any such splitter decides from, so that no protocol has to report it."""

    def __init__(self, splitter: CandidateSplitter) -> None:
        super().__init__(splitter.learner)
        self._splitter = splitter
        self._paths = list[Path]([()])
        self._level: Sequence[Node] = ()
        self.seen = SeenTree(self.learner.schema)

    def decide(self, level: Sequence[Node]) -> list[Decision | None]:
        """Return the learner's decisions, and note each split and the sums of its branches."""
        self._level = level
        decisions = super().decide(level)
        for path, decision in zip(self._paths, decisions, strict=True):
            if decision:
                node = self.seen.nodes[path]
                node.split = decision.split
                node.branch_sums = [*map(tuple, decision.sums.tolist())]
        return decisions

    def candidates(self, batch: Batch) -> Sequence[Candidates]:
        """Return the watched splitter's candidates, and note the cells that it sees
        of each node."""
        splitter = self._splitter
        columns = range(len(self.learner.schema.columns))
        if not isinstance(splitter, HistogramSplitter):
            candidates = splitter.candidates(batch)
            for node, place in enumerate(batch.nodes):
                self.seen.nodes[self._paths[place]] = SeenNode(
                    [
                        self._branches(candidates[column], column, node, batch.totals)
                        for column in columns
                    ]
                )
            return candidates
        histograms = [*map(splitter.source.histograms(batch), columns)]
        shown = histograms
        self.seen.has_histograms = True
        if isinstance(splitter.source, LevelSums):
            # Its counts by target bin show more than their sums do.
            shown = [*map(splitter.source.counts.histograms(batch), columns)]
            self.seen.by_target_bin = True
        for node, place in enumerate(batch.nodes):
            self.seen.nodes[self._paths[place]] = SeenNode(
                [_bins(histogram, node) for histogram in shown]
            )
        return propose_all(self.learner, batch, histograms.__getitem__, ALL_THREADS)

    def descend(self, moves: Sequence[Move]) -> None:
        """Note the paths of the next level's nodes, and pass the moves to the watched splitter."""
        self._paths = [
            (*path, branch)
            for path, node in zip(self._paths, self._level, strict=True)
            for branch, child in enumerate(node.children)
            if self.learner.is_open(child)
        ]
        self._splitter.descend(moves)

    def _branches(self, candidates: Candidates, column: int, node: int, totals: Ints) -> Cells:
        shape = self.learner.schema.columns[column]
        if candidates.gain[node] == -np.inf:
            return {tuple(range(shape.bins)): tuple(totals[:, node].tolist())}
        best = self.learner.decision(candidates, node, column)
        return branch_cells(best.split, shape, best.sums.tolist())


def bins_in(split: Split, shape: ColumnShape, branch: int) -> tuple[int, ...]:
    """The bins in which the training rows that take this branch may lie."""
    bins = np.array([*range(shape.missing if shape.ordered else 0), *split.seen], np.int64)
    return tuple(bins[split.route.branch_of(bins) == branch].tolist())


def branch_cells(split: Split, shape: ColumnShape, sums: Sequence[Sequence[int]]) -> Cells:
    """What a split and its branches' sums show of its column."""
    return {bins_in(split, shape, branch): tuple(totals) for branch, totals in enumerate(sums)}


def tree_as_seen(root: Node, schema: Schema) -> SeenTree:
    """All that a finished single tree shows by itself: its splits, and its nodes' totals."""
    seen = SeenTree(schema)
    waiting = list[tuple[Path, Node]]([((), root)])
    for path, node in waiting:
        totals = tuple(node.sums.tolist())
        columns = [{tuple(range(shape.bins)): totals} for shape in schema.columns]
        sums = [tuple(child.sums.tolist()) for child in node.children]
        if split := node.split:
            column = split.route.column
            columns[column] = branch_cells(split, schema.columns[column], sums)
        seen.nodes[path] = SeenNode(columns, split, sums)
        waiting += [((*path, branch), child) for branch, child in enumerate(node.children)]
    return seen


def _bins(histogram: Histogram, node: int) -> Cells:
    cells = histogram.cells_of(node)
    sums = map(tuple, histogram.sums[:, cells].T.tolist())
    return dict(zip(zip(histogram.bin[cells].tolist()), sums, strict=True))

"""Deciding a level in the clear: each column proposes its best splits, and the learner chooses."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.errors import expect
from vertree.core.system.arrays import Flags, Ints
from vertree.core.system.memory import require_memory
from vertree.core.system.threads import ALL_THREADS, Threads
from vertree.core.tree.candidates import Candidates, Decision
from vertree.core.tree.grower import Splitter
from vertree.core.tree.histogram import Histogram
from vertree.core.tree.learners import NO_COLUMN, BaseLearner
from vertree.core.tree.objectives import SquaredError
from vertree.core.tree.partition import Move
from vertree.core.tree.tree import Node, sums_of

SUMS_AT_ONCE = 2**23
"""A level whose histograms hold more numbers than this is decided in batches."""

_BYTES_TO_SCORE = 80
"""The memory that one sum takes while its column is scored."""
_BYTES_TO_KEEP = 200
"""The memory that one sum takes in a node that is stored and reported."""


@dataclass(frozen=True)
class Batch:
    """Some nodes of a level, which are scored together."""

    nodes: range
    """Places in the level. Within the batch they are numbered from 0."""
    totals: Ints
    """(statistics, nodes), int64"""


class CandidateSplitter(Splitter):
    """Chooses among every column's candidates, wherever those are worked out."""

    def __init__(self, learner: BaseLearner) -> None:
        self.learner = learner

    @abstractmethod
    def candidates(self, batch: Batch) -> Sequence[Candidates]:
        """Every column's best split of each node of the batch."""

    def decide(self, level: Sequence[Node]) -> list[Decision | None]:
        """Return the learner's choice of split for each node, or None where it stays a leaf."""
        learner = self.learner
        decisions: list[Decision | None] = []
        for batch in _batches(level, learner):
            columns = self.candidates(batch)
            for node, winner in enumerate(learner.choose(columns).tolist()):
                has_split = winner != NO_COLUMN
                decisions.append(
                    learner.decision(columns[winner], node, winner) if has_split else None
                )
        return decisions


class HistogramSource(ABC):
    """Whoever can add up the training rows' statistics by node and bin."""

    @abstractmethod
    def histograms(self, batch: Batch) -> Callable[[int], Histogram]:
        """Return a function from a column's number to its histogram for the batch.

        The function may be called on several threads at once.
        """

    def settled(self, batch: Batch) -> Flags | None:
        """Return (nodes,) flags for a regression's nodes whose rows all have one target.

        A source that cannot tell returns None. The tree is the same either way, since the splits of
        such nodes would be taken back. The flags only save growing them.
        """
        return None

    @abstractmethod
    def descend(self, moves: Sequence[Move]) -> None:
        """Move the rows on to the next level. There is a move for each node of this one."""


class LevelSums(HistogramSource):
    """Makes a regression's histograms from a source that only counts rows by target bin."""

    def __init__(self, counts: HistogramSource, bin_means: Ints) -> None:
        """`bin_means` holds the integer target that stands for each target bin."""
        self.counts = counts
        self._bin_means = bin_means

    def histograms(self, batch: Batch) -> Callable[[int], Histogram]:
        """Return a function from a column to each cell's sum of targets and number of rows."""
        counts_of = self.counts.histograms(batch)

        def histogram(column: int) -> Histogram:
            counts = counts_of(column)
            return replace(
                counts, sums=np.stack([self._bin_means @ counts.sums, counts.sums.sum(axis=0)])
            )

        return histogram

    def settled(self, batch: Batch) -> Flags:
        """Return (nodes,) flags for the nodes whose rows are all in one target bin."""
        by_target_bin = self.counts.histograms(batch)(0).totals(len(batch.nodes))
        return np.asarray(np.count_nonzero(by_target_bin, axis=0) == 1)

    def descend(self, moves: Sequence[Move]) -> None:
        """The counting source moves the rows."""
        self.counts.descend(moves)


class HistogramSplitter(CandidateSplitter):
    """Works every candidate out from histograms, of which it holds one for each thread."""

    def __init__(self, learner: BaseLearner, source: HistogramSource) -> None:
        super().__init__(learner)
        self.source = source

    def candidates(self, batch: Batch) -> list[Candidates]:
        """Return every column's best splits, which the learner finds in the histograms."""
        histogram_of = self.source.histograms(batch)
        settled = (
            self.source.settled(batch) if isinstance(self.learner.objective, SquaredError) else None
        )
        return propose_all(self.learner, batch, histogram_of, ALL_THREADS, settled)

    def descend(self, moves: Sequence[Move]) -> None:
        """The source moves the rows."""
        self.source.descend(moves)


def propose_all(
    learner: BaseLearner,
    batch: Batch,
    histogram_of: Callable[[int], Histogram],
    threads: Threads,
    settled: Flags | None = None,
) -> list[Candidates]:
    """Return the candidates of each column in the learner's schema, for the nodes of `batch`."""
    proposer = learner.proposer(batch.totals, settled)
    column_shapes = learner.schema.columns

    def propose(column: int) -> Candidates:
        histogram = histogram_of(column)
        adds_up = np.array_equal(histogram.totals(len(batch.nodes)), batch.totals)
        expect(adds_up, "a column's histogram does not add up to the nodes' totals")
        return proposer(histogram, column_shapes[column])

    return threads.for_rows(learner.schema.rows).map(propose, range(len(column_shapes)))


def require_memory_to_grow(learner: BaseLearner, threads: int) -> None:
    """Refuse the job if an upper estimate of the memory for growing is more than there is.

    `threads` is the number of columns that are scored at once.
    """
    schema = learner.schema
    width = learner.objective.width
    widest = max((min(shape.bins, schema.rows) for shape in schema.columns), default=0)
    sums = max(widest * width, min(SUMS_AT_ONCE, schema.rows * width))
    branches = sum(min(shape.bins, learner.most_branches) for shape in schema.columns)
    needed = _BYTES_TO_SCORE * sums * threads + 8 * branches * width
    needed += _BYTES_TO_KEEP * _most_nodes(learner) * width
    require_memory(needed, "lower max_bins, max_depth or the number of classes")


def _most_nodes(learner: BaseLearner) -> int:
    settings = learner.settings
    branches = learner.most_branches
    leaves = learner.schema.rows // (settings.min_leaf if branches == 2 else 1)
    return int(2 * min(leaves, branches ** min(settings.max_depth or 64, 64)))


def _batches(level: Sequence[Node], learner: BaseLearner) -> Iterator[Batch]:
    """Divide a level into runs of nodes whose histograms hold at most `SUMS_AT_ONCE` numbers.

    A node that exceeds the limit by itself is a batch of one.
    """
    totals = sums_of(level)
    cells = np.zeros(len(level), np.int64)
    for shape in learner.schema.columns:
        cells += learner.cells(totals, shape)
    ends = np.cumsum(cells * learner.objective.width)
    start = 0
    while start < len(level):
        budget = (ends[start - 1] if start else 0) + SUMS_AT_ONCE
        stop = max(start + 1, int(np.searchsorted(ends, budget, side="right")))
        yield Batch(range(start, stop), np.ascontiguousarray(totals[:, start:stop]))
        start = stop

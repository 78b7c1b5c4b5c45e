"""Histograms of binned rows that are all at hand."""

from collections.abc import Callable, Sequence

import numpy as np

from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.histogram import Histogram, HistogramBuilder, Statistics
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.partition import Move, RowPartition
from vertree.core.tree.splitters import Batch, HistogramSource


class RowSource(HistogramSource):
    """One table's rows: the reference that every other source must equal."""

    def __init__(self, learner: BaseLearner, bins: Sequence[Ints], statistics: Statistics) -> None:
        """`bins` holds a (rows,) array for each column."""
        self._learner = learner
        self._bins = bins
        self._statistics = statistics
        self._partition = RowPartition(statistics.rows)

    def histograms(self, batch: Batch) -> Callable[[int], Histogram]:
        """Return a function that adds up a column's histogram for the batch when it is called."""
        column_shapes = self._learner.schema.columns
        builder = self._builder(batch)
        nodes = np.arange(len(batch.nodes))

        def histogram(column: int) -> Histogram:
            if (bins := column_shapes[column].bins) == 1:  # It may have been left out of this tree.
                return Histogram(nodes, np.zeros_like(nodes), batch.totals)
            return builder.histogram(self._bins[column], bins)

        return histogram

    def settled(self, batch: Batch) -> Flags:
        """Return (nodes,) flags for the nodes of the batch whose rows all have one target."""
        return self._builder(batch).has_one_mean()

    def _builder(self, batch: Batch) -> HistogramBuilder:
        return HistogramBuilder(self._partition.node, batch.nodes, self._statistics)

    def descend(self, moves: Sequence[Move]) -> None:
        """Every split's column is at hand, so the rows simply follow the routes."""
        self._partition.follow(moves, self._bins, self._learner.most_branches)

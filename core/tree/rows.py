"""Histograms of binned rows that are all at hand."""

from collections.abc import Callable, Sequence

from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.histogram import Histogram, HistogramBuilder, Statistics
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.partition import Move, RowPartition
from vertree.core.tree.splitters import Batch, HistogramSource


class RowSource(HistogramSource):
    """One table's rows: the reference that every other source must equal."""

    def __init__(self, learner: BaseLearner, bins: Sequence[Ints], statistics: Statistics) -> None:
        """`bins` holds a (rows,) array for each column."""
        self._learner, self._bins, self._statistics = learner, bins, statistics
        self._partition = RowPartition(statistics.rows)

    def histograms(self, batch: Batch) -> Callable[[int], Histogram]:
        """Each is added up when it is asked for."""
        shapes, builder = self._learner.schema.columns, self._builder(batch)
        return lambda column: builder.histogram(self._bins[column], shapes[column].bins)

    def settled(self, batch: Batch) -> Flags:
        """It has every row's target."""
        return self._builder(batch).has_one_mean()

    def _builder(self, batch: Batch) -> HistogramBuilder:
        return HistogramBuilder(self._partition.node, batch.nodes, self._statistics)

    def descend(self, moves: Sequence[Move]) -> None:
        """Every split's column is at hand, so the rows simply follow the routes."""
        self._partition.follow(moves, self._bins, self._learner.most_branches)

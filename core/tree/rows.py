"""Histograms of binned rows that are all at hand."""

from collections.abc import Callable, Sequence

from vertree.core.system.arrays import Ints
from vertree.core.tree.histogram import Histogram, HistogramBuilder
from vertree.core.tree.learners import Learner
from vertree.core.tree.partition import Move, RowPartition
from vertree.core.tree.splitters import Batch, HistogramSource


class RowSource(HistogramSource):
    """One table's rows: the reference that every other source must equal."""

    def __init__(self, learner: Learner, bins: Sequence[Ints], classes: Ints) -> None:
        """`bins` holds a (rows,) array for each column, and `classes` is (rows,) too."""
        self._learner, self._bins, self._classes = learner, bins, classes
        self._partition = RowPartition(len(classes))

    def histograms(self, batch: Batch) -> Callable[[int], Histogram]:
        """Each is counted when it is asked for."""
        shapes, width = self._learner.schema.columns, self._learner.objective.width
        builder = HistogramBuilder(self._partition.node, batch.nodes, self._classes, width)
        return lambda column: builder.histogram(self._bins[column], shapes[column].bins)

    def descend(self, moves: Sequence[Move]) -> None:
        """Every split's column is at hand, so the rows simply follow the routes."""
        self._partition.follow(moves, self._bins, self._learner.most_branches)

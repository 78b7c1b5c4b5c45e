"""MID3 and MCART: the one grower, with counts that come from un-realized sets.

A node is a box of values, and its count for a class is q·|box| − Du − Dp − dropped there. Dp and
the tally are stored as what they lack of whole universes, so the q·|box| terms cancel. What is
left is a signed sum over the stored tuples: plus for each that is lacking, minus for each in Du.
"""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from vertree.core.system.arrays import Ints
from vertree.core.tree.histogram import Histogram, HistogramBuilder, Statistics
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.partition import Move, RowPartition
from vertree.core.tree.splitters import Batch, HistogramSource
from vertree.core.unrealization.sets import Unrealized


class SignedTuples:
    """The stored tuples as binned rows, each of which counts as +1 or −1."""

    def __init__(self, sets: Unrealized) -> None:
        parts = (sets.dp.lacking, sets.dropped.lacking, sets.du)
        *self.bins, classes = sets.universe.values(chain(*(part.elements() for part in parts)))
        self.class_count = sets.universe.sizes[-1]
        # A tuple of Du is counted under a class of its own, to be subtracted afterwards.
        self.classes: Ints = classes.astype(np.int64)
        self.classes[len(classes) - sets.du.total() :] += self.class_count

    def signed(self, counts: Ints) -> Ints:
        """Turn the tuples' (2 × classes, …) counts into the real rows' (classes, …) counts."""
        return counts[: self.class_count] - counts[self.class_count :]

    def totals(self) -> Ints:
        """Return the number of real rows in each class, as a (classes,) array."""
        return self.signed(np.bincount(self.classes, minlength=2 * self.class_count))


class UnrealizedSource(HistogramSource):
    """Gives the real rows' histograms from the signed tuples alone."""

    def __init__(self, learner: BaseLearner, tuples: SignedTuples) -> None:
        self._learner = learner
        self._tuples = tuples
        self._partition = RowPartition(len(tuples.classes))

    def histograms(self, batch: Batch) -> Callable[[int], Histogram]:
        """Return a function from a column to its histogram, with the tuples of Du subtracted."""
        tuples = self._tuples
        column_shapes = self._learner.schema.columns
        node = self._partition.node
        width = 2 * tuples.class_count
        builder = HistogramBuilder(node, batch.nodes, Statistics.of_classes(tuples.classes, width))

        def histogram(column: int) -> Histogram:
            both = builder.histogram(tuples.bins[column], column_shapes[column].bins)
            signed = Histogram(both.node, both.bin, tuples.signed(both.sums))
            return signed.where(np.asarray(signed.sums.any(axis=0)))

        return histogram

    def descend(self, moves: Sequence[Move]) -> None:
        """Move the tuples to the next level along the routes, as if they were rows."""
        self._partition.follow(moves, self._tuples.bins, self._learner.most_branches)

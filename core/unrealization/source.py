"""MID3 and MCART: the one grower, with counts that come from un-realized sets.

A node is a box of values, and its count for a class is q·|box| − Du − Dp − dropped there. Dp and
the tally are stored as what they lack of whole universes, so the q·|box| terms cancel. What is
left is a signed sum over the stored tuples: plus for each that is lacking, minus for each in Du.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from vertree.core.system.arrays import Ints
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.grower import Batch
from vertree.core.tree.histogram import ColumnShape, Histogram, HistogramBuilder
from vertree.core.tree.learners import Learner
from vertree.core.tree.partition import Move, RowPartition
from vertree.core.unrealization.sets import Unrealized


class SignedTuples:
    def __init__(self, sets: Unrealized) -> None:
        parts = (sets.dp.lacking, sets.dropped.lacking, sets.du)
        *self.bins, classes = sets.universe.values(chain(*(part.elements() for part in parts)))
        self.class_count = sets.universe.sizes[-1]
        # A tuple of Du is counted under a class of its own, to be subtracted afterwards.
        self.classes: Ints = classes.astype(np.int64)
        self.classes[len(classes) - sets.du.total() :] += self.class_count

    def signed(self, counts: Ints) -> Ints:
        return counts[: self.class_count] - counts[self.class_count :]

    def totals(self) -> Ints:
        return self.signed(np.bincount(self.classes, minlength=2 * self.class_count))


class UnrealizedSource:
    def __init__(self, learner: Learner, tuples: SignedTuples) -> None:
        self._learner, self._tuples = learner, tuples
        self._positions = RowPartition(len(tuples.classes))

    def candidates(self, batch: Batch) -> list[Candidates]:
        learner, tuples = self._learner, self._tuples
        counter = HistogramBuilder(
            self._positions.node, batch.nodes, tuples.classes, 2 * tuples.class_count
        )
        search = learner.search(batch.totals)

        def propose(bins: Ints, shape: ColumnShape) -> Candidates:
            both = counter.table(bins, shape.bins)
            table = Histogram(both.node, both.bin, tuples.signed(both.counts))
            return learner.propose(search, table.where(np.asarray(table.counts.any(axis=0))), shape)

        return list(map(propose, tuples.bins, learner.schema.columns))

    def descend(self, moves: Sequence[Move]) -> None:
        self._positions.follow(moves, self._tuples.bins, self._learner.most_branches)

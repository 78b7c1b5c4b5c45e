"""The source of counts for binned rows that are all at hand."""

from collections.abc import Sequence

from vertree.core.system.arrays import Ints
from vertree.core.system.threads import ALL_THREADS, Threads
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.grower import Batch
from vertree.core.tree.histogram import HistogramBuilder
from vertree.core.tree.learners import Learner
from vertree.core.tree.partition import Move, RowPartition


class RowSource:
    def __init__(self, learner: Learner, bins: Sequence[Ints], classes: Ints) -> None:
        self._learner, self._bins, self._classes = learner, bins, classes
        self._positions = RowPartition(len(classes))

    def candidates(self, batch: Batch) -> list[Candidates]:
        classes = self._learner.schema.target.classes
        counter = HistogramBuilder(self._positions.node, batch.nodes, self._classes, classes)
        return propose_all(self._learner, batch, counter, self._bins, ALL_THREADS)

    def descend(self, moves: Sequence[Move]) -> None:
        self._positions.follow(moves, self._bins, self._learner.most_branches)


def propose_all(
    learner: Learner,
    batch: Batch,
    counter: HistogramBuilder,
    bins: Sequence[Ints],
    threads: Threads,
) -> list[Candidates]:
    search = learner.search(batch.totals)

    def propose(column: int) -> Candidates:
        shape = learner.schema.columns[column]
        return learner.propose(search, counter.table(bins[column], shape.bins), shape)

    return threads.for_rows(learner.schema.rows).map(propose, range(len(bins)))

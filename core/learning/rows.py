"""The source of counts for binned rows that are all at hand."""

from collections.abc import Sequence

from vertree.core.arrays import Ints
from vertree.core.cores import ALL_CORES, Cores
from vertree.core.learning.candidates import Candidates
from vertree.core.learning.counts import Counter
from vertree.core.learning.grower import Batch
from vertree.core.learning.learners import Learner
from vertree.core.learning.moves import Move, Positions


class RowSource:
    def __init__(self, learner: Learner, bins: Sequence[Ints], classes: Ints) -> None:
        self._learner, self._bins, self._classes = learner, bins, classes
        self._positions = Positions(len(classes))

    def candidates(self, batch: Batch) -> list[Candidates]:
        classes = self._learner.schema.target.classes
        counter = Counter(self._positions.node, batch.nodes, self._classes, classes)
        return propose_all(self._learner, batch, counter, self._bins, ALL_CORES)

    def descend(self, moves: Sequence[Move]) -> None:
        self._positions.follow(moves, self._bins, self._learner.most_branches)


def propose_all(
    learner: Learner, batch: Batch, counter: Counter, bins: Sequence[Ints], cores: Cores
) -> list[Candidates]:
    search = learner.search(batch.totals)

    def propose(column: int) -> Candidates:
        shape = learner.schema.columns[column]
        return learner.propose(search, counter.table(bins[column], shape.bins), shape)

    return cores.for_rows(learner.schema.rows).map(propose, range(len(bins)))

"""The one grower. Whether the data is pooled, un-realized or spread over owners is the source's
business."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vertree.core.system.arrays import Ints
from vertree.core.system.memory import require_memory
from vertree.core.system.threads import ALL_THREADS
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.histogram import Histogram
from vertree.core.tree.learners import NO_COLUMN, Learner
from vertree.core.tree.partition import Move, plan_moves
from vertree.core.tree.tree import Node, Schema

COUNTS_AT_ONCE = 2**23
"""A level whose tables hold more numbers than this is counted in batches."""

# For each count: while its column is scored, and in a node that is stored and reported.
_BYTES_TO_SCORE, _BYTES_TO_KEEP = 80, 200


@dataclass(frozen=True)
class Batch:
    nodes: range
    """Places in the level."""
    totals: Ints
    """(classes, nodes)"""

    def matches(self, table: Histogram) -> bool:
        return np.array_equal(table.totals(len(self.nodes)), self.totals)


class Source(Protocol):
    """The training rows, each of which is in one node of the current level or is closed."""

    def candidates(self, batch: Batch) -> Sequence[Candidates]:
        """Every column's best split of each node of the batch."""

    def descend(self, moves: Sequence[Move]) -> None:
        """Go on to the next level. There is a move for each node of this one."""


def grow(learner: Learner, open_source: Callable[[], Source]) -> Node:
    root = Node(np.array(learner.schema.totals))
    if not learner.is_open(root):
        return root
    threads = ALL_THREADS.for_rows(learner.schema.rows).count
    require_memory_to_grow(learner, min(threads, len(learner.schema.columns)))
    source = open_source()
    queue = deque([root])
    while queue:
        level = [queue.popleft() for _ in range(len(queue))]
        for batch in _batches(level, learner.schema):
            columns = source.candidates(batch)
            for index, winner in enumerate(learner.choose(columns).tolist()):
                if winner != NO_COLUMN:
                    node, shape = level[batch.nodes[index]], learner.schema.columns[winner]
                    node.split, branches = columns[winner].split(index, winner, shape)
                    node.children = [Node(counts, node.depth + 1) for counts in branches]
        queue.extend(child for node in level for child in node.children if learner.is_open(child))
        if queue:
            source.descend(plan_moves(level, learner.is_open))
    return learner.tidy(root)


def require_memory_to_grow(learner: Learner, scorers: int) -> None:
    """By an upper estimate, whatever the source. `scorers` columns may be scored at once."""
    schema, classes = learner.schema, learner.schema.target.classes
    widest = max((min(shape.bins, schema.rows) for shape in schema.columns), default=0)
    counts = max(widest * classes, min(COUNTS_AT_ONCE, schema.rows * classes))
    branches = sum(min(shape.bins, learner.most_branches) for shape in schema.columns)
    needed = _BYTES_TO_SCORE * counts * scorers + 8 * branches * classes
    needed += _BYTES_TO_KEEP * _most_nodes(learner) * classes
    require_memory(needed, "lower max_bins, max_depth or the number of classes")


def _most_nodes(learner: Learner) -> int:
    settings, branches = learner.settings, learner.most_branches
    leaves = learner.schema.rows // (settings.min_leaf if branches == 2 else 1)
    return int(2 * min(leaves, branches ** min(settings.max_depth or 64, 64)))


def _batches(level: Sequence[Node], schema: Schema) -> Iterator[Batch]:
    totals = np.stack([node.counts for node in level], axis=1)
    rows = totals.sum(axis=0)
    cells = sum((np.minimum(rows, shape.bins) for shape in schema.columns), np.zeros_like(rows))
    ends = np.cumsum(cells * schema.target.classes)
    start = 0
    while start < len(level):
        budget = (ends[start - 1] if start else 0) + COUNTS_AT_ONCE
        stop = max(start + 1, int(np.searchsorted(ends, budget, side="right")))
        yield Batch(range(start, stop), np.ascontiguousarray(totals[:, start:stop]))
        start = stop

"""One column's best split for each node of a batch."""

from dataclasses import dataclass

import numpy as np

from vertree.core.system.arrays import Floats, Ints, run_starts
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.objectives import Impurity
from vertree.core.tree.tree import Route, Split


@dataclass(frozen=True)
class Decision:
    """How a node splits: all that the grower needs to know of the data."""

    split: Split
    sums: Ints
    """(branches, statistics), int64"""


@dataclass(frozen=True)
class Candidates:
    """One column's best split of each node."""

    gain: Floats
    """(nodes,), and minus infinity where the column offers no split."""
    cut: Ints
    """(nodes,). In an ordered column, the last bin of the first branch."""
    placed: Ints
    """(3, cells): node, bin and branch of each category or missing bin that holds rows."""
    branches: Histogram
    """The sums of each branch, with the branch in the place of the bin."""

    def decision(self, node: int, column: int, shape: ColumnShape, objective: Impurity) -> Decision:
        """The split of one node."""
        sums = self.branches.sums[:, self.branches.cells_of(node)]
        first, stop = self.placed[0].searchsorted((node, node + 1))
        _, seen, taken = self.placed[:, first:stop]
        return decision_of(column, shape, objective, sums, int(self.cut[node]), seen, taken)


def decision_of(
    column: int,
    shape: ColumnShape,
    objective: Impurity,
    sums: Ints,
    cut: int,
    seen: Ints,
    taken: Ints,
) -> Decision:
    """From the (statistics, branches) `sums`, an ordered column's `cut`, and the branch `taken` by
    each category or missing bin that is `seen` in the node. The others take the largest branch."""
    largest = int(objective.instances(sums).argmax())
    if shape.ordered:
        missing = int(taken[0]) if len(taken) else largest
        route = Route(column, (0, cut + 1, shape.missing), (0, 1, missing))
    else:
        every = np.full(shape.bins + 1, largest)
        every[seen] = taken
        starts = run_starts(every)
        route = Route(column, tuple(starts.tolist()), tuple(every[starts].tolist()))
    return Decision(Split(route, tuple(seen.tolist())), sums.T.copy())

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
        """Return the best split of `node`, given this column's number and `ColumnShape`."""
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
    """Build a node's decision from the (statistics, branches) `sums` of its split.

    `cut` is the last bin of an ordered column's first branch. `seen` lists the category bins, or
    the missing bin, that hold rows of the node, and `taken` lists the branch of each. A category or
    missing value that the node did not see takes the largest branch.
    """
    largest = int(objective.instances(sums).argmax())
    if shape.ordered:
        missing = int(taken[0]) if len(taken) else largest
        route = Route(column, (0, cut + 1, shape.missing), (0, 1, missing))
    else:
        branch_of_bin = np.full(shape.bins + 1, largest)
        branch_of_bin[seen] = taken
        starts = run_starts(branch_of_bin)
        route = Route(column, tuple(starts.tolist()), tuple(branch_of_bin[starts].tolist()))
    return Decision(Split(route, tuple(seen.tolist())), sums.T.copy())

"""One column's best split for each node of a batch."""

from dataclasses import dataclass

import numpy as np

from vertree.core.system.arrays import Floats, Ints, run_starts
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.tree import Route, Split


@dataclass(frozen=True)
class Candidates:
    gain: Floats
    """(nodes,), and minus infinity where the column offers no split."""
    cut: Ints
    """(nodes,). In an ordered column, the last bin of the first branch."""
    placed: Ints
    """(3, cells): node, bin and branch of each category or missing bin that holds rows."""
    branches: Histogram
    """The class counts of each branch, with the branch in the place of the bin."""

    def split(self, node: int, column: int, shape: ColumnShape) -> tuple[Split, Ints]:
        """A node's split, and its (branches, classes) counts."""
        counts = self.branches.counts[:, self.branches.cells_of(node)].T.copy()
        _, seen, taken = self.placed[:, slice(*self.placed[0].searchsorted((node, node + 1)))]
        largest = int(counts.sum(axis=1).argmax())
        if shape.ordered:
            missing = int(taken[0]) if len(taken) else largest
            route = Route(column, (0, int(self.cut[node]) + 1, shape.missing), (0, 1, missing))
        else:
            every = np.full(shape.bins + 1, largest)
            every[seen] = taken
            starts = run_starts(every)
            route = Route(column, tuple(starts.tolist()), tuple(every[starts].tolist()))
        return Split(route, tuple(seen.tolist())), counts

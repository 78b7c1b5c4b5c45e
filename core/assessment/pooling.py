"""Pooling small groups of rows, so that the coordinator gets no sum over fewer than five.

A sum of one row's target is that target. Groups that lie side by side are therefore joined into
*runs*. The counts decide where the runs end, and only each run's sums are shown.
"""

from functools import reduce

import numpy as np

from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.tree import Shape, children_in

FEWEST_ROWS = 5


def run_ends(counts: Ints) -> Flags:
    """Mark where the runs end, among groups with these (groups,) numbers of rows."""
    ends = []
    rows = 0
    for group, count in enumerate(counts.tolist()):
        rows += count
        if rows >= FEWEST_ROWS:
            ends.append(group)
            rows = 0
    if rows:  # Too few are left over, so they join the last run.
        ends[-1:] = [np.flatnonzero(counts)[-1]]
    return np.isin(np.arange(len(counts)), ends)


def runs_of(groups: Ints, count: int) -> Ints:
    """Move each row from its group, out of `count`, to the last group of that group's run."""
    ends = np.flatnonzero(run_ends(np.bincount(groups, minlength=count)))
    return np.asarray(ends[np.searchsorted(ends, groups)])


def left_to_right(shape: Shape) -> Ints:
    """List a tree's leaves, by their numbers among the leaves, as a drawing of it shows them."""
    children = children_in(shape)
    leaves = []
    waiting = [0]
    while waiting:
        node = waiting.pop()
        waiting += reversed(children[node])
        if not children[node]:
            leaves.append(node)
    return np.asarray((np.cumsum(np.array(shape) == 0) - 1)[leaves])


def leaf_run_ends(shape: Shape, counts: Ints) -> Flags:
    """Mark the (leaves,) where runs end from left to right, given each leaf's number of rows.

    A subtree with too few rows joins its sibling's nearest run, so no run crosses a high split
    needlessly.
    """
    leaf_number = np.cumsum(np.array(shape) == 0) - 1
    runs: dict[int, list[tuple[int, int]]] = {}  # By subtree: each run's rows and last leaf.
    for node, children in reversed(list(enumerate(children_in(shape)))):
        if children:
            runs[node] = reduce(_side_by_side, map(runs.pop, children))
        else:
            runs[node] = [(int(counts[leaf_number[node]]), int(leaf_number[node]))]
    return np.isin(np.arange(len(counts)), [last for _, last in runs[0]])


def evened_out(shape: Shape, leaf_sums: Ints) -> Ints:
    """Spread each run's sums evenly over its rows, in (statistics, leaves) sums ending in a count.

    The result is the same wherever in a run the sums lay. So whoever has every leaf's exact sums
    reaches just what the coordinator of `mpc` does.
    """
    order = left_to_right(shape)
    is_end = leaf_run_ends(shape, leaf_sums[-1])[order]
    run: Ints = np.cumsum(is_end) - is_end
    in_order = leaf_sums[:, order].astype(object)
    totals = np.add.reduceat(in_order, np.searchsorted(run, np.unique(run)), axis=1)[:, run]
    evened = np.empty_like(leaf_sums)
    evened[:, order] = totals * in_order[-1] // np.maximum(totals[-1], 1)
    return evened


def _side_by_side(
    left: list[tuple[int, int]], right: list[tuple[int, int]]
) -> list[tuple[int, int]]:
    (left_rows, _), (right_rows, last_leaf) = left[-1], right[0]
    if min(left_rows, right_rows) >= FEWEST_ROWS:
        return left + right
    return [*left[:-1], (left_rows + right_rows, last_leaf), *right[1:]]

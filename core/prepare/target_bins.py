"""Grouping a numeric label's values into a few target bins, by k-means.

The manual calls these bins the target's levels.
"""

import numpy as np

from vertree.core.prepare.binning import quantile_starts
from vertree.core.system.arrays import Floats, Ints

_ATOMS = 400


def k_means(distinct: Floats, repeats: Ints, groups: int) -> Ints:
    """Divide sorted values into at most `groups` runs with the least squared error.

    `distinct` holds the values and `repeats` how often each occurs. Return where each run starts.

    Values are first gathered into a few hundred atoms, by rank and by distance so that both a dense
    middle and a long tail are resolved. Dynamic programming then groups the atoms exactly.
    """
    starts: Ints = np.arange(len(distinct))
    if len(distinct) <= groups:
        return starts
    atoms = max(_ATOMS, groups)
    if len(distinct) > atoms:
        after_gaps = np.argsort(-np.diff(distinct), kind="stable")[: atoms // 2] + 1
        by_distance = np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], atoms // 2))
        starts = np.unique(
            np.concatenate([quantile_starts(repeats, atoms), after_gaps, by_distance])
        )
    sizes = np.add.reduceat(repeats, starts)
    sums = np.add.reduceat(distinct * repeats, starts)
    # cost[i, j] is the error of atoms i to j as one group, measured from atom i for precision.
    mass = np.triu(np.broadcast_to(sizes, (len(sizes), len(sizes))))
    offsets = sums / sizes - (sums / sizes)[:, None]
    drift = np.cumsum(mass * offsets, axis=1) ** 2 / np.maximum(np.cumsum(mass, axis=1), 1)
    cost = np.where(mass > 0, np.cumsum(mass * offsets**2, axis=1) - drift, np.inf)
    best = cost[0]
    choices = []
    for _ in range(groups - 1):
        totals = best[:-1, None] + cost[1:]
        choices.append(totals.argmin(axis=0) + 1)
        best = totals.min(axis=0)
    firsts = [len(sizes)]
    for choice in reversed(choices):
        firsts.append(int(choice[firsts[-1] - 1]))
    return starts[[0, *reversed(firsts[1:])]]


def without_rare(starts: Ints, values: Ints, repeats: Ints, fewest: int) -> Ints:
    """Merge each group of fewer than `fewest` rows with the neighbour across its narrower gap.

    The groups are runs of the sorted `values`, which occur `repeats` times. Return the new
    `starts`.
    """
    while len(starts) > 1 and (sizes := np.add.reduceat(repeats, starts)).min() < fewest:
        rarest = int(sizes.argmin())
        borders = [border for border in (rarest, rarest + 1) if 0 < border < len(starts)]
        gaps = values[starts[borders]] - values[starts[borders] - 1]
        starts = np.delete(starts, borders[gaps.argmin()])
    return starts

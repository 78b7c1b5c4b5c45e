"""Rounding a numeric label to a few levels, by k-means."""

import numpy as np

from vertree.core.prepare.binning import quantile_starts
from vertree.core.system.arrays import Floats, Ints

_ATOMS = 400


def k_means(distinct: Floats, repeats: Ints, levels: int) -> Ints:
    """Where each of at most `levels` groups with the least squared error starts in `distinct`.

    Values are first gathered into a few hundred atoms, by rank and by distance so that both a
    dense middle and a long tail are resolved. Dynamic programming then groups the atoms exactly.
    """
    starts: Ints = np.arange(len(distinct))
    if len(distinct) <= levels:
        return starts
    atoms = max(_ATOMS, levels)
    if len(distinct) > atoms:
        after_gaps = np.argsort(-np.diff(distinct), kind="stable")[: atoms // 2] + 1
        by_distance = np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], atoms // 2))
        starts = np.unique(
            np.concatenate([quantile_starts(repeats, atoms), after_gaps, by_distance])
        )
    sizes, sums = np.add.reduceat(repeats, starts), np.add.reduceat(distinct * repeats, starts)
    # cost[i, j] is the error of atoms i to j as one group, measured from atom i for precision.
    mass = np.triu(np.broadcast_to(sizes, (len(sizes), len(sizes))))
    offsets = sums / sizes - (sums / sizes)[:, None]
    drift = np.cumsum(mass * offsets, axis=1) ** 2 / np.maximum(np.cumsum(mass, axis=1), 1)
    cost = np.where(mass > 0, np.cumsum(mass * offsets**2, axis=1) - drift, np.inf)
    best, choices = cost[0], []
    for _ in range(levels - 1):
        totals = best[:-1, None] + cost[1:]
        choices.append(totals.argmin(axis=0) + 1)
        best = totals.min(axis=0)
    firsts = [len(sizes)]
    for choice in reversed(choices):
        firsts.append(int(choice[firsts[-1] - 1]))
    return starts[[0, *reversed(firsts[1:])]]


def without_rare(starts: Ints, values: Ints, repeats: Ints, fewest: int) -> Ints:
    """The `starts` of groups of sorted values, once each group of fewer than `fewest` rows has
    joined the neighbour across its narrower gap."""
    while len(starts) > 1 and (sizes := np.add.reduceat(repeats, starts)).min() < fewest:
        rarest = int(sizes.argmin())
        borders = [at for at in (rarest, rarest + 1) if 0 < at < len(starts)]
        gaps = values[starts[borders]] - values[starts[borders] - 1]
        starts = np.delete(starts, borders[gaps.argmin()])
    return starts

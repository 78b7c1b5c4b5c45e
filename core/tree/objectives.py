"""Split criteria, as arithmetic on counts.

Each gives a group of rows a *merit*, such that a split's gain is the sum of its branches' merits
less the merit of the whole node.
"""

from collections.abc import Callable

import numpy as np

from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.tree import Target

Merit = Callable[[Ints, Ints], Floats]
"""From (classes, groups) counts and the node of each group, to each group's merit."""

Criterion = Callable[[Target, Ints], Merit]
"""From the target and the (classes, nodes) counts of whole nodes, to their `Merit`."""

_TINY = np.finfo(float).tiny


def x_log_x(values: Floats) -> Floats:
    return np.asarray(values * np.log2(np.maximum(values, _TINY)))


def gini(target: Target, totals: Ints) -> Merit:
    weights = np.array(target.weights)[:, None]
    whole = (totals * weights).sum(axis=0)

    def merit(counts: Ints, node: Ints) -> Floats:
        mass = counts * weights
        squares = (mass * mass).sum(axis=0)
        return np.asarray(squares / np.maximum(mass.sum(axis=0), _TINY) / whole[node])

    return merit


def entropy(target: Target, totals: Ints) -> Merit:
    weights = np.array(target.weights)[:, None]
    whole = (totals * weights).sum(axis=0)

    def merit(counts: Ints, node: Ints) -> Floats:
        mass = counts * weights / whole[node]
        return np.asarray(x_log_x(mass).sum(axis=0) - x_log_x(mass.sum(axis=0)))

    return merit


def squared_error(target: Target, totals: Ints) -> Merit:
    """Gains are shares of the node's own variance, so ties mean the same at every scale."""
    rows = totals.sum(axis=0)
    levels = np.array(target.levels)[:, None]
    offsets = levels - (totals * levels).sum(axis=0) / rows
    spread = np.maximum((totals * offsets**2).sum(axis=0), _TINY)

    def merit(counts: Ints, node: Ints) -> Floats:
        drift = (counts * offsets[:, node]).sum(axis=0)
        return np.asarray(drift**2 / np.maximum(counts.sum(axis=0), 1) / spread[node])

    return merit


def loss(target: Target, criterion: str, counts: Ints) -> Floats:
    """From (nodes, classes) counts, each node's impurity times its weight."""
    mass = counts * np.array(target.weights)
    whole = mass.sum(axis=1)
    if target.levels is not None:
        return np.asarray((mass * (target.levels - target.outcomes(counts)) ** 2).sum(axis=1))
    if criterion == "gini":
        return np.asarray(whole - (mass**2).sum(axis=1) / whole)
    return np.asarray(x_log_x(whole) - x_log_x(mass).sum(axis=1))

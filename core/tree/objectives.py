"""Objectives: what a group of rows is worth and what it predicts, from its sums of statistics.

A group has a *merit*, such that a split's gain is the sum of its branches' merits less the merit of
the whole node. Sums are int64, with statistics along the first axis and groups along the second.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.system.arrays import Flags, Floats, Ints

TIE = 1e-12
"""Gains this close are equal. Rounding moves a gain by about 1e-15, so it never breaks a tie."""

Merit = Callable[[Ints, Ints], Floats]
"""From (statistics, groups) sums and the (groups,) node of each, to each group's merit."""

_TINY = np.finfo(float).tiny


def x_log_x(values: Floats) -> Floats:
    """x·log₂(x), and 0 at 0."""
    return np.asarray(values * np.log2(np.maximum(values, _TINY)))


class Objective(ABC):
    """The meaning of the statistics. Whatever differs between tasks while growing is here."""

    width: int
    """The number of statistics."""

    def rows(self, sums: Ints) -> Ints:
        """(groups,): the number of rows."""
        return np.asarray(sums.sum(axis=0))

    def is_pure(self, sums: Ints) -> bool:
        """Whether no split could improve a node with these (statistics,) sums."""
        return int(np.count_nonzero(sums)) <= 1

    def predicts_alike(self, one: Ints, other: Ints) -> bool:
        """Whether a split between groups with these (statistics,) sums would gain nothing."""
        return np.array_equal(one * self.rows(other), other * self.rows(one))

    @abstractmethod
    def weight(self, sums: Ints) -> Floats:
        """(groups,): the rows' total weight."""

    @abstractmethod
    def merit(self, totals: Ints) -> Merit:
        """For groups within nodes that have these (statistics, nodes) sums."""

    @abstractmethod
    def loss(self, sums: Ints) -> Floats:
        """(groups,): impurity times weight, for pruning and importance."""

    @abstractmethod
    def values(self, sums: Ints) -> Floats:
        """(groups, outputs): what a leaf of each group predicts."""

    @abstractmethod
    def errors(self, values: Floats, sums: Floats) -> Floats:
        """(groups,): the weighted squared error of predicting `values` for rows with `sums`."""

    @abstractmethod
    def orderings(self, sums: Ints, totals: Ints) -> Iterator[tuple[Floats, Flags]]:
        """Ways to sort categories so that a prefix makes a good branch.

        Each is a (groups,) key, and (nodes,) flags on the nodes of `totals` that it applies to.
        """


class Classes(Objective):
    """A row has a 1 in its class's place, and a leaf predicts each class's weighted share."""

    def __init__(self, weights: Sequence[float]) -> None:
        """`weights` has one for each class."""
        self.width, self._weights = len(weights), np.array(weights)[:, None]

    def mass(self, sums: Ints | Floats) -> Floats:
        """(classes, groups): each class's weight."""
        return np.asarray(sums * self._weights)

    def weight(self, sums: Ints) -> Floats:
        """With the class weights."""
        return np.asarray(self.mass(sums).sum(axis=0))

    def values(self, sums: Ints) -> Floats:
        """Class probabilities."""
        mass = np.ascontiguousarray(self.mass(sums).T)
        return np.asarray(mass / mass.sum(axis=1, keepdims=True))

    def errors(self, values: Floats, sums: Floats) -> Floats:
        """The Brier score."""
        return np.asarray((self.mass(sums).T * brier_errors(values)).sum(axis=1))

    def orderings(self, sums: Ints, totals: Ints) -> Iterator[tuple[Floats, Flags]]:
        """By the share of each class that a node has."""
        return zip(sums / sums.sum(axis=0), totals > 0, strict=True)


class Gini(Classes):
    """Breiman's criterion."""

    def merit(self, totals: Ints) -> Merit:
        """Σsₖ² / Σsₖ, for each unit of the node's weight."""
        whole = self.weight(totals)

        def merit(sums: Ints, node: Ints) -> Floats:
            mass = self.mass(sums)
            squares = (mass * mass).sum(axis=0)
            return np.asarray(squares / np.maximum(mass.sum(axis=0), _TINY) / whole[node])

        return merit

    def loss(self, sums: Ints) -> Floats:
        """Gini impurity."""
        whole = self.weight(sums)
        return np.asarray(whole - (self.mass(sums) ** 2).sum(axis=0) / whole)


class Entropy(Classes):
    """Quinlan's criterion: gains are in bits."""

    def merit(self, totals: Ints) -> Merit:
        """Minus the group's entropy, times its share of the node's weight."""
        whole = self.weight(totals)

        def merit(sums: Ints, node: Ints) -> Floats:
            mass = self.mass(sums) / whole[node]
            return np.asarray(x_log_x(mass).sum(axis=0) - x_log_x(mass.sum(axis=0)))

        return merit

    def loss(self, sums: Ints) -> Floats:
        """Entropy."""
        return np.asarray(x_log_x(self.weight(sums)) - x_log_x(self.mass(sums)).sum(axis=0))


class SquaredError(Objective):
    """A row has a 1 in the place of its target's level, and a leaf predicts the mean."""

    def __init__(self, levels: Sequence[float]) -> None:
        """`levels` holds each level's value."""
        self.width, self._levels = len(levels), np.array(levels)[:, None]

    def weight(self, sums: Ints) -> Floats:
        """Each row weighs 1."""
        return self.rows(sums).astype(float)

    def merit(self, totals: Ints) -> Merit:
        """Gains are shares of the node's own variance, so ties mean the same at every scale."""
        offsets = self._levels - (totals * self._levels).sum(axis=0) / self.rows(totals)
        spread = np.maximum((totals * offsets**2).sum(axis=0), _TINY)

        def merit(sums: Ints, node: Ints) -> Floats:
            drift = (sums * offsets[:, node]).sum(axis=0)
            return np.asarray(drift**2 / np.maximum(self.rows(sums), 1) / spread[node])

        return merit

    def loss(self, sums: Ints) -> Floats:
        """Variance."""
        return self.errors(self.values(sums), sums.astype(float))

    def values(self, sums: Ints) -> Floats:
        """The mean."""
        shares = np.ascontiguousarray((sums / self.rows(sums)).T)
        return np.asarray((shares * self._levels.T).sum(axis=1, keepdims=True))

    def errors(self, values: Floats, sums: Floats) -> Floats:
        """From the levels, without the rows' distances from them."""
        return np.asarray((sums.T * (self._levels.T - values) ** 2).sum(axis=1))

    def orderings(self, sums: Ints, totals: Ints) -> Iterator[tuple[Floats, Flags]]:
        """By the mean."""
        # A running sum adds in one order for any number of groups, which `sum` does not.
        means = (sums / self.rows(sums) * self._levels).cumsum(axis=0)[-1]
        yield means, np.ones(totals.shape[1], bool)


@dataclass(frozen=True)
class Target:
    """What is predicted, as it is sent and stored: classes with weights, or a number's levels."""

    weights: tuple[float, ...]
    levels: tuple[float, ...] | None = None
    """Regression: the mean of each level, rescaled to [0, 1]."""

    @property
    def classes(self) -> int:
        """The number of classes or levels."""
        return len(self.weights)

    def objective(self, criterion: str = "gini") -> Objective:
        """Gini or entropy for classes. A number has squared error, whatever the `criterion`."""
        if self.levels is not None:
            return SquaredError(self.levels)
        return Gini(self.weights) if criterion == "gini" else Entropy(self.weights)


def brier_errors(probabilities: Floats) -> Floats:
    """(groups, classes): the squared error of a group's probabilities for a row of each class."""
    return np.asarray(1 - 2 * probabilities + (probabilities**2).sum(axis=1, keepdims=True))


def likeliest(probabilities: Floats) -> Ints:
    """The most probable class in each row of (groups, classes), and the earlier one on a tie."""
    best = probabilities.max(axis=1, keepdims=True)
    return np.asarray(np.argmax(probabilities >= best - TIE, axis=1))

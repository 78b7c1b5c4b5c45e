"""Objectives: what a group of rows is worth and what it predicts, from its sums of statistics.

A group has a *merit*, such that a split's gain is the sum of its branches' merits less the merit of
the whole node. All merits but entropy are fractions of integers, so that floats only shortlist the
best splits, and integers decide. Sums are int64, with the statistics along the first axis.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertree.core.system.arrays import Floats, Ints

TIE = 1e-12
"""Rounding moves a gain by about 1e-15, so gains that are this close may be equal."""

TARGET_TOP = 2**30
"""A number's target is an integer from 0 up to this."""

Merit = Callable[[Ints, Ints], Floats]
"""From (statistics, groups) sums and the (groups,) node of each, to each group's merit."""

BigInts = NDArray[np.object_]
"""Python's integers, which never overflow."""

_TINY = np.finfo(float).tiny


def x_log_x(values: Floats) -> Floats:
    """x·log₂(x), and 0 at 0."""
    return np.asarray(values * np.log2(np.maximum(values, _TINY)))


class Objective(ABC):
    """The meaning of the statistics. Whatever differs between tasks while growing is here."""

    width: int
    """The number of statistics."""

    @abstractmethod
    def rows(self, sums: Ints) -> Ints:
        """(groups,): the number of rows."""

    @abstractmethod
    def merit(self, totals: Ints) -> Merit:
        """For groups within nodes with these (statistics, nodes) sums, on a scale of about 1."""

    def fractions(self, sums: Ints) -> tuple[BigInts, BigInts] | None:
        """The (groups,) numerators and denominators of the exact merits, if they are fractions."""
        return None


class Impurity(Objective):
    """The objective of a single tree, whose leaves predict the target and which may be pruned."""

    def __init__(self, row_weight: float | None) -> None:
        """`row_weight` is what a 1 in the statistics stands for, if rows have weights."""
        self.is_weighted, self._row_weight = row_weight is not None, row_weight or 1.0

    def instances(self, sums: Ints) -> Floats:
        """(groups,): the number of rows, if a row of weight 2 counts twice."""
        return np.asarray(self._row_weights(sums) * self._row_weight)

    @abstractmethod
    def weight(self, sums: Ints) -> Floats:
        """(groups,): the rows' total weight, with any class weights, on no particular scale."""

    @abstractmethod
    def is_pure(self, sums: Ints) -> bool:
        """Whether these (statistics,) sums show that no split could improve their node."""

    @abstractmethod
    def predicts_alike(self, one: Ints, other: Ints) -> bool:
        """Whether a split between groups with these (statistics,) sums would gain nothing."""

    @abstractmethod
    def loss(self, sums: Ints, whole: Ints) -> Floats:
        """(groups,): impurity times weight, up to a term that adds up over the rows.

        `whole` holds the (statistics,) sums of the tree's root.
        """

    @abstractmethod
    def values(self, sums: Ints) -> Floats:
        """(groups, outputs): what a leaf of each group predicts."""

    @abstractmethod
    def errors(self, values: Floats, sums: Floats) -> Floats:
        """(groups,): the weighted squared error of predicting `values` for rows with `sums`, up to
        a term that adds up over the rows. The first group is the root."""

    @abstractmethod
    def orderings(self, sums: Ints) -> tuple[Ints, Ints]:
        """Keys that sort categories so that a prefix makes a good branch.

        They are fractions: (orderings, groups) numerators, and (groups,) denominators.
        """

    @abstractmethod
    def _row_weights(self, sums: Ints) -> Ints: ...


class Classes(Impurity):
    """A row has its weight in its class's place. If that is not always 1, a count follows."""

    def __init__(self, weights: Sequence[float], row_weight: float | None = None) -> None:
        """`weights` has one for each class. A tree is grown with whole ones."""
        super().__init__(row_weight)
        self.classes, self.width = len(weights), len(weights) + self.is_weighted
        self._weights = np.array(weights, float)[:, None]
        self._are_even = bool((self._weights == 1).all())

    def rows(self, sums: Ints) -> Ints:
        """The count, or else the sum over the classes."""
        return np.asarray(sums[-1] if self.is_weighted else sums.sum(axis=0))

    def mass(self, sums: Ints | Floats) -> Floats:
        """(classes, groups): each class's weight."""
        return np.asarray(sums[: self.classes] * self._weights)

    def weight(self, sums: Ints) -> Floats:
        """With the class weights."""
        return np.asarray(self.mass(sums).sum(axis=0))

    def is_pure(self, sums: Ints) -> bool:
        """If there is one class."""
        return int(np.count_nonzero(sums[: self.classes])) <= 1

    def predicts_alike(self, one: Ints, other: Ints) -> bool:
        """If they have the same class shares."""
        first, second = (sums[: self.classes].astype(object) for sums in (one, other))
        return bool((first * second.sum() == second * first.sum()).all())

    def values(self, sums: Ints) -> Floats:
        """Class probabilities."""
        mass = np.ascontiguousarray(self.mass(sums).T)
        return np.asarray(mass / mass.sum(axis=1, keepdims=True))

    def errors(self, values: Floats, sums: Floats) -> Floats:
        """The Brier score."""
        return np.asarray((self.mass(sums).T * brier_errors(values)).sum(axis=1))

    def orderings(self, sums: Ints) -> tuple[Ints, Ints]:
        """By each class's share of the rows, before class weights."""
        return sums[: self.classes], self._row_weights(sums)

    def _row_weights(self, sums: Ints) -> Ints:
        return np.asarray(sums[: self.classes].sum(axis=0))


class Gini(Classes):
    """Breiman's criterion, whose merit is Σsₖ² / Σsₖ."""

    def merit(self, totals: Ints) -> Merit:
        """For each unit of the node's weight."""
        whole = self.weight(totals)

        def merit(sums: Ints, node: Ints) -> Floats:
            mass = self.mass(sums)
            squares = (mass * mass).sum(axis=0)
            return np.asarray(squares / np.maximum(mass.sum(axis=0), _TINY) / whole[node])

        return merit

    def fractions(self, sums: Ints) -> tuple[BigInts, BigInts]:
        """Σsₖ² and Σsₖ."""
        mass: Any = sums[: self.classes]
        if not self._are_even or self._row_weights(sums).max(initial=0) >= 2**31:
            mass = mass.astype(object) * self._weights.astype(np.int64).astype(object)
        return (mass * mass).sum(axis=0).astype(object), mass.sum(axis=0).astype(object)

    def loss(self, sums: Ints, whole: Ints) -> Floats:
        """Gini impurity."""
        weight = self.weight(sums)
        return np.asarray(weight - (self.mass(sums) ** 2).sum(axis=0) / weight)


class Entropy(Classes):
    """Quinlan's criterion: gains are in bits."""

    def merit(self, totals: Ints) -> Merit:
        """Minus the group's entropy, times its share of the node's weight."""
        whole = self.weight(totals)

        def merit(sums: Ints, node: Ints) -> Floats:
            mass = self.mass(sums) / whole[node]
            return np.asarray(x_log_x(mass).sum(axis=0) - x_log_x(mass.sum(axis=0)))

        return merit

    def loss(self, sums: Ints, whole: Ints) -> Floats:
        """Entropy."""
        return np.asarray(-x_log_x(self.values(sums)).sum(axis=1) * self.weight(sums))


class SquaredError(Impurity):
    """A row has w·y and w, and a count if w is not always 1. The merit is s² / w.

    y is an integer up to `top`. Floats are on the scale on which `top` is 1.
    """

    def __init__(self, top: int, row_weight: float | None = None) -> None:
        super().__init__(row_weight)
        self.width, self._top = 2 + self.is_weighted, top

    def rows(self, sums: Ints) -> Ints:
        """The last statistic."""
        return np.asarray(sums[-1])

    def weight(self, sums: Ints) -> Floats:
        """The second statistic."""
        return np.asarray(sums[1], float)

    def is_pure(self, sums: Ints) -> bool:
        """Sums cannot show it."""
        return False

    def predicts_alike(self, one: Ints, other: Ints) -> bool:
        """If they have the same mean."""
        return int(one[0]) * int(other[1]) == int(other[0]) * int(one[1])

    def merit(self, totals: Ints) -> Merit:
        """Measured from the node's mean, which changes no gain and keeps the floats precise."""
        mean, whole = totals[0] / totals[1], totals[1] * float(self._top) ** 2

        def merit(sums: Ints, node: Ints) -> Floats:
            excess = sums[0] - sums[1] * mean[node]
            return np.asarray(excess**2 / np.maximum(sums[1], 1) / whole[node])

        return merit

    def fractions(self, sums: Ints) -> tuple[BigInts, BigInts]:
        """s² and w."""
        return sums[0].astype(object) ** 2, sums[1].astype(object)

    def loss(self, sums: Ints, whole: Ints) -> Floats:
        """Minus the squared distance from the root's mean, since the squares of y are not known."""
        offsets = self.values(sums)[:, 0] - self.values(whole[:, None])[0, 0]
        return np.asarray(-(offsets**2) * sums[1])

    def values(self, sums: Ints) -> Floats:
        """The mean."""
        return np.asarray((sums[0] / sums[1] / self._top)[:, None])

    def errors(self, values: Floats, sums: Floats) -> Floats:
        """Σw·(y − v)², less Σw·(y − c)² for the root's value c."""
        centre = values[0, 0]
        offsets, excess = values[:, 0] - centre, sums[0] / self._top - centre * sums[1]
        return np.asarray(offsets * (offsets * sums[1] - 2 * excess))

    def orderings(self, sums: Ints) -> tuple[Ints, Ints]:
        """By the mean."""
        return sums[:1], sums[1]

    def _row_weights(self, sums: Ints) -> Ints:
        return np.asarray(sums[1])


@dataclass(frozen=True)
class Gradients(Objective):
    """Boosting: a row has w·g and w·h, and a count if w varies. The merit is G² / (H + Λ)."""

    l2: int
    """Λ"""
    least: int
    """The least H of a child."""
    is_weighted: bool

    @property
    def width(self) -> int:  # type: ignore[override]
        """Two, or three with the count."""
        return 2 + self.is_weighted

    def rows(self, sums: Ints) -> Ints:
        """Without a count H stands in for it, which serves to tell small groups from large."""
        return np.asarray(sums[-1])

    def merit(self, totals: Ints) -> Merit:
        """Unscaled, since nothing bounds it."""
        return lambda sums, node: sums[0].astype(float) ** 2 / np.maximum(sums[1] + self.l2, 1)

    def fractions(self, sums: Ints) -> tuple[BigInts, BigInts]:
        """G² and H + Λ."""
        return sums[0].astype(object) ** 2, sums[1].astype(object) + self.l2


@dataclass(frozen=True)
class Target:
    """What a single tree predicts, as it is sent and stored."""

    weights: tuple[float, ...] = ()
    """One for each class, and none for a number."""
    top: int = TARGET_TOP
    """For a number, the integer that stands for 1 on the coordinator's scale."""
    row_weight: float | None = None
    """If rows have weights: what a 1 in the statistics stands for."""
    weighs_classes: bool = False
    """Whether class weights were asked for. Boosting keeps them out of `weights`."""

    @property
    def classes(self) -> int:
        """Their number, which is 0 in regression."""
        return len(self.weights)

    def objective(self, criterion: str = "gini") -> Impurity:
        """Gini or entropy for classes. A number has squared error, whatever the `criterion`."""
        if not self.classes:
            return SquaredError(self.top, self.row_weight)
        return (Gini if criterion == "gini" else Entropy)(self.weights, self.row_weight)


def brier_errors(probabilities: Floats) -> Floats:
    """(groups, classes): the squared error of a group's probabilities for a row of each class."""
    return np.asarray(1 - 2 * probabilities + (probabilities**2).sum(axis=1, keepdims=True))


def likeliest(probabilities: Floats) -> Ints:
    """The most probable class in each row of (groups, classes), and the earlier one on a tie."""
    best = probabilities.max(axis=1, keepdims=True)
    return np.asarray(np.argmax(probabilities >= best - TIE, axis=1))

"""Objectives: what a group of rows is worth and what it predicts, from its sums of statistics.

A group has a *merit*, such that a split's gain is the sum of its branches' merits less the merit of
the whole node. All merits but entropy are fractions of integers, so that floats only shortlist the
best splits, and integers decide. Under CART they decide for entropy too, by a logarithm in fixed
point. Sums are int64, with the statistics along the first axis.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from vertree.core.system.arrays import Floats, Ints
from vertree.core.system.fixed_log import ERROR_BITS, fixed_log2
from vertree.core.tree.exact import BigInts, summed_fractions

TIE = 1e-12
"""Rounding moves a gain by about 1e-15, so gains that are this close may be equal."""

TARGET_TOP = 2**30
"""A number's target is an integer from 0 up to this."""

Merit = Callable[[Ints, Ints], Floats]
"""Takes (statistics, groups) sums and the (groups,) node of each, and returns (groups,) merits."""

_TINY = np.finfo(float).tiny
_BELOW_ALL_MERITS = np.array(-(2**256), object)


def x_log_x(values: Floats) -> Floats:
    """Return x·log₂(x) for each value x, and 0 where x is 0."""
    return np.asarray(values * np.log2(np.maximum(values, _TINY)))


class Objective(ABC):
    """The meaning of the statistics. Whatever differs between tasks while growing is here."""

    width: int
    """The number of statistics."""
    slack: ClassVar[float] = 0.0
    """How far the split that `split_merits` ranks first may trail the best in true gain."""

    @abstractmethod
    def rows(self, sums: Ints) -> Ints:
        """(groups,): the number of rows."""

    @abstractmethod
    def merit(self, totals: Ints) -> Merit:
        """Return the function that gives the merits of groups of rows, on a scale of about 1.

        The groups lie within nodes whose (statistics, nodes) sums are `totals`.
        """

    def fractions(self, sums: Ints) -> tuple[BigInts, BigInts] | None:
        """The (groups,) numerators and denominators of the exact merits, if they are fractions."""
        return None

    def split_merits(self, branches: Ints, starts: Ints) -> tuple[BigInts, BigInts] | None:
        """Return the (splits,) fractions that rank the splits of a node, or None if floats must.

        `branches` holds (statistics, groups) sums. A split's run from one of `starts` to the next.
        """
        fractions = self.fractions(branches)
        return None if fractions is None else summed_fractions(fractions, starts)


class Impurity(Objective):
    """The objective of a single tree, whose leaves predict the target and which may be pruned."""

    def __init__(self, row_weight: float | None) -> None:
        """`row_weight` is what a 1 in the statistics stands for, if rows have weights."""
        self.is_weighted = row_weight is not None
        self._row_weight = row_weight or 1.0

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
        """Return keys that sort categories so that a prefix makes a good branch.

        The keys are fractions, with (orderings, groups) numerators and (groups,) denominators.
        """

    @abstractmethod
    def _row_weights(self, sums: Ints) -> Ints: ...


class Classes(Impurity):
    """The objective of a classification.

    A row's statistics have a place for each class, and the row's weight is in its class's place. If
    rows have weights, a count of the rows follows.
    """

    def __init__(self, weights: Sequence[float], row_weight: float | None = None) -> None:
        """`weights` holds a weight for each class. They are whole numbers while a tree is grown."""
        super().__init__(row_weight)
        self.classes = len(weights)
        self.width = self.classes + 1 if self.is_weighted else self.classes
        self._weights = np.array(weights, float)[:, None]
        self._are_even = bool((self._weights == 1).all())

    def rows(self, sums: Ints) -> Ints:
        """Return the (groups,) numbers of rows: the count, or else the sum over the classes."""
        return np.asarray(sums[-1] if self.is_weighted else sums.sum(axis=0))

    def mass(self, sums: Ints | Floats) -> Floats:
        """(classes, groups): each class's weight."""
        return np.asarray(sums[: self.classes] * self._weights)

    def weight(self, sums: Ints) -> Floats:
        """Return the (groups,) total weights, with the class weights applied."""
        return np.asarray(self.mass(sums).sum(axis=0))

    def is_pure(self, sums: Ints) -> bool:
        """Return whether the (statistics,) sums hold at most one class."""
        return int(np.count_nonzero(sums[: self.classes])) <= 1

    def predicts_alike(self, one: Ints, other: Ints) -> bool:
        """Return whether two groups' (statistics,) sums have the same class proportions."""
        first, second = (sums[: self.classes].astype(object) for sums in (one, other))
        return bool((first * second.sum() == second * first.sum()).all())

    def values(self, sums: Ints) -> Floats:
        """Return the (groups, classes) probabilities, with the class weights applied."""
        mass = np.ascontiguousarray(self.mass(sums).T)
        return np.asarray(mass / mass.sum(axis=1, keepdims=True))

    def errors(self, values: Floats, sums: Floats) -> Floats:
        """Return each group's weighted Brier score for the (groups, classes) probabilities
        `values`."""
        return np.asarray((self.mass(sums).T * brier_errors(values)).sum(axis=1))

    def orderings(self, sums: Ints) -> tuple[Ints, Ints]:
        """Return an ordering for each class, by its fraction of a group before class weights."""
        return sums[: self.classes], self._row_weights(sums)

    def _row_weights(self, sums: Ints) -> Ints:
        return np.asarray(sums[: self.classes].sum(axis=0))


class Gini(Classes):
    """Breiman's criterion, whose merit is Σsₖ² / Σsₖ."""

    def merit(self, totals: Ints) -> Merit:
        """Return the function that gives a group's merit, divided by its node's weight."""
        whole = self.weight(totals)

        def merit(sums: Ints, node: Ints) -> Floats:
            mass = self.mass(sums)
            squares = (mass * mass).sum(axis=0)
            return np.asarray(squares / np.maximum(mass.sum(axis=0), _TINY) / whole[node])

        return merit

    def fractions(self, sums: Ints) -> tuple[BigInts, BigInts]:
        """Return the (groups,) numerators Σsₖ² and denominators Σsₖ of the exact merits."""
        mass: Any = sums[: self.classes]
        if not self._are_even or self._row_weights(sums).max(initial=0) >= 2**31:
            mass = mass.astype(object) * self._weights.astype(np.int64).astype(object)
        return (mass * mass).sum(axis=0).astype(object), mass.sum(axis=0).astype(object)

    def loss(self, sums: Ints, whole: Ints) -> Floats:
        """Return each group's Gini impurity times its weight, as a (groups,) array."""
        weight = self.weight(sums)
        return np.asarray(weight - (self.mass(sums) ** 2).sum(axis=0) / weight)


class Entropy(Classes):
    """Quinlan's criterion: gains are in bits."""

    def merit(self, totals: Ints) -> Merit:
        """Return the function that gives minus a group's entropy times its part of the node."""
        whole = self.weight(totals)

        def merit(sums: Ints, node: Ints) -> Floats:
            mass = self.mass(sums) / whole[node]
            return np.asarray(x_log_x(mass).sum(axis=0) - x_log_x(mass.sum(axis=0)))

        return merit

    def loss(self, sums: Ints, whole: Ints) -> Floats:
        """Return each group's entropy in bits times its weight, as a (groups,) array."""
        return np.asarray(-x_log_x(self.values(sums)).sum(axis=1) * self.weight(sums))


class IntegerEntropy(Entropy):
    """Entropy whose near ties are decided in integers, which `mpc` can work out on masked sums.

    A group's merit is Σsₖ·log sₖ − S·log S, for S = Σsₖ, with the logarithm of `fixed_log2`. Splits
    with equal gains get equal merits if their sums are the same in another order, or if their node
    weighs at most 512. Splits that gain exactly nothing always tie, below all others.
    """

    # Two splits are compared. Each has two sums of logarithms, whose weights add up to the node's.
    slack = 4 * 2.0**-ERROR_BITS

    def split_merits(self, branches: Ints, starts: Ints) -> tuple[BigInts, BigInts]:
        """Return the splits' merits over denominators of 1, taking what the base class takes."""
        counts: Any = branches[: self.classes]
        totals = np.add.reduceat(counts, starts, axis=1)
        totals = totals.repeat(np.diff(starts, append=counts.shape[1]), axis=1)
        if totals.sum(axis=0).max() >= 2**31:
            counts = counts.astype(object)
            totals = totals.astype(object)
        differs = (counts * totals.sum(axis=0) != totals * counts.sum(axis=0)).any(axis=0)

        mass = counts * self._weights.astype(np.int64)
        signed = np.vstack([mass, -mass.sum(axis=0)])
        merits = (signed.astype(object) * fixed_log2(np.abs(signed))).sum(axis=0)
        has_gain = np.logical_or.reduceat(differs, starts)
        ranked = np.where(has_gain, np.add.reduceat(merits, starts), _BELOW_ALL_MERITS)
        return ranked, np.ones(len(starts), object)


class SquaredError(Impurity):
    """The objective of a regression, whose merit is (Σw·y)² / Σw.

    A row's statistics are w·y and its weight w, and then a count if rows have weights. The target y
    is an integer up to `top`. Floats are on the scale on which `top` is 1.
    """

    def __init__(self, top: int, row_weight: float | None = None) -> None:
        super().__init__(row_weight)
        self.width = 3 if self.is_weighted else 2
        self._top = top

    def rows(self, sums: Ints) -> Ints:
        """Return the (groups,) numbers of rows, which are the last statistic."""
        return np.asarray(sums[-1])

    def weight(self, sums: Ints) -> Floats:
        """Return the (groups,) total weights, which are the second statistic."""
        return np.asarray(sums[1], float)

    def is_pure(self, sums: Ints) -> bool:
        """Return False, since the sums cannot show that all targets are equal."""
        return False

    def predicts_alike(self, one: Ints, other: Ints) -> bool:
        """Return whether two groups' (statistics,) sums have exactly the same mean."""
        return int(one[0]) * int(other[1]) == int(other[0]) * int(one[1])

    def merit(self, totals: Ints) -> Merit:
        """Return the function that gives a group's merit, with targets measured from the node's
        mean.

        That shift changes no gain, and keeps the floats precise.
        """
        mean = totals[0] / totals[1]
        whole = totals[1] * float(self._top) ** 2

        def merit(sums: Ints, node: Ints) -> Floats:
            excess = sums[0] - sums[1] * mean[node]
            return np.asarray(excess**2 / np.maximum(sums[1], 1) / whole[node])

        return merit

    def fractions(self, sums: Ints) -> tuple[BigInts, BigInts]:
        """Return the (groups,) numerators (Σw·y)² and denominators Σw of the exact merits."""
        return sums[0].astype(object) ** 2, sums[1].astype(object)

    def loss(self, sums: Ints, whole: Ints) -> Floats:
        """Return minus each group's weight times its mean's squared distance from the root's mean.

        That differs from the squared error only by a sum over rows, which the statistics do not
        hold.
        """
        offsets = self.values(sums)[:, 0] - self.values(whole[:, None])[0, 0]
        return np.asarray(-(offsets**2) * sums[1])

    def values(self, sums: Ints) -> Floats:
        """Return each group's mean target, as a (groups, 1) array."""
        return np.asarray((sums[0] / sums[1] / self._top)[:, None])

    def errors(self, values: Floats, sums: Floats) -> Floats:
        """Return each group's Σw·(y − v)² − Σw·(y − c)², for its value v and the root's value c."""
        centre = values[0, 0]
        offsets = values[:, 0] - centre
        excess = sums[0] / self._top - centre * sums[1]
        return np.asarray(offsets * (offsets * sums[1] - 2 * excess))

    def orderings(self, sums: Ints) -> tuple[Ints, Ints]:
        """Return a single ordering, by each group's mean target."""
        return sums[:1], sums[1]

    def _row_weights(self, sums: Ints) -> Ints:
        return np.asarray(sums[1])


@dataclass(frozen=True)
class Gradients(Objective):
    """The objective of boosting, whose merit is G² / (H + Λ).

    A row's statistics are its weighted gradient w·g and curvature w·h, and then a count. G and H
    are the sums of the first two over a group.
    """

    l2: int
    """Λ, the L2 penalty on a leaf's value, in the units of H."""
    counted: bool
    """Whether the count is a statistic of its own. Where w·h is always 1, H serves for it."""

    @property
    def width(self) -> int:  # type: ignore[override]
        """The number of statistics: G, H and any count."""
        return 3 if self.counted else 2

    def rows(self, sums: Ints) -> Ints:
        """Return the (groups,) numbers of rows, which are the last statistic."""
        return np.asarray(sums[-1])

    def merit(self, totals: Ints) -> Merit:
        """Return the function that gives G² / (H + Λ), unscaled since nothing bounds it."""
        return lambda sums, node: sums[0].astype(float) ** 2 / np.maximum(sums[1] + self.l2, 1)

    def fractions(self, sums: Ints) -> tuple[BigInts, BigInts]:
        """Return the (groups,) numerators G² and denominators H + Λ of the exact merits."""
        return sums[0].astype(object) ** 2, sums[1].astype(object) + self.l2


@dataclass(frozen=True)
class Target:
    """What a single tree predicts, as it is sent and stored."""

    weights: tuple[float, ...] = ()
    """The weight of each class. It is empty in regression."""
    top: int = TARGET_TOP
    """For a number, the integer that stands for 1 on the coordinator's scale."""
    row_weight: float | None = None
    """If rows have weights: what a 1 in the statistics stands for."""
    weighs_classes: bool = False
    """Whether class weights were asked for. Boosting keeps them out of `weights`."""

    @property
    def classes(self) -> int:
        """The number of classes, which is 0 in regression."""
        return len(self.weights)

    def objective(self, criterion: str = "gini") -> Impurity:
        """Return Gini or entropy as `criterion` says, or in regression always squared error."""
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


def whole_predictions(outcomes: Floats) -> Ints:
    """Bring a regression's (leaves, 1) outcomes to the scale of its integer targets."""
    return np.asarray(np.rint(outcomes[:, 0] * TARGET_TOP), np.int64)

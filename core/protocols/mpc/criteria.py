"""CART's criteria on masked sums. Each ranks splits as its twin in core/tree/objectives.py does."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.gates import all_of
from vertree.core.crypto.masked.logarithm import FRACTION_BITS, log2
from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import AtLabelOwner
from vertree.core.crypto.masked.values import Masked, Shares, concatenate
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.prepare.targets import CLASS_WEIGHT_TOP
from vertree.core.protocols.mpc.choosing import (
    best_by_score,
    best_of,
    both_sides,
    lead_of_scores,
    merits_of,
    merits_of_squares,
)
from vertree.core.protocols.mpc.sizes import Bounds, Sizes
from vertree.core.settings.training import TreeSettings
from vertree.core.tree.objectives import TARGET_TOP, Target

_FEW_CLASSES = 3


class MaskedCriterion(ABC):
    """One criterion, for one tree."""

    bytes_per_word: ClassVar[int]
    """About how much memory a search takes for each word that `words_per_node` counts."""

    def __init__(self, party: Party, sizes: Sizes, target: AtLabelOwner[Target]) -> None:
        self._sizes = sizes
        self._ring = ring_for(self._largest_lead())
        self._class_weights = None
        if sizes.label.weighs_classes:
            weights = target.map(lambda target: np.array(target.weights, np.int64)[:, None, None])
            shape = sizes.label.classes, 1, 1
            self._class_weights = Masked.from_label_owner(party, self._ring, shape, weights)

    @abstractmethod
    def best(self, listed: Masked, is_allowed: Masked) -> Masked:
        """Mark each node's first best candidate, in the flags that `best_of` returns.

        `listed` is (statistics, nodes, 1 + candidates), with a node's totals before its candidates'
        left sums. A candidate needs all its (…, nodes, candidates) flags in `is_allowed`.
        """

    @abstractmethod
    def _largest_lead(self) -> int:
        """Return a bound on the numbers by whose sign two candidates are compared."""

    def _weighted(self, listed: Masked) -> Masked:
        """Widen the statistics other than a count of rows, and apply any class weights."""
        wide = widened(listed[: self._sizes.label.classes or 2], self._ring)
        return wide if self._class_weights is None else (wide * self._class_weights).masked()


class MaskedSquares(MaskedCriterion):
    """Gini and squared error, whose merits are both Σ terms² / weight."""

    bytes_per_word = 100

    def best(self, listed: Masked, is_allowed: Masked) -> Masked:
        """The merits are compared exactly, as fractions."""
        label = self._sizes.label
        squares_fit = ring_for(self._sizes.total_weight**2).bits <= listed.ring.bits
        if squares_fit and label.classes > _FEW_CLASSES and not label.weighs_classes:
            merits = self._merits_of_many_classes(listed)
        else:
            terms, weight = terms_and_weight(self._weighted(listed), self._sizes)
            merits = merits_of(both_sides(terms), both_sides(weight))
        return best_of(merits, is_allowed, None, bounds_of_squares(self._sizes))

    def _merits_of_many_classes(self, listed: Masked) -> Shares:
        """Square before widening, which leaves three numbers to widen in place of each class."""
        terms, weight = terms_and_weight(listed, self._sizes)
        sides = both_sides(terms)
        squares = (sides * sides).sum(axis=1).masked()
        wide = widened(concatenate([*squares, weight], axis=1), self._ring)
        nodes, candidates = squares.shape[1:]
        wide_squares = wide[:, : 2 * candidates].reshape(nodes, 2, candidates).transpose(1, 0, 2)
        return merits_of_squares(wide_squares, both_sides(wide[:, 2 * candidates :]))

    def _largest_lead(self) -> int:
        return bounds_of_squares(self._sizes).lead


class MaskedEntropy(MaskedCriterion):
    """The twin of `IntegerEntropy`. It takes a logarithm of each side and of its classes."""

    bytes_per_word = 200

    def best(self, listed: Masked, is_allowed: Masked) -> Masked:
        """A split's score is its merit moved above 0, or else 0 if it gains exactly nothing."""
        by_class = both_sides(self._weighted(listed))
        masses = concatenate([by_class.sum(axis=1)[:, None], by_class], axis=1)
        terms = (masses * log2(masses, _largest_mass(self._sizes), self._ring)).sum(axis=0)
        merits = (terms[1:].sum(axis=0) - terms[0]).masked()
        limit = self._largest_merit()
        scores = times_bit(self._has_gain(listed), merits + np.array([limit], object))
        return best_by_score(scores, is_allowed, 2 * limit)

    def _largest_lead(self) -> int:
        return lead_of_scores(2 * self._largest_merit())

    def _largest_merit(self) -> int:
        """Return a number that the size of any split's merit stays below."""
        # An entropy is at most log₂ of the number of classes. One bit more covers the rounding.
        entropy = self._sizes.label.classes.bit_length() + 1
        return entropy * _largest_mass(self._sizes) << FRACTION_BITS

    def _has_gain(self, listed: Masked) -> Masked:
        """Mark the (nodes, candidates) whose left side has other class proportions than its node.

        Both sets of proportions add up to 1, so if they differ, some class has less on the left.
        """
        bound = self._sizes.total_weight**2
        by_class = widened(listed[: self._sizes.label.classes], ring_for(bound))
        weight = by_class.sum(axis=0)
        excess = by_class[..., 1:] * weight[:, :1] - by_class[..., :1] * weight[:, 1:]
        return ~all_of(~is_negative(excess, bound))


def criterion_for(sizes: Sizes, settings: TreeSettings) -> type[MaskedCriterion]:
    """Return Gini or entropy as the settings say, or in regression always squared error."""
    is_entropy = sizes.label.classes and settings.chosen_criterion == "entropy"
    return MaskedEntropy if is_entropy else MaskedSquares


def terms_and_weight(sums: Masked, sizes: Sizes) -> tuple[Masked, Masked]:
    """Return the sums of each class or of the target, and the weight, from (statistics, …) sums."""
    classes = sizes.label.classes
    return (sums[:classes], sums[:classes].sum(axis=0)) if classes else (sums[:1], sums[1])


def bounds_of_squares(sizes: Sizes) -> Bounds:
    """A group's merit is at most its weight, times the square of the largest target."""
    top = 1 if sizes.label.classes else TARGET_TOP
    mass = _largest_mass(sizes)
    denominator = (mass // 2 + 1) ** 2
    return Bounds(sizes.total_weight * top, top**2 * mass * denominator, denominator)


def _largest_mass(sizes: Sizes) -> int:
    """Return a bound on the weight of all rows, with any class weights applied."""
    return sizes.total_weight * (CLASS_WEIGHT_TOP if sizes.label.weighs_classes else 1)

"""Secret arrays, in two forms. `Masked` can be multiplied, and the product is `Shares`.

Both can be added, scaled and rearranged without a word between the parties. Turning `Shares` back
into `Masked` takes a trip, so a program adds up all that it can first.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import (
    AllThree,
    AtCoordinator,
    AtLabelOwner,
    Coordinator,
    Disclosure,
    H,
    LabelOwner,
    Private,
)
from vertree.core.crypto.masked.rings import FLAGS, PACKED, Elements, Ring
from vertree.core.crypto.masked.wide import low_word, signed
from vertree.core.system.arrays import Ints

Bilinear = Callable[[Elements, Elements], Elements]
V = TypeVar("V", bound="Secrets")


class Secrets(ABC):
    """What the two forms have in common. Any operand that is not secret is a public integer."""

    party: Party
    ring: Ring
    __array_ufunc__ = None  # So that numpy leaves `array + secret` to us.

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The array's shape, which is public."""

    @abstractmethod
    def map(self, linear: Callable[[Elements], Elements], ring: Ring | None = None) -> Self:
        """Apply a linear map, such as a rearrangement, into `ring` or the same one."""

    @classmethod
    @abstractmethod
    def combine(cls, linear: Callable[..., Elements], *operands: Self) -> Self:
        """Apply a linear map of several arrays."""

    @abstractmethod
    def plus(self, constant: ArrayLike) -> Self:
        """Add public integers."""

    @abstractmethod
    def half(self) -> Elements:
        """Write x as m − λ, and return m at an evaluator and λ at the dealer."""

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda array: array[index])

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __add__(self, other: "Self | ArrayLike") -> Self:
        if isinstance(other, type(self)):
            return self.combine(self.ring.add, self, other)
        return self.plus(cast(ArrayLike, other))

    def __sub__(self, other: "Self | ArrayLike") -> Self:
        if isinstance(other, type(self)):
            return self.combine(self.ring.subtract, self, other)
        return self.plus(np.negative(cast(ArrayLike, other)))

    def __neg__(self) -> Self:
        return self.map(partial(self.ring.subtract, self.ring.zeros((1,))))

    def __invert__(self) -> Self:
        """Negate bits."""
        return self.plus(1)

    def __matmul__(self, matrix: Ints) -> Self:
        elements = self.ring.of(matrix)
        return self.map(lambda array: self.ring.matmul(array, elements))

    def times(self, factor: ArrayLike) -> Self:
        """Multiply by public integers."""
        return self.map(partial(self.ring.multiply, self.ring.of(factor)))

    def sum(self, axis: int) -> Self:
        """Add up along one axis."""
        return self.map(lambda array: self.ring.sum(array, axis))

    def cumsum(self, axis: int) -> Self:
        """Return the running sums along one axis."""
        return self.map(lambda array: self.ring.cumsum(array, axis))

    def reshape(self, *shape: int) -> Self:
        """Give the same elements another shape."""
        return self.map(lambda array: array.reshape(shape))

    def transpose(self, *axes: int) -> Self:
        """Put the axes in this order."""
        return self.map(lambda array: array.transpose(axes))

    def narrowed(self, ring: Ring) -> Self:
        """Reduce into a smaller ring of words, or into `FLAGS`."""
        return self.map(lambda array: ring.of(low_word(array)), ring)

    def packed(self) -> Self:
        """Turn `FLAGS` into `PACKED`, along the last axis."""
        return self.map(lambda array: np.packbits(array, axis=-1), PACKED)

    def unpacked(self, count: int) -> Self:
        """Turn `PACKED` into `count` `FLAGS`, along the last axis."""
        return self.map(lambda array: np.unpackbits(array, axis=-1, count=count), FLAGS)


@dataclass(frozen=True, eq=False, repr=False)
class Shares(Secrets):
    """x = z₀ + z₁ + z_dealer, where each party has its own `term`."""

    party: Party
    ring: Ring
    term: Elements
    with_dealer: bool = False
    """Whether the dealer's term may be other than 0, and so has to be dealt."""

    @classmethod
    def known_to(
        cls, party: Party, ring: Ring, shape: tuple[int, ...], values: Private[Any, ArrayLike]
    ) -> "Shares":
        """Take one party's integers as its term, and 0 as the others' terms."""
        term = ring.zeros(shape)
        if values.is_here:
            term = np.broadcast_to(ring.of(values.value), shape)
        return cls(party, ring, term, with_dealer=values.holder is LabelOwner)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of each party's term."""
        return self.term.shape

    def map(self, linear: Callable[[Elements], Elements], ring: Ring | None = None) -> "Shares":
        """Each party applies the map to its term."""
        return Shares(self.party, ring or self.ring, linear(self.term), self.with_dealer)

    @classmethod
    def combine(cls, linear: Callable[..., Elements], *operands: "Shares") -> "Shares":
        """Each party applies the map to its terms."""
        term = linear(*(operand.term for operand in operands))
        with_dealer = any(operand.with_dealer for operand in operands)
        return Shares(operands[0].party, operands[0].ring, term, with_dealer)

    def plus(self, constant: ArrayLike) -> "Shares":
        """Only the coordinator adds the integers. The others add zeros, to broadcast alike."""
        added = self.ring.of(constant)
        if not self.party.is_coordinator:
            added = self.ring.zeros(added.shape or (1,))
        return self.map(partial(self.ring.add, added))

    def half(self) -> Elements:
        """This takes one trip. The dealer's term is not dealt, but goes into its λ."""
        m, mask = self.party.masked(self.ring, self.term, with_dealer=False)
        return self.ring.subtract(mask, self.term) if m is None else m

    def masked(self) -> "Masked":
        """Return the same secret under fresh masks, which takes one trip."""
        return Masked(
            self.party, self.ring, *self.party.masked(self.ring, self.term, self.with_dealer)
        )


@dataclass(frozen=True, eq=False, repr=False)
class Masked(Secrets):
    """x = m − λ₀ − λ₁. An evaluator has m and its own λᵢ, and the dealer only λ = λ₀ + λ₁."""

    party: Party
    ring: Ring
    m: Elements | None
    mask: Elements

    @classmethod
    def public(cls, party: Party, ring: Ring, integers: ArrayLike) -> "Masked":
        """Treat integers that all three know as a secret whose masks are 0."""
        values = ring.of(integers)
        return cls(party, ring, None if party.is_dealer else values, ring.zeros(values.shape))

    @classmethod
    def from_label_owner(
        cls, party: Party, ring: Ring, shape: tuple[int, ...], values: AtLabelOwner[ArrayLike]
    ) -> "Masked":
        """Mask the label owner's integers, at no trip. It deals their negative as λ, and m is 0."""
        negated = values.map(lambda integers: ring.subtract(ring.zeros(shape), ring.of(integers)))
        share = party.share_out(ring, shape, lambda: negated.value)
        if party.is_dealer:
            return cls(party, ring, None, negated.value)
        return cls(party, ring, ring.zeros(shape), share)

    @classmethod
    def from_coordinator(
        cls, party: Party, ring: Ring, shape: tuple[int, ...], values: AtCoordinator[ArrayLike]
    ) -> "Masked":
        """Mask the coordinator's integers. Any number of these in a row take one trip."""
        return cls(party, ring, *party.masked_by_coordinator(ring, shape, values.map(ring.of)))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the masks, which m has too."""
        return self.mask.shape

    def map(self, linear: Callable[[Elements], Elements], ring: Ring | None = None) -> "Masked":
        """Each party applies the map to its mask, and the evaluators also to m."""
        return Masked(
            self.party,
            ring or self.ring,
            None if self.m is None else linear(self.m),
            linear(self.mask),
        )

    @classmethod
    def combine(cls, linear: Callable[..., Elements], *operands: "Masked") -> "Masked":
        """Each party applies the map to its masks, and the evaluators also to the m's."""
        first = operands[0]
        m = None if first.m is None else linear(*(operand.m for operand in operands))
        return Masked(first.party, first.ring, m, linear(*(operand.mask for operand in operands)))

    def plus(self, constant: ArrayLike) -> "Masked":
        """The evaluators add the integers to m, and the masks stay."""
        added = self.ring.of(constant)
        mask = np.broadcast_to(self.mask, np.broadcast_shapes(self.shape, added.shape))
        return Masked(
            self.party, self.ring, None if self.m is None else self.ring.add(self.m, added), mask
        )

    def half(self) -> Elements:
        """Each party has its half already, so this takes no trip."""
        return self.mask if self.m is None else self.m

    def __mul__(self, other: "Masked") -> Shares:
        return self.product(other, self.ring.multiply)

    __and__ = __mul__

    def dot(self, other: "Masked") -> Shares:
        """Multiply as matrices. The traffic is that of the result, not of the operands."""
        return self.product(other, self.ring.matmul)

    def product(self, other: "Masked", times: Bilinear) -> Shares:
        """(m − λ)(m′ − λ′) = m·m′ − m·λ′ − λ·m′ + λ·λ′, for any bilinear product.

        The dealer has the last term, and each evaluator its share of the middle two.
        """
        ring = self.ring
        if self.m is None or other.m is None:
            term = times(self.mask, other.mask)
        else:
            term = ring.subtract(times(self.m, other.shares().term), times(self.mask, other.m))
        return Shares(self.party, ring, term, with_dealer=True)

    def shares(self) -> Shares:
        """Return the same secret as m − λ₀ at the coordinator, and −λ₁ at the partner."""
        zeros = self.ring.zeros(self.shape)
        if self.m is None:
            return Shares(self.party, self.ring, zeros)
        return Shares(
            self.party,
            self.ring,
            self.ring.subtract(self.m if self.party.is_coordinator else zeros, self.mask),
        )

    def reveal(self, what: Disclosure[H]) -> Private[H, NDArray[Any]]:
        """Show the signed integers to the one party that `what` is for."""
        return self.party.opened(what, self.ring, self.m, self.mask).map(signed)

    def reveal_unordered(self, what: Disclosure[Coordinator]) -> AtCoordinator[NDArray[Any]]:
        """Show a (rows, …) list to the coordinator, with its rows in a secret order."""
        return self.party.opened_unordered(what, self.ring, self.m, self.mask).map(signed)

    def reveal_to_all(self, what: Disclosure[AllThree]) -> list[int]:
        """Show a few (count,) integers to all three. They may then steer the program."""
        values = self.reveal(Disclosure(what.name, Coordinator))
        return self.party.announce(what, list[int], values.map(np.ndarray.tolist))


def concatenate(parts: Sequence[V], axis: int = 0) -> V:
    """Join secrets of one form along an axis that they have."""
    return parts[0].combine(lambda *arrays: np.concatenate(arrays, axis), *parts)


def stack(parts: Sequence[V], axis: int = 0) -> V:
    """Broadcast secrets of one form to one shape, and join them along a new axis."""
    return parts[0].combine(lambda *arrays: np.stack(np.broadcast_arrays(*arrays), axis), *parts)

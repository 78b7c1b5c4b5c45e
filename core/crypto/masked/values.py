"""Secret arrays, in two forms. `Masked` can be multiplied, and the product is `Shares`.

Both can be added, scaled and rearranged without a word between the parties. Turning `Shares` back
into `Masked` takes a trip, so a program adds up all that it can first.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vertree.core.crypto.masked.party import Disclosure, Party, Seat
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
        """It is public."""

    @abstractmethod
    def map(self, linear: Callable[[Elements], Elements], ring: Ring | None = None) -> Self:
        """Apply a linear map, such as a rearrangement, into `ring` or the same one."""

    @classmethod
    @abstractmethod
    def combine(cls, linear: Callable[..., Elements], *operands: Self) -> Self:
        """Apply a linear map of several arrays."""

    @abstractmethod
    def plus(self, constant: ArrayLike) -> Self:
        """With public integers added."""

    @abstractmethod
    def half(self) -> Elements:
        """Of x = m − λ, m at an evaluator and λ at the dealer. `Shares` take one trip."""

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda own: own[index])

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __add__(self, other: "Self | ArrayLike") -> Self:
        return (
            self.combine(self.ring.add, self, other)
            if isinstance(other, type(self))
            else self.plus(cast(ArrayLike, other))
        )

    def __sub__(self, other: "Self | ArrayLike") -> Self:
        if isinstance(other, type(self)):
            return self.combine(self.ring.subtract, self, other)
        return self.plus(np.negative(cast(ArrayLike, other)))

    def __neg__(self) -> Self:
        return self.map(partial(self.ring.subtract, self.ring.zeros((1,))))

    def __invert__(self) -> Self:
        """NOT, for bits."""
        return self.plus(1)

    def __matmul__(self, matrix: Ints) -> Self:
        elements = self.ring.of(matrix)
        return self.map(lambda own: self.ring.matmul(own, elements))

    def times(self, factor: ArrayLike) -> Self:
        """Scaled by public integers."""
        return self.map(partial(self.ring.multiply, self.ring.of(factor)))

    def sum(self, axis: int) -> Self:
        """Along one axis."""
        return self.map(lambda own: self.ring.sum(own, axis))

    def cumsum(self, axis: int) -> Self:
        """The running sums along one axis."""
        return self.map(lambda own: self.ring.cumsum(own, axis))

    def reshape(self, *shape: int) -> Self:
        """As in numpy."""
        return self.map(lambda own: own.reshape(shape))

    def transpose(self, *axes: int) -> Self:
        """As in numpy."""
        return self.map(lambda own: own.transpose(axes))

    def narrowed(self, ring: Ring) -> Self:
        """Modulo the size of a smaller ring of words, or of `FLAGS`."""
        return self.map(lambda own: ring.of(low_word(own)), ring)

    def packed(self) -> Self:
        """From `FLAGS` to `PACKED`, along the last axis."""
        return self.map(lambda own: np.packbits(own, axis=-1), PACKED)

    def unpacked(self, count: int) -> Self:
        """From `PACKED` to `count` `FLAGS`, along the last axis."""
        return self.map(lambda own: np.unpackbits(own, axis=-1, count=count), FLAGS)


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
        cls,
        party: Party,
        seat: Seat,
        ring: Ring,
        shape: tuple[int, ...],
        values: Callable[[], ArrayLike],
    ) -> "Shares":
        """The integers that one party has."""
        term = (
            np.broadcast_to(ring.of(values()), shape) if party.seat is seat else ring.zeros(shape)
        )
        return cls(party, ring, term, with_dealer=seat is Seat.DEALER)

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the term."""
        return self.term.shape

    def map(self, linear: Callable[[Elements], Elements], ring: Ring | None = None) -> "Shares":
        """On each party's term."""
        return Shares(self.party, ring or self.ring, linear(self.term), self.with_dealer)

    @classmethod
    def combine(cls, linear: Callable[..., Elements], *operands: "Shares") -> "Shares":
        """On each party's terms."""
        term, with_dealer = (
            linear(*(own.term for own in operands)),
            any(own.with_dealer for own in operands),
        )
        return Shares(operands[0].party, operands[0].ring, term, with_dealer)

    def plus(self, constant: ArrayLike) -> "Shares":
        """Only the coordinator adds it."""
        added = self.ring.of(constant)
        return self.map(
            partial(
                self.ring.add,
                added if self.party.is_coordinator else self.ring.zeros(added.shape or (1,)),
            )
        )

    def half(self) -> Elements:
        """The dealer's term is not dealt, but goes into λ, of which nobody needs shares."""
        m, mask = self.party.masked(self.ring, self.term, with_dealer=False)
        return self.ring.subtract(mask, self.term) if m is None else m

    def masked(self) -> "Masked":
        """Under fresh masks. One trip."""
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
        """Integers that all three know."""
        values = ring.of(integers)
        return cls(party, ring, None if party.is_dealer else values, ring.zeros(values.shape))

    @classmethod
    def dealt(
        cls, party: Party, ring: Ring, shape: tuple[int, ...], values: Callable[[], ArrayLike]
    ) -> "Masked":
        """Integers that the dealer has, at no trip: m is 0, and λ is their negative."""
        if not party.is_dealer:
            return cls(party, ring, ring.zeros(shape), party.share_out(ring, shape, _not_here))
        mask = ring.subtract(ring.zeros(shape), ring.of(values()))
        party.share_out(ring, shape, lambda: mask)
        return cls(party, ring, None, mask)

    @classmethod
    def from_coordinator(
        cls, party: Party, ring: Ring, shape: tuple[int, ...], values: Callable[[], ArrayLike]
    ) -> "Masked":
        """Integers that the coordinator has. One trip."""
        return Shares.known_to(party, Seat.COORDINATOR, ring, shape, values).masked()

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the mask."""
        return self.mask.shape

    def map(self, linear: Callable[[Elements], Elements], ring: Ring | None = None) -> "Masked":
        """On m and on the masks."""
        return Masked(
            self.party,
            ring or self.ring,
            None if self.m is None else linear(self.m),
            linear(self.mask),
        )

    @classmethod
    def combine(cls, linear: Callable[..., Elements], *operands: "Masked") -> "Masked":
        """On the m's and on the masks."""
        first = operands[0]
        m = None if first.m is None else linear(*(own.m for own in operands))
        return Masked(first.party, first.ring, m, linear(*(own.mask for own in operands)))

    def plus(self, constant: ArrayLike) -> "Masked":
        """It goes into m."""
        added = self.ring.of(constant)
        mask = np.broadcast_to(self.mask, np.broadcast_shapes(self.shape, added.shape))
        return Masked(
            self.party, self.ring, None if self.m is None else self.ring.add(self.m, added), mask
        )

    def half(self) -> Elements:
        """At no trip."""
        return self.mask if self.m is None else self.m

    def __mul__(self, other: "Masked") -> Shares:
        return self.product(other, self.ring.multiply)

    __and__ = __mul__

    def dot(self, other: "Masked") -> Shares:
        """The matrix product, whose traffic is that of its result."""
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
        """The same secret as m − λ₀ at the coordinator, and −λ₁ at the partner."""
        zeros = self.ring.zeros(self.shape)
        if self.m is None:
            return Shares(self.party, self.ring, zeros)
        return Shares(
            self.party,
            self.ring,
            self.ring.subtract(self.m if self.party.is_coordinator else zeros, self.mask),
        )

    def reveal(self, what: Disclosure) -> NDArray[Any]:
        """The signed integers, at the one party that `what` is for. The others get None."""
        return _integers(self.party.opened(what, self.ring, self.m, self.mask))

    def reveal_unordered(self, what: Disclosure) -> NDArray[Any]:
        """The same for a (rows,) list, in an order that the coordinator does not know."""
        return _integers(self.party.opened_unordered(what, self.ring, self.m, self.mask))

    def reveal_to_all(self, what: Disclosure) -> list[int]:
        """A few (count,) integers, which may then steer the program."""
        values = self.reveal(replace(what, to=(Seat.COORDINATOR,)))
        return self.party.announce(what, list[int], lambda: values.tolist())


def concatenate(parts: Sequence[V], axis: int = 0) -> V:
    """As in numpy."""
    return parts[0].combine(lambda *arrays: np.concatenate(arrays, axis), *parts)


def stack(parts: Sequence[V], axis: int = 0) -> V:
    """As in numpy, after broadcasting."""
    return parts[0].combine(lambda *arrays: np.stack(np.broadcast_arrays(*arrays), axis), *parts)


def _not_here() -> NoReturn:
    raise AssertionError("only the dealer is asked for what it deals")


def _integers(values: Elements | None) -> NDArray[Any]:
    return cast(NDArray[Any], None) if values is None else signed(values)

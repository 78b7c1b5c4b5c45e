"""One of the three parties: its keys, its lines, and every way that data leaves it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, TypeVar, cast

from vertree.core.crypto.masked.rings import Elements, Ring
from vertree.core.crypto.randomness import Stream
from vertree.core.errors import expect
from vertree.core.system.typed_json import read_json, write_json

T = TypeVar("T")


class Seat(StrEnum):
    """The coordinator is evaluator 0, and the only one with a line to each of the others."""

    DEALER = "the label owner"
    COORDINATOR = "the coordinator"
    PARTNER = "the first other owner"


@dataclass(frozen=True)
class Disclosure:
    """Something that a party is meant to learn. Whatever else it receives is uniform."""

    name: str
    to: tuple[Seat, ...]


class PrivateLine(Protocol):
    """A private, ordered line to another party."""

    def send(self, data: bytes | memoryview, disclosure: str = "") -> None:
        """Uniform bytes, unless they belong to the named disclosure."""

    def receive(self, disclosure: str = "") -> bytes:
        """The next bytes, which must have been sent under the same name."""


class Party:
    """Values that only one party has are passed as functions, which only that party calls."""

    def __init__(
        self, seat: Seat, lines: Mapping[Seat, PrivateLine], keys: Mapping[Seat, Stream]
    ) -> None:
        """`keys` holds the streams that the dealer shares with the evaluators, by the other end."""
        self.seat, self._lines, self._keys = seat, lines, keys
        self.is_dealer, self.is_coordinator = seat is Seat.DEALER, seat is Seat.COORDINATOR
        self.trips = 0

    def at_dealer(self, value: Callable[[], T]) -> T:
        """A step that only the dealer takes. The others get None, and must not use it."""
        return value() if self.is_dealer else cast(T, None)

    def at_coordinator(self, value: Callable[[], T]) -> T:
        """The same for the coordinator."""
        return value() if self.is_coordinator else cast(T, None)

    def share_out(
        self, ring: Ring, shape: tuple[int, ...], values: Callable[[], Elements]
    ) -> Elements:
        """Additive shares of the dealer's values for the evaluators, at no trip. The dealer gets 0.

        The partner's share comes from its key, and so hides the values in the coordinator's.
        """
        if self.is_coordinator:
            return self._receive(Seat.DEALER, ring, shape)
        if not self.is_dealer:
            return ring.random(self._keys[Seat.DEALER], shape)
        partners = ring.random(self._keys[Seat.PARTNER], shape)
        self._lines[Seat.COORDINATOR].send(ring.write(ring.subtract(values(), partners)))
        return ring.zeros(shape)

    def masked(
        self, ring: Ring, term: Elements, with_dealer: bool
    ) -> tuple[Elements | None, Elements]:
        """From each party's term of a sum, to its m and its mask of that sum. One trip.

        Each evaluator's term leaves it only under a fresh mask that the other does not know.
        """
        shape = term.shape
        dealt = self.share_out(ring, shape, lambda: term) if with_dealer else None
        self.trips += 1
        if self.is_dealer:
            masks = (
                ring.random(self._keys[seat], shape) for seat in (Seat.COORDINATOR, Seat.PARTNER)
            )
            return None, ring.add(*masks)
        other = Seat.PARTNER if self.is_coordinator else Seat.COORDINATOR
        mask = ring.random(self._keys[Seat.DEALER], shape)
        own = ring.add(term if dealt is None else ring.add(term, dealt), mask)
        self._lines[other].send(ring.write(own))
        return ring.add(own, self._receive(other, ring, shape)), mask

    def opened(
        self, what: Disclosure, ring: Ring, m: Elements | None, mask: Elements
    ) -> Elements | None:
        """m − λ at the one recipient, who gets the half that it lacks. None at the others."""
        (recipient,) = what.to
        if self.seat is Seat.PARTNER:
            return None
        other = Seat.COORDINATOR if self.is_dealer else Seat.DEALER
        if self.seat is not recipient:
            self._lines[other].send(ring.write(mask if m is None else m), what.name)
            return None
        lacking = self._receive(other, ring, mask.shape, what.name)
        return ring.subtract(lacking, mask) if m is None else ring.subtract(m, lacking)

    def opened_unordered(
        self, what: Disclosure, ring: Ring, m: Elements | None, mask: Elements
    ) -> Elements | None:
        """At the coordinator, the values of a (rows,) list without their rows. One trip.

        The partner has m and the dealer λ. They shuffle those alike, and add the same pad.
        """
        assert what.to == (Seat.COORDINATOR,)
        self.trips += 1
        if self.is_coordinator:
            halves = (
                self._receive(seat, ring, mask.shape, what.name)
                for seat in (Seat.PARTNER, Seat.DEALER)
            )
            return ring.subtract(*halves)
        key = self._keys[Seat.PARTNER if self.is_dealer else Seat.DEALER]
        shuffled = (mask if m is None else m)[key.permutation(len(mask))]
        padded = ring.add(shuffled, ring.random(key, mask.shape))
        self._lines[Seat.COORDINATOR].send(ring.write(padded), what.name)
        return None

    def tell(self, what: Disclosure, sender: Seat, kind: type[T], value: Callable[[], T]) -> T:
        """Plain data from the dealer or the coordinator. Only it and the recipients may use it."""
        if self.seat is sender:
            told = value()
            for seat in set(what.to) - {sender}:
                self._lines[seat].send(write_json(kind, told), what.name)
            return told
        if self.seat not in what.to:
            return cast(T, None)
        return read_json(kind, self._lines[sender].receive(what.name), what.name)

    def announce(self, what: Disclosure, kind: type[T], value: Callable[[], T]) -> T:
        """Plain data from the coordinator to both others, which may then steer the program."""
        return self.tell(what, Seat.COORDINATOR, kind, value)

    def _receive(
        self, sender: Seat, ring: Ring, shape: tuple[int, ...], disclosure: str = ""
    ) -> Elements:
        data = self._lines[sender].receive(disclosure)
        expect(len(data) == ring.size(shape), "a list of masked values has the wrong length")
        return ring.read(data, shape)

"""One of the three parties: its keys, its lines, and every way that data leaves it."""

from collections.abc import Callable, Mapping
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, Protocol, TypeVar

import numpy as np

from vertree.core.crypto.masked.lockstep import Lockstep
from vertree.core.crypto.masked.private import (
    AllThree,
    AtCoordinator,
    Coordinator,
    Disclosure,
    H,
    Private,
    Seat,
)
from vertree.core.crypto.masked.rings import Elements, Ring
from vertree.core.crypto.randomness import Stream
from vertree.core.errors import expect
from vertree.core.system.arrays import Ints
from vertree.core.system.typed_json import read_json, write_json

T = TypeVar("T")

_EVALUATORS = Seat.COORDINATOR, Seat.PARTNER
_WRONG_LENGTH = "a list of masked values has the wrong length"


class PrivateLine(Protocol):
    """A private, ordered line to another party."""

    def send(self, data: bytes | memoryview, disclosure: str = "") -> None:
        """Send bytes, which are uniform unless they belong to the named disclosure."""

    def receive(self, disclosure: str = "") -> bytes | memoryview:
        """Return the next bytes, which must have been sent under the same name."""


class Party:
    """All three parties make the same calls on their `Party`, in the same order."""

    def __init__(
        self, seat: Seat, lines: Mapping[Seat, PrivateLine], keys: Mapping[Seat, Stream]
    ) -> None:
        """`keys` holds the streams that this party shares with others, by the other end."""
        self.seat = seat
        self.is_dealer = seat is Seat.DEALER
        self.is_coordinator = seat is Seat.COORDINATOR
        self.trips = 0
        self.lockstep = Lockstep()
        self._lines = lines
        self._keys = keys
        self._one_is_behind = False
        """Whether one evaluator has had to wait for the other since their last exchange."""

    def only_at(self, holder: type[H], value: T) -> Private[H, T]:
        """Pass a value that all three have to a step that takes one holder's."""
        if self.seat is holder.seat:
            return Private.here(holder, value)
        return Private.elsewhere(holder)

    def share_out(
        self, ring: Ring, shape: tuple[int, ...], values: Callable[[], Elements]
    ) -> Elements:
        """Give the evaluators additive shares of the dealer's `values`, at no trip.

        Only the dealer calls `values`, and its own result is 0. The partner's share comes from its
        key, and so hides the values in the coordinator's share.
        """
        share = self.split(ring, shape, values)
        return ring.zeros(shape) if self.is_dealer else share

    def split(self, ring: Ring, shape: tuple[int, ...], values: Callable[[], Elements]) -> Elements:
        """Do as `share_out` does, but let the dealer keep a copy of the partner's share."""
        if self.is_coordinator:
            return self._receive(Seat.DEALER, ring, shape)
        if not self.is_dealer:
            return ring.random(self._keys[Seat.DEALER], shape)
        partners_share = ring.random(self._keys[Seat.PARTNER], shape)
        self._lines[Seat.COORDINATOR].send(ring.write(ring.subtract(values(), partners_share)))
        return partners_share

    def masked_by_coordinator(
        self, ring: Ring, shape: tuple[int, ...], values: AtCoordinator[Elements]
    ) -> tuple[Elements | None, Elements]:
        """Return each party's m and mask of the coordinator's values. Only the partner waits.

        The partner gets m under a fresh λ₀. λ₁ is 0, since the coordinator knows the values.
        """
        self._one_is_behind = True
        if self.seat is Seat.PARTNER:
            return self._receive(Seat.COORDINATOR, ring, shape), ring.zeros(shape)
        mask = ring.random(self._keys[Seat.COORDINATOR if self.is_dealer else Seat.DEALER], shape)
        if self.is_dealer:
            return None, mask
        m = ring.add(values.value, mask)
        self._lines[Seat.PARTNER].send(ring.write(m))
        return m, mask

    def masked(
        self, ring: Ring, term: Elements, with_dealer: bool
    ) -> tuple[Elements | None, Elements]:
        """From each party's term of a sum, return its m and its mask of that sum. One trip."""
        m, masks = self.masked_apart(ring, term, with_dealer)
        return m, reduce(ring.add, masks)

    def masked_apart(
        self, ring: Ring, term: Elements, with_dealer: bool
    ) -> tuple[Elements | None, list[Elements]]:
        """Do as `masked` does, and list the masks: an evaluator's own, or the dealer's λ₀ and λ₁.

        The dealer's m is None. Each evaluator's term leaves it only under a fresh mask that the
        other does not know.
        """
        shape = term.shape
        dealt = self.share_out(ring, shape, lambda: term) if with_dealer else None
        if self.is_dealer:
            masks = [ring.random(self._keys[seat], shape) for seat in _EVALUATORS]
            self.lockstep.together(self._exchange, memoryview(b""), is_trip=True)
            return None, masks
        mask = ring.random(self._keys[Seat.DEALER], shape)
        ours = ring.add(term if dealt is None else ring.add(term, dealt), mask)
        theirs = self.lockstep.together(self._exchange, ring.write(ours), is_trip=True)
        return ring.add(ours, ring.read(theirs, shape)), [mask]

    def split_between_sides(self, ring: Ring, term: Elements, with_dealer: bool) -> Elements:
        """From each party's term of a sum, return its side's share. Only the coordinator waits.

        The coordinator is one side. The partner and the dealer are the other, and draw one share
        from their key, which hides the partner's term from the coordinator.
        """
        shape = term.shape
        self._one_is_behind = True
        dealt = self.share_out(ring, shape, lambda: term) if with_dealer else None
        if self.is_dealer:
            return ring.random(self._keys[Seat.PARTNER], shape)
        ours = term if dealt is None else ring.add(term, dealt)
        if self.is_coordinator:
            return ring.add(ours, self._receive(Seat.PARTNER, ring, shape))
        share = ring.random(self._keys[Seat.DEALER], shape)
        self._lines[Seat.COORDINATOR].send(ring.write(ring.subtract(ours, share)))
        return share

    def opened(
        self, what: Disclosure[H], ring: Ring, m: Elements | None, mask: Elements
    ) -> Private[H, Elements]:
        """Open m − λ to the recipient of `what`, who is sent the half that it lacks."""

        def open_it() -> Private[H, Elements]:
            if self.seat is Seat.PARTNER:
                return Private.elsewhere(what.to)
            other = Seat.COORDINATOR if self.is_dealer else Seat.DEALER
            if self.seat is not what.to.seat:
                self._lines[other].send(ring.write(mask if m is None else m), what.name)
                return Private.elsewhere(what.to)
            lacking = self._receive(other, ring, mask.shape, what.name)
            secret = ring.subtract(lacking, mask) if m is None else ring.subtract(m, lacking)
            return Private.here(what.to, secret)

        return self._back_to_back(open_it)

    def opened_unordered(
        self, what: Disclosure[Coordinator], ring: Ring, m: Elements | None, mask: Elements
    ) -> AtCoordinator[Elements]:
        """Open a (rows, …) list to the coordinator, in an order that it cannot know. One trip.

        The partner has m and the dealer λ. They shuffle those alike, and add the same pad.
        """
        self.trips += 1
        if self.is_coordinator:
            padded_m = self._receive(Seat.PARTNER, ring, mask.shape, what.name)
            padded_mask = self._receive(Seat.DEALER, ring, mask.shape, what.name)
            return Private.here(Coordinator, ring.subtract(padded_m, padded_mask))
        key = self._keys[Seat.PARTNER if self.is_dealer else Seat.DEALER]
        shuffled = (mask if m is None else m)[key.permutation(len(mask))]
        padded = ring.add(shuffled, ring.random(key, mask.shape))
        self._lines[Seat.COORDINATOR].send(ring.write(padded), what.name)
        return Private.elsewhere(Coordinator)

    def hidden_order(self, count: int) -> Ints:
        """Draw a (count,) order that the coordinator cannot know. Its own is unshuffled."""
        if self.is_coordinator:
            return np.arange(count)
        return self._keys[Seat.PARTNER if self.is_dealer else Seat.DEALER].permutation(count)

    def drawn_with_dealer(
        self, evaluator: Seat, ring: Ring, shape: tuple[int, ...]
    ) -> Elements | None:
        """Draw elements that this evaluator and the dealer both know. The other one gets None."""
        if self.is_dealer:
            return ring.random(self._keys[evaluator], shape)
        return ring.random(self._keys[Seat.DEALER], shape) if self.seat is evaluator else None

    def opened_to_evaluators(self, ring: Ring, term: Elements) -> Elements | None:
        """Add the evaluators' terms of a value that is uniform to each. The dealer gets None."""
        if self.is_dealer:
            self.lockstep.together(self._exchange, memoryview(b""), is_trip=True)
            return None
        theirs = self.lockstep.together(self._exchange, ring.write(term), is_trip=True)
        return ring.add(term, ring.read(theirs, term.shape))

    def passed_on(self, ring: Ring, half: Elements) -> Elements:
        """Give the coordinator the partner's m under a pad, which the dealer adds to its λ too.

        The two owners may have rearranged their halves alike. The coordinator's gives only a shape.
        """
        if self.is_coordinator:
            return self._receive(Seat.PARTNER, ring, half.shape)
        key = self._keys[Seat.PARTNER if self.is_dealer else Seat.DEALER]
        padded = ring.add(half, ring.random(key, half.shape))
        if not self.is_dealer:
            self._lines[Seat.COORDINATOR].send(ring.write(padded))
        return padded

    def tell(self, what: Disclosure[H], kind: type[T], told: Private[Any, T]) -> Private[H, T]:
        """Send plain data of this `kind` from its holder to the recipient of `what`."""

        def tell_it() -> Private[H, T]:
            if told.is_here:
                self._lines[what.to.seat].send(write_json(kind, told.value), what.name)
            if self.seat is not what.to.seat:
                return Private.elsewhere(what.to)
            return Private.here(what.to, self._receive_json(told.holder.seat, kind, what.name))

        return self._back_to_back(tell_it)

    def announce(self, what: Disclosure[AllThree], kind: type[T], told: AtCoordinator[T]) -> T:
        """Send plain data from the coordinator to both others. It may then steer the program."""

        def announce_it() -> T:
            if not self.is_coordinator:
                return self._receive_json(Seat.COORDINATOR, kind, what.name)
            for seat in (Seat.DEALER, Seat.PARTNER):
                self._lines[seat].send(write_json(kind, told.value), what.name)
            return told.value

        return self._back_to_back(announce_it)

    def _exchange(self, steps: list[memoryview]) -> list[bytes | memoryview]:
        """Make one trip for all these programs. The other evaluator's steps are as long as ours."""
        self.trips += 2 if self._one_is_behind else 1
        self._one_is_behind = False
        if self.is_dealer:
            return [b""] * len(steps)
        line = self._lines[Seat.PARTNER if self.is_coordinator else Seat.COORDINATOR]
        line.send(steps[0] if len(steps) == 1 else b"".join(steps))
        received = line.receive()
        ends = [0, *accumulate(map(len, steps))]
        expect(len(received) == ends[-1], _WRONG_LENGTH)
        if len(steps) == 1:
            return [received]
        # The copies are aligned, which a step that follows one of an odd length would not be.
        return [bytes(received[start:stop]) for start, stop in pairwise(ends)]

    def _back_to_back(self, transfer: Callable[[], T]) -> T:
        """Make a transfer right after the other programs', so that they wait out one latency."""
        result: T = self.lockstep.together(_call_each, transfer)
        return result

    def _receive(
        self, sender: Seat, ring: Ring, shape: tuple[int, ...], disclosure: str = ""
    ) -> Elements:
        data = self._lines[sender].receive(disclosure)
        expect(len(data) == ring.size(shape), _WRONG_LENGTH)
        return ring.read(data, shape)

    def _receive_json(self, sender: Seat, kind: type[T], disclosure: str) -> T:
        return read_json(kind, bytes(self._lines[sender].receive(disclosure)), disclosure)


def _call_each(transfers: list[Callable[[], Any]]) -> list[Any]:
    return [transfer() for transfer in transfers]

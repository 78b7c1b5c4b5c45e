"""Sorting many lists of secret fractions, and then putting other secrets in the same orders.

A sorting network finds the orders, by the same comparisons whatever the values. Each order is then
split into three permutations. Two parties know each, and the third has no idea of it, so nobody
knows anything of the order. Two parties that hold a secret between them can permute it for nothing.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.comparison import is_negative
from vertree.core.crypto.masked.private import Coordinator, Seat
from vertree.core.crypto.masked.rings import WORD32, WORD64
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.system.arrays import Ints

TRIPS_IN_A_STAGE = 5


@dataclass(frozen=True)
class _Permutations:
    """A permutation of each list, which all but the `outsider` know."""

    outsider: Seat
    places: Ints | None
    """(…, length): where each entry is taken from. The outsider has None."""

    @classmethod
    def sorting(cls, outsider: Seat, keys: Ints | None) -> "_Permutations":
        """Return the permutations that sort these (…, length) keys."""
        return cls(outsider, None if keys is None else np.argsort(keys))

    def __getitem__(self, lists: slice) -> "_Permutations":
        return _Permutations(self.outsider, None if self.places is None else self.places[lists])

    def inverse(self) -> "_Permutations":
        """Return the permutations that undo these."""
        return self.sorting(self.outsider, self.places)

    def of(self, values: Shares) -> Shares:
        """Permute (count, …, length) values, in which the outsider's term is 0."""
        if (places := self.places) is None:
            return values
        starts = np.arange(0, places.size, places.shape[-1]).reshape(*places.shape[:-1], 1)
        return values.map(lambda term: term.reshape(len(term), -1).take(places + starts, axis=1))


@dataclass(frozen=True)
class Orders:
    """A secret order for each of some lists. It is these three permutations, one after another."""

    _of_evaluators: _Permutations
    _without_partner: _Permutations
    _without_coordinator: _Permutations

    @classmethod
    def rising(cls, numerators: Masked, denominators: Masked, bound: int) -> "Orders":
        """Order each list of (…, length) fractions. Equal ones keep their order.

        `bound` bounds the size of a difference of cross products, and the ring must hold
        `largest_lead`. A denominator is positive, or else 0 under a 1, which comes last.
        """
        party = numerators.party
        places = _sorted_places(numerators, denominators, bound).narrowed(WORD32)
        shape = places.shape
        first = _Permutations.sorting(
            Seat.COORDINATOR, party.drawn_with_dealer(Seat.PARTNER, WORD64, shape)
        )
        second = _Permutations.sorting(
            Seat.PARTNER, party.drawn_with_dealer(Seat.COORDINATOR, WORD64, shape)
        )
        shuffled = first.of(_without(Seat.COORDINATOR, places[None].shares()))
        shuffled = second.of(_without(Seat.PARTNER, shuffled))
        # Each evaluator lacks one of the two shuffles, so to it these are uniform permutations.
        opened = party.opened_to_evaluators(WORD32, _without(Seat.DEALER, shuffled).term[0])
        third = _Permutations.sorting(Seat.DEALER, opened).inverse()
        return cls(third, second.inverse(), first.inverse())

    def __getitem__(self, lists: slice) -> "Orders":
        return Orders(
            self._of_evaluators[lists],
            self._without_partner[lists],
            self._without_coordinator[lists],
        )

    def running_sums(self, values: Masked) -> Masked:
        """Add to each of the (count, …, length) values all those before it in its list's order."""
        terms = self._of_evaluators.of(values.shares())
        for step in (self._without_partner, self._without_coordinator):
            terms = step.of(_without(step.outsider, terms))
        terms = self._without_coordinator.inverse().of(terms.cumsum(axis=-1))
        for step in (self._without_partner, self._of_evaluators):
            terms = step.inverse().of(_without(step.outsider, terms))
        return terms.masked()


def largest_lead(bound: int, length: int) -> int:
    """Return a bound on the numbers by whose signs `Orders.rising` sorts lists of this length."""
    return (bound + 1) * length


@cache
def network(length: int) -> list[tuple[Ints, Ints]]:
    """Return the stages of Batcher's merge exchange, each as its pairs' earlier and later places.

    This is algorithm 5.2.2 M in Knuth's The Art of Computer Programming.
    """
    stages: list[tuple[Ints, Ints]] = []
    powers = [1 << bit for bit in reversed(range((length - 1).bit_length()))]
    for number, power in enumerate(powers):
        merges = ((higher - power, power) for higher in powers[:number])
        for distance, wanted_bit in ((power, 0), *merges):
            earlier = np.flatnonzero(np.arange(length - distance) & power == wanted_bit)
            if len(earlier):
                stages.append((earlier, earlier + distance))
    return stages


def _sorted_places(numerators: Masked, denominators: Masked, bound: int) -> Masked:
    """Return for each rank in each list the place of its fraction, as (…, length)."""
    *lists, length = numerators.shape
    places = Masked.public(numerators.party, numerators.ring, np.arange(length))
    # Scaled up, the least difference of two fractions outweighs any difference of places.
    entries = stack([numerators.times([length]), denominators, places])
    entries = entries.reshape(3, math.prod(lists), length).transpose(2, 0, 1)
    for earlier, later in network(length):
        one = entries[earlier]
        other = entries[later]
        gaps = other - one
        lead = other[:, 0] * one[:, 1] - one[:, 0] * other[:, 1] + gaps[:, 2].shares()
        is_swapped = is_negative(lead, largest_lead(bound, length))
        moved = times_bit(is_swapped[:, None], gaps).masked()
        idle = np.setdiff1d(np.arange(length), [earlier, later])
        back = np.argsort(np.concatenate([earlier, later, idle]))
        entries = concatenate([one + moved, other - moved, entries[idle]])[back]
    return entries[:, 2].transpose(1, 0).reshape(*lists, length)


def _without(outsider: Seat, values: Shares) -> Shares:
    """Return the same secret with the `outsider`'s term at 0. It sends one element for each.

    The outsider's term goes to one party under a pad, which the other draws too.
    """
    party = values.party
    ring = values.ring
    term = values.term
    if outsider is Seat.DEALER:
        term = ring.add(term, party.share_out(ring, term.shape, lambda: values.term))
    elif outsider is Seat.PARTNER:
        share = party.split_between_sides(ring, term, with_dealer=False)
        term = ring.add(term, share) if party.is_dealer else share
    else:
        m, mask = party.masked_by_coordinator(ring, term.shape, party.only_at(Coordinator, term))
        term = ring.subtract(term, mask) if m is None else ring.add(term, m)
    if party.seat is outsider:
        term = ring.zeros(term.shape)
    return Shares(party, ring, term, with_dealer=outsider is not Seat.DEALER)

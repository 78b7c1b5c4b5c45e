"""Finding the first greatest of many secret fractions, without showing any comparison.

Each round compares all pairs within groups, and the best of each group goes on. Larger groups take
more comparisons and fewer rounds.
"""

from functools import cache, lru_cache

import numpy as np

from vertree.core.crypto.masked.bits import from_digits, times_bit
from vertree.core.crypto.masked.comparison import is_negative
from vertree.core.crypto.masked.gates import WIDEST_GATE, all_of
from vertree.core.crypto.masked.rings import Ring
from vertree.core.crypto.masked.values import Masked, concatenate, stack
from vertree.core.system.arrays import Flags, Ints

COMPARISONS_WORTH_A_TRIP = 800
"""So many cost the CPU time of a trip. On a slow link their bytes take half a trip's time."""
_TRIPS_IN_A_ROUND = 6


def champions(entrants: Masked, bound: int) -> Masked:
    """Return (contests, entrants) `FLAGS`, with a 1 for the first greatest of each contest.

    At least two `entrants` come as (1, contests, entrants) numbers, or as (2, contests, entrants)
    numerators and denominators. `bound` bounds the size of a difference of numbers, or of cross
    products. A denominator is positive, or else 0 under a negative numerator, which ranks lowest.
    """
    _, contests, count = entrants.shape
    group_of = np.arange(count)
    victories = []
    for size in _plan(contests, count)[1]:
        # The last group is filled with copies of its last entrant, which lose their ties.
        left = entrants.shape[2]
        seats = np.minimum(np.arange(-(-left // size) * size), left - 1).reshape(-1, size).T
        groups = entrants[:, :, seats].transpose(2, 0, 1, 3)
        wins = _wins(groups, bound)
        group_of, seat = np.divmod(group_of, size)
        victories.append(wins.transpose(1, 0, 2)[:, seat, group_of])
        if left > size:
            gained = times_bit(wins[1:, None], groups[1:] - groups[:1]).sum(axis=0)
            entrants = (groups[0].shares() + gained).masked()
    # The champion's seat has won in every round.
    return all_of(stack(victories))


def first_greatest_of(numbers: Masked, bound: int, ring: Ring) -> Masked:
    """Return in `ring` the (contests,) place of each winner among (contests, entrants) numbers."""
    flags = champions(numbers[None], bound).transpose(1, 0)
    return from_digits(flags, ring, np.arange(len(flags))).masked()


def _wins(groups: Masked, bound: int) -> Masked:
    """Mark the best of (size, 1 or 2, contests, groups) entrants, in (size, contests, groups)."""
    earlier, later, pairs, is_earlier = _pairings(len(groups))
    one = groups[earlier]
    other = groups[later]
    is_fraction = groups.shape[1] == 2
    lead = one[:, 0] * other[:, 1] - other[:, 0] * one[:, 1] if is_fraction else (one - other)[:, 0]
    later_wins = is_negative(lead, bound)
    # An entrant wins if it beats all before it, and none after it beats it. Adding a public 1
    # negates the bits of the pairs in which it is the earlier. The first wins if no other does.
    others = all_of(later_wins[pairs] + is_earlier[:, :, None, None])
    return concatenate([~others.sum(axis=0)[None], others])


@cache
def _pairings(size: int) -> tuple[Ints, Ints, Ints, Flags]:
    """List the pairs of seats in a group of this size.

    The first two results are each pair's earlier and later seat. The other two have the shape
    (rivals, seats but the first). They give the pair in which a seat meets each of its rivals, and
    whether it is the earlier of the two.
    """
    earlier, later = np.triu_indices(size, 1)
    pair = np.zeros((size, size), int)
    pair[earlier, later] = pair[later, earlier] = np.arange(len(earlier))
    seats = np.arange(1, size)
    rivals = np.array([np.delete(np.arange(size), seat) for seat in seats]).T
    return earlier, later, pair[rivals, seats], rivals > seats


@lru_cache(maxsize=2**12)
def _plan(contests: int, entrants: int) -> tuple[int, tuple[int, ...]]:
    """Return the lowest cost in comparisons, trips included, and each round's size of group."""
    plans = []
    for size in range(2, min(entrants, 1 + WIDEST_GATE) + 1):
        groups = -(-entrants // size)
        trips = _TRIPS_IN_A_ROUND - (size == 2)  # One comparison needs no AND.
        cost = contests * groups * size * (size - 1) // 2 + trips * COMPARISONS_WORTH_A_TRIP
        later_cost, later_sizes = _plan(contests, groups)
        plans.append((cost + later_cost, (size, *later_sizes)))
    return min(plans, default=(0, ()))

"""Finding the first greatest of many secret fractions, without showing any comparison.

Each round compares all pairs within groups, and the best of each group goes on. Larger groups take
more comparisons and fewer rounds.
"""

from functools import cache, lru_cache

import numpy as np

from vertree.core.crypto.masked.bits import times_bit, weighted_sum
from vertree.core.crypto.masked.comparison import is_negative
from vertree.core.crypto.masked.gates import WIDEST_GATE, all_of
from vertree.core.crypto.masked.rings import Ring
from vertree.core.crypto.masked.values import Masked, concatenate, stack
from vertree.core.system.arrays import Flags, Ints

_COMPARISONS_WORTH_A_TRIP = 800
"""In CPU time. At 170 bytes each they also take a slow link about half as long as a trip does."""
_TRIPS_IN_A_ROUND = 6


def champions(entrants: Masked, bound: int) -> Masked:
    """(contests, entrants) `FLAGS`, of which only the first greatest of each contest has a 1.

    At least two `entrants` come as (1, contests, entrants) numbers, or as (2, contests, entrants)
    numerators and denominators. `bound` bounds the size of a difference of numbers, or of cross
    products. A denominator is positive, or else 0 under a negative numerator, which ranks lowest.
    """
    _, contests, count = entrants.shape
    group_of, victories = np.arange(count), []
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
    """(contests,) in `ring`: the place of the winner among (contests, entrants) numbers."""
    flags = champions(numbers[None], bound).transpose(1, 0)
    return weighted_sum(flags, ring, lambda: np.arange(len(flags))).masked()


def _wins(groups: Masked, bound: int) -> Masked:
    """(size, contests, groups) `FLAGS`: the best of (size, 1 or 2, contests, groups) entrants."""
    earlier, later, pairs, is_earlier = _pairings(len(groups))
    one, other = groups[earlier], groups[later]
    is_fraction = groups.shape[1] == 2
    lead = one[:, 0] * other[:, 1] - other[:, 0] * one[:, 1] if is_fraction else (one - other)[:, 0]
    later_wins = is_negative(lead, bound)
    # An entrant wins if it beats all before it, and none after it beats it. Adding a public 1
    # negates the bits of the pairs in which it is the earlier. The first wins if no other does.
    others = all_of(later_wins[pairs] + is_earlier[:, :, None, None])
    return concatenate([~others.sum(axis=0)[None], others])


@cache
def _pairings(size: int) -> tuple[Ints, Ints, Ints, Flags]:
    """The two seats of each pair in a group. Then, as (rivals, seats but the first), the pair in
    which a seat meets each rival, and whether it is the earlier of them."""
    earlier, later = np.triu_indices(size, 1)
    pair = np.zeros((size, size), int)
    pair[earlier, later] = pair[later, earlier] = np.arange(len(earlier))
    own = np.arange(1, size)
    rivals = np.array([np.delete(np.arange(size), seat) for seat in own]).T
    return earlier, later, pair[rivals, own], rivals > own


@lru_cache(maxsize=2**12)
def _plan(contests: int, entrants: int) -> tuple[int, tuple[int, ...]]:
    """The lowest cost in comparisons, trips included, and the size of the groups in each round."""
    plans = []
    for size in range(2, min(entrants, 1 + WIDEST_GATE) + 1):
        groups = -(-entrants // size)
        trips = _TRIPS_IN_A_ROUND - (size == 2)  # One comparison needs no AND.
        cost = contests * groups * size * (size - 1) // 2 + trips * _COMPARISONS_WORTH_A_TRIP
        later_cost, later_sizes = _plan(contests, groups)
        plans.append((cost + later_cost, (size, *later_sizes)))
    return min(plans, default=(0, ()))

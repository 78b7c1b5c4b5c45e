"""Finding the first greatest of many secret fractions, without showing any comparison."""

import numpy as np

from vertree.core.crypto.masked.bits import FAN_IN, all_of, times_bit
from vertree.core.crypto.masked.comparison import is_negative
from vertree.core.crypto.masked.values import Masked, stack

_COMPARISONS_WORTH_A_ROUND = 2**13
_LARGEST_GROUP = 1 + FAN_IN**2
_PLACE, _TOP, _BOTTOM = range(3)
"""An entrant's fields."""


def first_greatest_of(numerators: Masked, denominators: Masked | None, bound: int) -> Masked:
    """(contests,): the place of the winner among (contests, entrants) fractions or plain numbers.

    Denominators are positive, and `bound` bounds the size of a difference of cross products. Each
    round compares all pairs within groups, which grow as the entrants become few.
    """
    party, ring, contests = numerators.party, numerators.ring, len(numerators)
    places = Masked.public(party, ring, np.arange(numerators.shape[1])[None])
    entrants = stack([places, numerators, *([] if denominators is None else [denominators])])
    while (count := entrants.shape[2]) > 1:
        size = min(
            max(2, 1 + 2 * _COMPARISONS_WORTH_A_ROUND // (contests * count)), _LARGEST_GROUP, count
        )
        # The last group is filled with copies of its last entrant, which lose their ties.
        seats = np.minimum(np.arange(-(-count // size) * size), count - 1).reshape(-1, size).T
        entrants = _winners(entrants[:, :, seats].transpose(2, 0, 1, 3), bound)
    return entrants[_PLACE, :, 0]


def _winners(groups: Masked, bound: int) -> Masked:
    """From (size, fields, contests, groups) entrants to the best of each group."""
    size = len(groups)
    earlier, later = np.triu_indices(size, 1)
    lead = groups[earlier, _TOP] - groups[later, _TOP]
    if groups.shape[1] > _BOTTOM:
        lead = (
            groups[earlier, _TOP] * groups[later, _BOTTOM]
            - groups[later, _TOP] * groups[earlier, _BOTTOM]
        ).masked()
    later_wins = is_negative(lead, bound)
    # Entrant k ≥ 1 wins if it beats all before it, and none after it beats it. Adding a
    # public 1 negates the bits of the pairs in which it is the earlier.
    pair = np.zeros((size, size), int)
    pair[earlier, later] = pair[later, earlier] = np.arange(len(earlier))
    rivals = np.array(
        [[rival for rival in range(size) if rival != own] for own in range(1, size)]
    ).T
    own = np.arange(1, size)
    wins = all_of(later_wins[pair[rivals, own]] + (rivals > own)[:, :, None, None])
    gained = times_bit(wins[:, None], groups[1:] - groups[:1]).sum(axis=0)
    return (groups[0].shares() + gained).masked()

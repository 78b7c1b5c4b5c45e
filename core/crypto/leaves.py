"""Finding each row's leaf when every owner knows only its own tests.

An owner's *miss* for a row and a leaf is 1 if one of its tests on the way there fails. The misses
sum to 0 at the row's leaf alone. Modulo a prime, the owners scale them by a common secret factor
and add shares of zero, so the coordinator's sum is 0 at that leaf and uniform noise elsewhere.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vertree.core.crypto.agreement import Keys
from vertree.core.errors import expect
from vertree.core.system.arrays import Flags, Ints

PRIME = 251
"""Above the number of owners, so that misses never add up to it."""

_NUMBERS_AT_ONCE = 2**22


def digits_for(answers: int) -> int:
    digits = 1
    while PRIME**digits < answers:
        digits += 1
    return digits


def rows_at_once(leaves: int) -> int:
    return max(1, _NUMBERS_AT_ONCE // leaves)


class Masks:
    """An owner's half, for one chunk of rows. `chunk` names it, once in the job."""

    def __init__(self, keys: Keys, chunk: str) -> None:
        self._keys, self._chunk = keys, chunk

    def for_table(self, misses: Flags) -> Ints:
        """(rows, leaves). The sum shows each row's leaf, so the rows must be in a secret order."""
        factors = 1 + self._common("factors", PRIME - 1, *misses.shape)
        return self._shared(factors * misses)

    def for_prediction(self, misses: Flags, answers: Ints, digits: int) -> tuple[Ints, Ints]:
        """(1 + digits, rows, leaves) shares, and the (digits, rows) pads on the answers.

        `answers` holds one for each leaf at the label owner. The sum shows nothing: each row's
        leaves are rotated, and the answer beside the zero is padded.
        """
        rows, leaves = misses.shape
        turns = self._common("rotations", leaves, rows)
        misses = sliding_window_view(np.tile(misses, 2), leaves, axis=1)[np.arange(rows), turns]
        terms = np.empty((1 + digits, rows, leaves), np.uint16)
        terms[0] = (1 + self._common("factors", PRIME - 1, rows, leaves)) * misses
        terms[1:] = self._common("veils", PRIME, digits, rows, leaves) * misses
        pads = self._common("pads", PRIME, digits, rows)
        if self._keys.has_label:
            for digit, pad in enumerate(pads):
                values = np.tile(answers // PRIME**digit % PRIME, 2).astype(np.uint16)
                terms[1 + digit] += sliding_window_view(values, leaves)[turns] + pad[:, None]
        return self._shared(terms), pads

    def _common(self, purpose: str, limit: int, *shape: int) -> Ints:
        return self._keys.group.randomness.draw(purpose, self._chunk).below(limit, *shape)

    def _shared(self, terms: Ints) -> Ints:
        """Each owner adds a mask that the next in a ring takes away."""
        keys, shape = self._keys, terms.shape
        ahead, behind = (keys.me + 1) % keys.owners, (keys.me - 1) % keys.owners
        added = keys.pairs[ahead].randomness.draw("zero", self._chunk, keys.me)
        removed = keys.pairs[behind].randomness.draw("zero", self._chunk, behind)
        total = terms.astype(np.uint16)
        total += added.below(PRIME, *shape)
        total += PRIME - removed.below(PRIME, *shape)
        return _reduced(total)


def summed(shares: list[Ints]) -> Ints:
    total = np.zeros(shares[0].shape, np.uint16)
    for share in shares:
        total += share
    return _reduced(total)


def zeros_in(sums: Ints) -> Ints:
    """The place of the one zero in each row."""
    rows, places = np.divmod(np.flatnonzero(sums == 0), sums.shape[1])
    expect(np.array_equal(rows, np.arange(len(sums))), "the owners' parts are not of one tree")
    return places


def unpadded(padded: Ints, pads: Ints) -> Ints:
    """From (digits, rows) to each row's answer."""
    digits = (padded.astype(np.int64) - pads) % PRIME
    return np.asarray(PRIME ** np.arange(len(digits)) @ digits)


def _reduced(numbers: Ints) -> Ints:
    # numpy divides by a constant several times faster than it takes a remainder.
    return (numbers - numbers // PRIME * PRIME).astype(np.uint8)

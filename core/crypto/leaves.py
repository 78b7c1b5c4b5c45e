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
"""The modulus. It is above the number of owners, so that misses never add up to it."""

SCORE_DIGITS = 5
"""This many digits in base `PRIME` hold any boosted score, with its sign."""

_NUMBERS_AT_ONCE = 2**22


def digits_for(answers: int) -> int:
    """Return how many digits in base `PRIME` the numbers below `answers` need, at least one."""
    digits = 1
    while PRIME**digits < answers:
        digits += 1
    return digits


def rows_at_once(leaves: int) -> int:
    """Return how many rows go in one chunk, so that a (rows, leaves) array stays small."""
    return max(1, _NUMBERS_AT_ONCE // leaves)


class Masks:
    """Turns one owner's misses for a chunk of rows into its shares for the coordinator.

    Every owner gives the chunk the same name, `chunk`, which no other chunk of the job may have.
    """

    def __init__(self, keys: Keys, chunk: str) -> None:
        self._keys = keys
        self._chunk = chunk

    def for_prediction(self, misses: Flags, answers: Ints | None, digits: int) -> tuple[Ints, Ints]:
        """Return the (1 + digits, rows, leaves) uint8 shares and the answers' (rows,) int64 pads.

        `misses` is (rows, leaves) bool, and only the label owner has the (leaves,) `answers`. In
        the owners' sum, the first layer is 0 at the row's leaf, and the others hold the digits of
        its answer plus its pad, modulo `PRIME ** digits`. That shows the coordinator nothing, since
        each row's leaves are rotated in secret, but it can add up several trees' padded answers.

        With no digits, the answer is the leaf itself: the zero's place, padded by the rotation.
        """
        rows, leaves = misses.shape
        rotations = self._common("rotations", leaves, rows)
        # Window r of a row written out twice is that row rotated left by r.
        windows = sliding_window_view(np.tile(misses, 2), leaves, axis=1)
        misses = windows[np.arange(rows), rotations]
        terms = np.empty((1 + digits, rows, leaves), np.uint16)
        terms[0] = (1 + self._common("factors", PRIME - 1, rows, leaves)) * misses
        if not digits:
            return self._shared(terms), -rotations.astype(np.int64)
        # Noise covers the answer at every leaf that the row misses.
        terms[1:] = self._common("veils", PRIME, digits, rows, leaves) * misses
        pads = self._common("pads", PRIME, digits, rows)
        if answers is not None:
            carry = np.zeros((rows, leaves), np.uint16)
            for digit, pad in enumerate(pads):
                values = np.tile(answers // PRIME**digit % PRIME, 2).astype(np.uint16)
                total = sliding_window_view(values, leaves)[rotations] + pad[:, None] + carry
                carry = (total >= PRIME).astype(np.uint16)
                terms[1 + digit] += total
        return self._shared(terms), from_digits(pads)

    def _common(self, purpose: str, limit: int, *shape: int) -> Ints:
        """Draw an array of `shape` with numbers below `limit`, which is the same at every owner."""
        return self._keys.group.randomness.draw(purpose, self._chunk).below(limit, *shape)

    def _shared(self, terms: Ints) -> Ints:
        """Add a share of zero: each owner adds a mask that the next owner in a ring subtracts."""
        keys = self._keys
        shape = terms.shape
        ahead = (keys.me + 1) % keys.owners
        behind = (keys.me - 1) % keys.owners
        added = keys.pairs[ahead].randomness.draw("zero", self._chunk, keys.me)
        removed = keys.pairs[behind].randomness.draw("zero", self._chunk, behind)
        total = terms.astype(np.uint16)
        total += added.below(PRIME, *shape)
        total += PRIME - removed.below(PRIME, *shape)
        return _reduced(total)


def summed(shares: list[Ints]) -> Ints:
    """Add the owners' uint8 shares, all of one shape, modulo `PRIME`."""
    total = np.zeros(shares[0].shape, np.uint16)
    for share in shares:
        total += share
    return _reduced(total)


def zeros_in(sums: Ints) -> Ints:
    """Return the (rows,) int64 position of the zero in each row of the (rows, leaves) `sums`.

    A row with no zero, or with several, raises `ProtocolError`.
    """
    rows, places = np.divmod(np.flatnonzero(sums == 0), sums.shape[1])
    expect(np.array_equal(rows, np.arange(len(sums))), "the owners' parts are not of one tree")
    return places


def from_digits(digits: Ints) -> Ints:
    """Return the (rows,) int64 numbers with these (digits, rows) digits in base `PRIME`.

    The lowest digit comes first.
    """
    return np.asarray(PRIME ** np.arange(len(digits)) @ digits.astype(np.int64))


def _reduced(numbers: Ints) -> Ints:
    # numpy divides by a constant several times faster than it takes a remainder.
    return (numbers - numbers // PRIME * PRIME).astype(np.uint8)

"""Secret indices: one-hot vectors, and look-ups in tables.

For an index x = m − λ, the dealer deals something rotated by λ, and the evaluators rotate it by m.
"""

from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import AtLabelOwner, LabelOwner
from vertree.core.crypto.masked.rings import FLAGS, PACKED, Elements, Moduli, Ring
from vertree.core.crypto.masked.values import Masked, Shares
from vertree.core.system.arrays import Ints

TABLE_LENGTH = 256
_WORDS = TABLE_LENGTH // 64
_FIRST_PLACES = np.arange(0, TABLE_LENGTH, 8, dtype=np.uint8)[:, None]
"""The place in a one-hot at which each of its bytes starts."""
_LOOK_UPS_AT_ONCE = 2**10
"""So few stay in the cache."""


def one_hot(indices: Masked, ring: Ring) -> Shares:
    """Turn (rows, columns) `Moduli` into (rows, Σ (modulus − 1)) indicators, at no trip.

    A column's last value gets no indicator, since it follows from the others.
    """
    assert isinstance(indices.ring, Moduli)
    party = indices.party
    moduli = indices.ring.moduli.astype(np.int64)
    rows = np.arange(len(indices))
    starts = np.cumsum(moduli) - moduli

    def of_minus_mask() -> Elements:
        hot = np.zeros((len(rows), moduli.sum()), ring.dtype)
        hot[rows[:, None], starts + -indices.mask.astype(np.int64) % moduli] = 1
        return hot

    dealt = party.share_out(ring, (len(rows), int(moduli.sum())), of_minus_mask)
    shape = len(rows), int(moduli.sum()) - len(moduli)
    if indices.m is None:
        return Shares(party, ring, ring.zeros(shape))
    term = np.empty(shape, ring.dtype)
    for column, (start, modulus) in enumerate(zip(starts.tolist(), moduli.tolist(), strict=True)):
        # Window w of a row written out twice is that row rotated left by w.
        twice = np.tile(dealt[:, start : start + modulus], 2)
        windows = sliding_window_view(twice, modulus - 1, axis=1)
        term[:, start - column : start - column + modulus - 1] = windows[
            rows, modulus - indices.m[:, column]
        ]
    return Shares(party, ring, term)


class BitTables:
    """Tables of `TABLE_LENGTH` bits, with every rotation laid out as the look-ups need it."""

    def __init__(self, bits: Ints) -> None:
        """`bits` is (tables, TABLE_LENGTH), and public."""
        self._bits = bits.astype(np.uint8)

    @cached_property
    def rotations(self) -> Elements:
        """(tables, TABLE_LENGTH, words): entry j of rotation r is the table at r − j."""
        return _as_words(self._windows()[:, 1:, ::-1])

    @cached_property
    def reflections(self) -> Elements:
        """(tables, TABLE_LENGTH, words): entry j of reflection r is the table at j − r."""
        return _as_words(self._windows()[:, :0:-1])

    def _windows(self) -> Elements:
        """Entry j of window w is the table at w + j."""
        return sliding_window_view(np.tile(self._bits, 2), TABLE_LENGTH, axis=1)

    @classmethod
    def of_numbers(cls, numbers: Ints, bits: int) -> "BitTables":
        """Make a table of each of the low `bits` of each row of (…, TABLE_LENGTH) `numbers`."""
        return cls(
            (numbers[..., None, :] >> np.arange(bits)[:, None] & 1).reshape(-1, TABLE_LENGTH)
        )


def look_up(indices: Masked, tables: BitTables) -> Shares:
    """Read every table at (count,) indices, modulo its length, as (tables, count) `FLAGS`.

    The dealer deals the one-hot of λ, and its inner product with the table rotated by m is entry x.
    That takes no trip.
    """
    party = indices.party
    shape = len(tables.rotations), len(indices)
    hot = _dealt_words(
        party, (len(indices),), lambda: _ONE_HOT.take(indices.mask % TABLE_LENGTH, 0)
    )
    if indices.m is None:
        return Shares(party, FLAGS, FLAGS.zeros(shape))
    rotation = (indices.m % TABLE_LENGTH).astype(np.intp)
    return Shares(
        party,
        FLAGS,
        np.stack([_parity(hot & table.take(rotation, axis=0)) for table in tables.rotations]),
    )


def look_up_chosen(
    indices: Masked, tables: BitTables, count: int, chosen: AtLabelOwner[Ints]
) -> Shares:
    """Read the (count, indices) tables that the label owner has `chosen`, as `FLAGS`. No trip.

    The dealer deals each table moved along by λ, so that entry x lies at place m.
    """
    party = indices.party
    shape = count, len(indices)
    moved = _dealt_words(
        party,
        shape,
        lambda: tables.reflections.reshape(-1, _WORDS).take(
            chosen.value * TABLE_LENGTH + indices.mask % TABLE_LENGTH, axis=0
        ),
    )
    if indices.m is None:
        return Shares(party, FLAGS, FLAGS.zeros(shape))
    place = indices.m.astype(np.uint8)
    octet = np.arange(len(indices)) * (TABLE_LENGTH // 8) + (place >> 3)
    octets = moved.view(np.uint8).reshape(count, -1).take(octet, axis=1)
    return Shares(party, FLAGS, octets >> 7 - place % 8 & 1)


class WordTables:
    """Tables of `TABLE_LENGTH` words, with the sums of entries that `look_up_signed` needs."""

    def __init__(self, words: Ints, ring: Ring, index_ring: Ring) -> None:
        """`words` is (tables, TABLE_LENGTH), and public. Indices will come in `index_ring`."""
        self.ring = ring
        subsets = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
        places = index_ring.subtract(np.arange(TABLE_LENGTH)[:, None], np.arange(8))
        self.sums = ring.of(subsets @ words.T[places]).reshape(-1, len(words))
        """(TABLE_LENGTH · 256, tables): row 256·i + b adds the entries i − j, for b's bits j."""


def look_up_signed(indices: Masked, tables: WordTables) -> tuple[Shares, Masked]:
    """Read every table, up to a secret sign, at (count,) indices in words or `PACKED`. No trip.

    Return (tables, count) numbers, and the (count,) signs of ±1 whose products with them are the
    entries.

    The dealer deals the one-hot of λ as bits, so the evaluators' shares differ only at λ. Each adds
    up the entries m − j for the places j at which its share has a 1. The difference of their sums
    is entry m − λ or its negative, and the dealer knows which. That deals a bit for each entry,
    where shares of the one-hot would take a word.
    """
    party = indices.party
    ring = tables.ring
    count = len(indices)
    half = indices.half().astype(np.uint8)
    hot = party.split(
        PACKED, (count, TABLE_LENGTH // 8), lambda: _ONE_HOT.take(half, axis=0).view(np.uint8)
    )

    def signs(partners_share: Elements) -> Ints:
        bits = partners_share[np.arange(count), half >> 3] >> 7 - half % 8 & 1
        return np.asarray(1 - 2 * bits.astype(np.int8))

    sign = Masked.from_label_owner(party, ring, (count,), party.only_at(LabelOwner, hot).map(signs))
    total = np.zeros((count, tables.sums.shape[1]), ring.dtype)
    if not party.is_dealer:
        for start in range(0, count, _LOOK_UPS_AT_ONCE):
            piece = slice(start, start + _LOOK_UPS_AT_ONCE)
            firsts = indices.ring.subtract(half[piece], _FIRST_PLACES).astype(np.uint16)
            total[piece] = ring.sum(tables.sums.take(firsts << 8 | hot[piece].T, axis=0), axis=0)
    entries = Shares(party, ring, np.ascontiguousarray(total.T))
    return (entries if party.is_coordinator else -entries), sign


def _as_words(bits: Ints) -> Elements:
    return np.ascontiguousarray(np.packbits(bits, axis=-1)).view(np.uint64)


def _dealt_words(party: Party, shape: tuple[int, ...], words: Callable[[], Elements]) -> Elements:
    octets = party.share_out(PACKED, (*shape, 8 * _WORDS), lambda: words().view(np.uint8))
    return octets if party.is_dealer else octets.view(np.uint64)


def _parity(words: Elements) -> Elements:
    return np.asarray(np.bitwise_count(reduce(np.bitwise_xor, np.moveaxis(words, -1, 0))) & 1)


_ONE_HOT = _as_words(np.eye(TABLE_LENGTH, dtype=np.uint8))

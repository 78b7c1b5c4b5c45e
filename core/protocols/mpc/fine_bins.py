"""Tables by fine bin, and look-ups by fine bin, without a one-hot as wide as the fine bins.

A fine bin is known by its two *digits*: its remainders modulo 16 and 63. Each party can take those
of its masks by itself. A table is then a product of two narrow one-hots, and so is a look-up.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import partial, reduce
from itertools import groupby
from operator import add

import numpy as np

from vertree.core.crypto.masked.bits import as_number, times_bit
from vertree.core.crypto.masked.comparison import widened
from vertree.core.crypto.masked.lookup import one_hot
from vertree.core.crypto.masked.products import bit_product, word_product
from vertree.core.crypto.masked.rings import FLAGS, PACKED, WORD16, Elements, Moduli, Ring
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.protocols.mpc.matrix import flags_of, octets_of, packed_columns
from vertree.core.protocols.mpc.sizes import ELEMENTS_AT_ONCE, blocks
from vertree.core.system.threads import Threads
from vertree.core.tree.histogram import FINE_BINS

_SHORT, _LONG = 16, 63
"""The moduli have no common factor. The short digit is the one that is multiplied by amounts."""
assert _SHORT * _LONG == FINE_BINS
_PLACE_OF_BIN = np.arange(FINE_BINS) % _SHORT * _LONG + np.arange(FINE_BINS) % _LONG
_ROWS_IN_SHORT_WORDS = 2**13
"""Twice so many rows can be counted in `WORD16`, and the count still be widened."""


class FineBins:
    """Some fine columns of the job's rows."""

    def __init__(self, bins: Masked, threads: Threads) -> None:
        """`bins` is (rows, columns), modulo `FINE_BINS`."""
        self._rows, self._columns = bins.shape
        self._threads = threads
        digits = [
            concatenate([_one_hot(bins[rows], modulus) for rows in self._blocks(_LONG)], axis=2)
            for modulus in (_SHORT, _LONG)
        ]
        self._short, self._long = digits
        """(columns, values of the digit, bytes) `PACKED`"""

    def of_columns(self, places: Sequence[int]) -> "FineBins":
        """Return just the columns at these places."""
        some = copy(self)
        some._columns = len(places)
        some._short = self._short[list(places)]
        some._long = self._long[list(places)]
        return some

    def tables(self, amounts: Masked, ring: Ring) -> Masked:
        """Add up (statistics, rows) `amounts` into (statistics, columns, fine bins) in `ring`.

        Amounts in `WORD16` must be 0 or 1. They take half the traffic of any others.
        """

        def of_block(rows: slice) -> Shares:
            short = flags_of(self._short, rows)[:, None]
            spread = times_bit(short, amounts[:, None, rows]).masked()
            long = as_number(flags_of(self._long, rows).transpose(0, 2, 1), amounts.ring).masked()
            product = partial(_product, threads=self._threads)
            by_column = zip(spread, long, strict=True)
            return stack([left.product(right, product) for left, right in by_column], axis=1)

        def of_blocks(some: Iterable[slice]) -> Masked:
            return widened(reduce(add, map(of_block, some)).masked(), ring)

        at_once = _ROWS_IN_SHORT_WORDS if amounts.ring is WORD16 else self._rows
        by_block = self._blocks(len(amounts) * _SHORT + _LONG)
        groups = groupby(by_block, key=lambda rows: rows.start // at_once)
        return reduce(add, (of_blocks(some) for _, some in groups))[..., _PLACE_OF_BIN]

    def look_up(self, tables: Masked) -> Masked:
        """Read (columns, bits, fine bins) `FLAGS` at every row, into (columns, bits, bytes)."""
        bits = tables.shape[1]
        by_digits = tables[..., np.argsort(_PLACE_OF_BIN)].reshape(self._columns, -1, _LONG)

        def of_block(rows: slice) -> Shares:
            octets = octets_of(rows)
            by_column = zip(by_digits, self._long[..., octets], strict=True)
            lines = stack([table.product(long, bit_product) for table, long in by_column])
            by_short_digit = lines.map(np.asarray, PACKED).reshape(self._columns, bits, _SHORT, -1)
            return (by_short_digit.masked() & self._short[:, None, :, octets]).sum(axis=2)

        by_block = blocks(self._rows, self._columns * bits * _SHORT // 8)
        return concatenate([*map(of_block, by_block)], axis=2).masked()

    def _blocks(self, elements_in_a_cell: int) -> Iterable[slice]:
        least = ELEMENTS_AT_ONCE // _ROWS_IN_SHORT_WORDS
        return blocks(self._rows, max(self._columns * elements_in_a_cell, least))


def _one_hot(bins: Masked, modulus: int) -> Masked:
    """Return one digit of (rows, columns) fine bins, as (columns, modulus, bytes) `PACKED`."""
    columns = bins.shape[1]
    digits = bins.map(lambda array: array % modulus, Moduli(np.full(columns, modulus)))
    planes = one_hot(digits, FLAGS).map(packed_columns, PACKED).masked()
    planes = planes.reshape(columns, modulus - 1, -1)
    return concatenate([planes, ~planes.sum(axis=1)[:, None]], axis=1)


def _product(spread: Elements, long: Elements, threads: Threads) -> Elements:
    """Multiply (statistics, short, rows) by (rows, long), into (statistics, short · long)."""
    words = np.promote_types(long.dtype, np.uint32)  # The kernel has no shorter ones.
    left = spread.reshape(-1, len(long)).astype(words, copy=False)
    product = word_product(left, np.ascontiguousarray(long, words), threads)
    return product.astype(long.dtype).reshape(len(spread), -1)

"""Where counts lie in a Paillier plaintext, such that no sum can run into its neighbour.

A row's label is a 1 in its class's *slot*. The first class needs no slot, since a cell's rows are
known. With many classes the slots spill over into several plaintexts, called *sheets*.

A sum over the r rows of a cell needs only the low bit_length(r) bits of each slot. So the cells of
a *bundle* are shifted side by side within the slots, and travel in one ciphertext for each sheet.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.errors import expect
from vertree.core.system.arrays import Ints


@dataclass(frozen=True)
class Packing:
    """The layout for counting up to `rows` rows of `classes` classes under a key of `key_bits`."""

    key_bits: int
    classes: int
    rows: int

    @property
    def sheets(self) -> int:
        """How many plaintexts one row's label takes."""
        # Any number of key_bits − 1 bits is below the modulus.
        most_slots = (self.key_bits - 1) // self.rows.bit_length()
        return math.ceil((self.classes - 1) / most_slots)

    @property
    def slots(self) -> int:
        """How many slots each sheet has."""
        return math.ceil((self.classes - 1) / self.sheets)

    @property
    def slot_bits(self) -> int:
        """How wide each slot is. It has room for a count of all the rows, at least."""
        return (self.key_bits - 1) // self.slots

    def plaintexts(self) -> list[int]:
        """Every plaintext that a label can need: zero, and then a 1 in each slot in turn."""
        return [0, *(1 << (slot * self.slot_bits) for slot in range(self.slots))]

    def encode(self, classes: Ints) -> Ints:
        """From (rows,) class numbers to (rows, sheets) int64 indices into `plaintexts()`."""
        sheet, slot = np.divmod(classes.astype(np.int64) - 1, self.slots)
        return np.where(sheet[:, None] == np.arange(self.sheets), slot[:, None] + 1, 0)

    def bundles(self, cell_rows: Ints) -> tuple[Ints, Ints]:
        """Group consecutive cells into bundles that fit a slot, given each cell's number of rows.

        Returns the (cells,) int64 bits that each cell takes, and the (bundles,) int64 first cell of
        each bundle.
        """
        # A float's binary exponent is the integer's bit length.
        bits = np.frexp(cell_rows.astype(float))[1].astype(np.int64)
        ends, starts, start = np.cumsum(bits), [], 0
        while start < len(bits):
            starts.append(start)
            bits_before = ends[start] - bits[start]
            start = int(ends.searchsorted(bits_before + self.slot_bits, "right"))
        return bits, np.array(starts, np.int64)

    def decode(self, plaintexts: Sequence[int], cell_rows: Ints) -> Ints:
        """The (classes, cells) int64 counts in the decrypted bundles.

        `plaintexts` lists the first sheet's bundles, then the second's, and so on. The first class
        gets what the others leave of the (cells,) `cell_rows`.
        """
        bits, starts = self.bundles(cell_rows)
        sizes, ends = np.diff(starts, append=len(bits)), np.cumsum(bits)
        bundle = np.arange(len(starts)).repeat(sizes)
        # A cell lies above the later cells of its bundle.
        last_cells = starts + sizes - 1
        shift = ends[last_cells][bundle] - ends
        expect(len(plaintexts) == self.sheets * len(starts), "the sums do not match the cells")
        data = b"".join(number.to_bytes(self.key_bits // 8, "little") for number in plaintexts)
        shape = self.sheets, len(starts), self.key_bits
        digits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little").reshape(shape)
        lowest = shift + self.slot_bits * np.arange(self.slots)[:, None]
        counts = np.zeros((self.sheets, self.slots, len(bits)), np.int64)
        for bit in range(bits.max(initial=0)):
            wide = np.flatnonzero(bits > bit)
            found = digits[:, bundle[wide], lowest[:, wide] + bit]
            counts[:, :, wide] |= found.astype(np.int64) << bit
        others = counts.reshape(self.sheets * self.slots, len(bits))[: self.classes - 1]
        return np.vstack([cell_rows.astype(np.int64) - others.sum(axis=0), others])

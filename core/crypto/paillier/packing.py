"""Where counts lie in a Paillier plaintext, such that no sum can run into its neighbour.

A row's label is a 1 in its class's *slot*. The first class needs no slot, since a cell's rows are
known. With many classes the slots spill over into several plaintexts, called *sheets*.

A sum over the r rows of a cell needs only the low bit_length(r) bits of each slot. So the cells of
a *bundle* are shifted side by side within the slots, and travel in one ciphertext for each sheet.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.errors import expect
from vertree.core.system.arrays import Ints


@dataclass(frozen=True)
class Packing:
    key_bits: int
    classes: int
    rows: int

    @property
    def sheets(self) -> int:
        # Any number of key_bits − 1 bits is below the modulus.
        return -(-(self.classes - 1) // ((self.key_bits - 1) // self.rows.bit_length()))

    @property
    def slots(self) -> int:
        """In each sheet."""
        return -(-(self.classes - 1) // self.sheets)

    @property
    def slot_bits(self) -> int:
        return (self.key_bits - 1) // self.slots

    def plaintexts(self) -> list[int]:
        """Zero, and then a 1 in each slot."""
        return [0, *(1 << slot * self.slot_bits for slot in range(self.slots))]

    def encode(self, classes: Ints) -> Ints:
        """(rows, sheets) places in `plaintexts`."""
        sheet, slot = np.divmod(classes.astype(np.int64) - 1, self.slots)
        return np.where(sheet[:, None] == np.arange(self.sheets), slot[:, None] + 1, 0)

    def bundles(self, cell_rows: Ints) -> tuple[Ints, Ints]:
        """The bits that each cell takes, and the first cell of each bundle."""
        bits = np.frexp(cell_rows.astype(float))[1].astype(np.int64)
        ends, starts, start = np.cumsum(bits), [], 0
        while start < len(bits):
            starts.append(start)
            start = int(ends.searchsorted(ends[start] - bits[start] + self.slot_bits, "right"))
        return bits, np.array(starts, np.int64)

    def decode(self, plaintexts: Sequence[int], cell_rows: Ints) -> Ints:
        """(classes, cells) counts, from each sheet's bundles. A bundle's last cell lies lowest."""
        bits, starts = self.bundles(cell_rows)
        sizes, ends = np.diff(starts, append=len(bits)), np.cumsum(bits)
        bundle = np.arange(len(starts)).repeat(sizes)
        shift = ends[starts + sizes - 1][bundle] - ends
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

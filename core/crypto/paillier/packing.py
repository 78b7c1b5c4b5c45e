"""Where sums lie in a Paillier plaintext, such that none can run into its neighbour.

Each of a row's numbers has a *lane*: g and h, say, or a 0 or 1 for a class. Each lane gets a *slot*
of a plaintext, and many lanes spill over into several plaintexts, called *sheets*. A signed number
of b bits is raised by 2ᵇ⁻¹, so that it borrows from no other.

A sum over the r rows of a cell needs only the low b + bit_length(r) bits of each slot. So the
cells of a *bundle* are shifted side by side within the slots, and share a ciphertext in each sheet.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.errors import expect
from vertree.core.system.arrays import Ints


@dataclass(frozen=True)
class Packing:
    """The layout for adding up to `rows` rows of `lanes` numbers, under a key of `key_bits`."""

    key_bits: int
    lanes: int
    rows: int
    value_bits: int = 0
    """The bits in each number, with its sign. It is 0 if every number is 0 or 1."""

    @property
    def sheets(self) -> int:
        """Return how many plaintexts one row takes."""
        # Any number of key_bits − 1 bits is below the modulus.
        most_slots = (self.key_bits - 1) // (self.rows.bit_length() + self.value_bits)
        return math.ceil(self.lanes / most_slots)

    @property
    def slots(self) -> int:
        """Return how many slots each sheet has."""
        return math.ceil(self.lanes / self.sheets)

    @property
    def slot_bits(self) -> int:
        """Return how wide each slot is. It has room for the sum of all the rows, at least."""
        return (self.key_bits - 1) // self.slots

    def encode_ones(self, lane: Ints) -> tuple[list[int], Ints]:
        """Return the distinct plaintexts, and (rows, sheets) indices into them, for one-hot rows.

        The (rows,) `lane` says in which lane each row has its 1, and is −1 for a row of zeros.
        """
        sheet, slot = np.divmod(lane.astype(np.int64), self.slots)
        plaintexts = [0, *(1 << (place * self.slot_bits) for place in range(self.slots))]
        return plaintexts, np.where(sheet[:, None] == np.arange(self.sheets), slot[:, None] + 1, 0)

    def encode(self, values: Ints) -> tuple[list[int], Ints]:
        """Return the plaintexts, and (rows, sheets) indices into them, for (lanes, rows) `values`.

        A number that needs more than `value_bits` raises `OverflowError`.
        """
        half = 1 << self.value_bits - 1
        rows = values.shape[1]
        if not -half <= int(values.min()) <= int(values.max()) < half:
            raise OverflowError("a number does not fit its lane")
        plaintexts = np.zeros((rows, self.sheets), object)
        for lane, numbers in enumerate(values):
            sheet, slot = divmod(lane, self.slots)
            plaintexts[:, sheet] += (numbers.astype(object) + half) << slot * self.slot_bits
        return plaintexts.ravel().tolist(), np.arange(plaintexts.size).reshape(plaintexts.shape)

    def bundles(self, cell_rows: Ints) -> tuple[Ints, Ints]:
        """Group consecutive cells into bundles that fit a slot, given each cell's number of rows.

        Returns the (cells,) int64 bits that each cell takes, and the (bundles,) int64 first cell of
        each bundle.
        """
        # A float's binary exponent is the integer's bit length.
        bits = np.frexp(cell_rows.astype(float))[1].astype(np.int64) + self.value_bits
        ends = np.cumsum(bits)
        starts = []
        start = 0
        while start < len(bits):
            starts.append(start)
            bits_before = ends[start] - bits[start]
            start = int(ends.searchsorted(bits_before + self.slot_bits, "right"))
        return bits, np.array(starts, np.int64)

    def decode(self, plaintexts: Sequence[int], cell_rows: Ints) -> Ints:
        """Return the (lanes, cells) int64 sums in the decrypted bundles.

        `plaintexts` lists the first sheet's bundles, then the second's, and so on.
        """
        bits, starts = self.bundles(cell_rows)
        sizes = np.diff(starts, append=len(bits))
        ends = np.cumsum(bits)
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
        for bit in range(min(bits.max(initial=0), 64)):
            wide = np.flatnonzero(bits > bit)
            found = digits[:, bundle[wide], lowest[:, wide] + bit]
            counts[:, :, wide] |= found.astype(np.int64) << bit
        sums = counts.reshape(self.sheets * self.slots, len(bits))[: self.lanes]
        # Both terms may have wrapped around, and their difference is right all the same.
        return sums - (cell_rows.astype(np.int64) << self.value_bits - 1 if self.value_bits else 0)

"""Symmetric private information retrieval, after Gertner, Ishai, Kushilevitz and Malkin.

For each row the owners all have one list of pads. The coordinator fetches the pad of its choice,
and no other. Unless every owner colludes, they learn nothing of its choice.

The list is laid out as a grid, so that traffic grows with the square root of its length. Each owner
gets an XOR share of a one-hot choice of line, and adds up the lines that its share selects. Those
sums add up to the chosen line, under a veil that the owners have in common. A second choice, of a
place in the line, fetches that one place of the veil in the same way.

Everything is in bit planes over the rows, so a row has a choice of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from vertree.core.crypto.agreement import Keys
from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.system.arrays import Ints
from vertree.core.system.bitplanes import Planes, plane_bytes

NOTHING = -1
"""The choice for a row that needs no pad. It looks like any other."""


@dataclass(frozen=True)
class PadGrid:
    """The public sizes of a retrieval."""

    pads: int
    planes: int
    """The bits in each pad."""
    rows: int
    owners: int

    @property
    def width(self) -> int:
        """Return the number of pads in a line of the grid.

        Every owner sends a line, and only one is sent a query, so lines are the shorter side.
        """
        return math.isqrt(self.pads // (1 + self.owners * self.planes)) + 1

    @property
    def height(self) -> int:
        """Return the number of lines in the grid."""
        return -(-self.pads // self.width)

    def query_from(self, seed: Secret) -> Planes:
        """Return the uniform (height + width, bytes) share of a query that `seed` stands for."""
        return Stream(seed).pad(self.height + self.width, self.rows)

    def last_query(self, choices: Ints, seeds: Sequence[Secret]) -> Planes:
        """Return the share that completes a query for the (rows,) `choices`.

        The other owners' shares come from `seeds`. Each is (height + width, bytes) uint8.
        """
        line, place = np.divmod(choices, self.width)
        hot = [line == np.arange(self.height)[:, None], place == np.arange(self.width)[:, None]]
        whole = np.packbits(np.vstack(hot) & (choices != NOTHING), axis=1)
        return reduce(np.bitwise_xor, map(self.query_from, seeds), whole)

    def fetched(self, choices: Ints, replies: Sequence[Planes]) -> Ints:
        """Return the (rows,) chosen pads, given every owner's reply. `NOTHING` fetches noise."""
        total = reduce(np.bitwise_xor, replies)
        return picked(total[:, :-1] ^ total[:, -1:], choices % self.width)


class PadServer:
    """One owner's side. Every owner gives it the same `name`, which is unique in the job."""

    def __init__(self, grid: PadGrid, keys: Keys, name: str) -> None:
        self._grid = grid
        self._keys = keys
        count = grid.height * grid.width
        size = plane_bytes(grid.rows)
        drawn = keys.group.randomness.draw("pads", name).pad(grid.planes * count, grid.rows)
        self.pads = drawn.reshape(grid.planes, count, size)
        """Every row's list of pads, as (planes, pads, bytes) uint8."""
        self._veils = keys.group.randomness.draw("veils", name)
        ahead = (keys.me + 1) % keys.owners
        behind = (keys.me - 1) % keys.owners
        self._zeros = (
            keys.pairs[ahead].randomness.draw("zero", name, keys.me),
            keys.pairs[behind].randomness.draw("zero", name, behind),
        )

    def reply(self, query: Planes) -> Planes:
        """Answer a (height + width, bytes) share of a query with (planes, width + 1, bytes).

        The answer holds this owner's shares of the veiled line, and then of one place's veil.
        """
        grid = self._grid
        lines = query[: grid.height]
        places = query[grid.height :]
        by_line = self.pads.reshape(grid.planes, grid.height, grid.width, -1)
        line = np.bitwise_xor.reduce(by_line & lines[:, None], axis=1)
        veil = self._drawn(self._veils, grid.width)
        lifted = np.bitwise_xor.reduce(veil & places, axis=1, keepdims=True)
        unmasked = np.concatenate([line ^ veil if self._keys.me == 0 else line, lifted], axis=1)
        # Each owner adds a mask that the next one in a ring adds too, so only the sum shows.
        ahead, behind = (self._drawn(stream, grid.width + 1) for stream in self._zeros)
        return np.asarray(unmasked ^ ahead ^ behind)

    def _drawn(self, stream: Stream, count: int) -> Planes:
        planes = self._grid.planes
        rows = self._grid.rows
        return stream.pad(planes * count, rows).reshape(planes, count, -1)


def picked(lists: Planes, choices: Ints) -> Ints:
    """Return each row's (rows,) number in the list that it chooses from (planes, lists, bytes)."""
    rows = np.arange(len(choices))
    bits = lists[:, choices, rows >> 3] >> (7 - rows % 8) & 1
    return np.asarray((bits << np.arange(len(lists))[:, None]).sum(axis=0))

"""A: the one-hot matrix of every row's bins, made once for all trees and folds.

A level's histograms are one product with it, whose traffic does not grow with the rows. Its product
with a split's selection of bins, modulo 2, is every row's branch.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.lookup import one_hot
from vertree.core.crypto.masked.products import bit_product, word_product
from vertree.core.crypto.masked.rings import FLAGS, PACKED, Elements, Ring
from vertree.core.crypto.masked.values import Masked, Shares, concatenate
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.places import Places
from vertree.core.protocols.mpc.sizes import Sizes, blocks
from vertree.core.system.arrays import Ints
from vertree.core.system.bitplanes import plane_bytes
from vertree.core.system.progress import Progress, in_per_cent
from vertree.core.system.workspace import Workspace

_ADVICE = "lower max_bins or max_depth, use fewer rows or columns, or name another protocol"


class Matrix:
    """In words for histograms, and in bits for routing."""

    def __init__(
        self, sizes: Sizes, ring: Ring, workspace: Workspace, working: int, is_dealer: bool
    ) -> None:
        """Reserve its room and `working` bytes more, or raise a `RefusalError`."""
        self.sizes, self.ring, self.places = sizes, ring, Places(sizes)
        rows, width, joined = sizes.rows, self.places.count - 1, self.places.first_dealt - 1
        shares = 0 if is_dealer else rows * width
        stored = ring.size((shares + rows * joined,))
        room = workspace.reserve(stored, working + rows * width // 2, _ADVICE).view(ring.dtype)
        self._threads = workspace.threads
        self._shares = room[:shares].reshape(rows, 0 if is_dealer else width)
        """An evaluator's additive share of A."""
        self._half = room[shares:].reshape(rows, joined)
        """Of the partners' columns, m at an evaluator and λ at the dealer. In the label owner's
        columns m is 0 and λ is −A, for which the dealer needs only the bins."""

    def fill(self, joined: Joined, dealt: Sequence[Ints], progress: Progress) -> None:
        """From the partners' bins, and the bins of the label owner's columns, which only it has."""
        party, places, bits, self._dealt = joined.party, self.places, [], dealt
        title = "masking the table"
        progress(title)
        for rows in in_per_cent(blocks(self.sizes.rows, places.count), progress, title):
            theirs = one_hot(joined.bins[rows], self.ring).masked()
            shape = len(theirs), places.count - places.first_dealt
            own = Masked.dealt(party, self.ring, shape, lambda: self._one_hot(rows))
            self._half[rows] = theirs.half()
            if not party.is_dealer:
                np.concatenate([theirs.shares().term, own.shares().term], 1, self._shares[rows])
            bits.append(as_planes([theirs.narrowed(FLAGS), own.narrowed(FLAGS)]))
        self.planes = concatenate(bits, axis=1)
        """(places, bytes) `PACKED`"""

    def histograms(self, statistics: Masked, members: Masked | None = None) -> Masked:
        """(nodes, trees, statistics, places), from the (trees, statistics, rows) statistics.

        `members` holds the (nodes, trees, bytes) `PACKED` rows of each node, or is None for roots.
        """
        shape = 1 if members is None else len(members), *statistics.shape[:2]

        def of_block(rows: slice) -> Shares:
            inside = statistics[..., rows]
            if members is not None:
                inside = times_bit(flags_of(members, rows)[:, :, None], inside).masked()
            flat = inside.reshape(math.prod(shape), -1)
            products = Shares(flat.party, self.ring, self._term(flat, rows), with_dealer=True)
            return concatenate([flat.sum(axis=1)[:, None].shares(), products], axis=1)

        sums = reduce(add, map(of_block, blocks(self.sizes.rows, math.prod(shape))))
        return sums.masked().reshape(*shape, self.places.count)

    def _term(self, values: Masked, rows: slice) -> Elements:
        """This party's term of `Masked.product`, by the kernel and without the m's that are 0."""
        of_masks = word_product(values.mask, self._half[rows], self._threads)
        if values.m is None:
            return np.hstack([of_masks, *(-own for own in self._sums_by_bin(values.mask, rows))])
        term = word_product(values.m, self._shares[rows], self._threads)
        term[:, : of_masks.shape[1]] -= of_masks
        return term

    def _sums_by_bin(self, values: Elements, rows: slice) -> Iterator[Elements]:
        """At the dealer, for each of its columns: the product with A, as a plain histogram."""
        for column, bins in zip(self.sizes.dealt, self._dealt, strict=True):
            sums = np.zeros((len(values), self.sizes.shapes[column].bins), values.dtype)
            indices = bins[rows].astype(np.intp)
            for own_sums, own_values in zip(sums, values, strict=True):
                np.add.at(own_sums, indices, own_values)
            yield sums[:, :-1]

    def _one_hot(self, rows: slice) -> Ints:
        hot = [
            bins[rows, None] == np.arange(self.sizes.shapes[column].bins - 1, dtype=bins.dtype)
            for column, bins in zip(self.sizes.dealt, self._dealt, strict=True)
        ]
        return np.hstack([np.empty((rows.stop - rows.start, 0), bool), *hot])


def as_planes(parts: Sequence[Masked]) -> Masked:
    """From (rows, some places) `FLAGS` to (places, bytes) `PACKED`, with place 0 put in front."""
    everyone = Masked.public(parts[0].party, FLAGS, np.ones((len(parts[0]), 1)))
    flags = concatenate([everyone, *parts], axis=1)
    return flags.map(_packed_columns, PACKED)


def _packed_columns(flags: Elements) -> Elements:
    """As `np.packbits(flags.T, axis=1)`. Packing first leaves an eighth as much to transpose."""
    packed = np.zeros((plane_bytes(len(flags)), flags.shape[1]), np.uint8)
    for bit in range(8):
        rows = flags[bit::8]
        packed[: len(rows)] |= rows * np.uint8(128 >> bit)
    return np.ascontiguousarray(packed.T)


def goes_left(selections: Masked, planes: Masked) -> Shares:
    """(…, bytes) `PACKED`: every row's answer to each of the (…, places) `FLAGS` selections."""
    tests = selections.reshape(-1, len(planes)).product(planes, bit_product)
    return tests.map(lambda own: own.reshape(*selections.shape[:-1], planes.shape[1]), PACKED)


def flags_of(packed: Masked, rows: slice) -> Masked:
    """`FLAGS` for a block of the rows in (…, bytes) `PACKED`."""
    return packed[..., rows.start // 8 : -(-rows.stop // 8)].unpacked(rows.stop - rows.start)

"""A: the one-hot matrix of every row's bins, made once for all models, trees and folds.

A level's histograms are one product with it, whose traffic does not grow with the rows. Its product
with a split's selection of bins, modulo 2, is every row's branch.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from vertree.core.crypto.masked.lookup import one_hot
from vertree.core.crypto.masked.private import AtLabelOwner, LabelOwner, Private
from vertree.core.crypto.masked.products import bit_product, word_product
from vertree.core.crypto.masked.rings import FLAGS, PACKED, Elements, Ring
from vertree.core.crypto.masked.values import Masked, Shares, concatenate
from vertree.core.protocols.mpc.places import Places
from vertree.core.protocols.mpc.sizes import Sizes, blocks
from vertree.core.system.arrays import Flags, Ints
from vertree.core.system.bitplanes import plane_bytes
from vertree.core.system.progress import Progress, in_per_cent
from vertree.core.system.workspace import Workspace

_ADVICE = "lower max_bins or max_depth, use fewer rows or columns, or name another protocol"


class _Request(NamedTuple):
    values: Masked
    rows: slice
    wanted: Flags


class Matrix:
    """A is held twice: in words for histograms, and in bits for routing."""

    planes: Masked
    """(places, bytes) `PACKED` without the graded columns, once the matrix is filled."""

    def __init__(
        self,
        sizes: Sizes,
        max_bins: int,
        ring: Ring,
        workspace: Workspace,
        working: int,
        is_dealer: bool,
    ) -> None:
        """Reserve its room and `working` bytes more, or raise a `RefusalError`."""
        self.places = places = Places(sizes, max_bins)
        self.sizes = sizes
        self.max_bins = max_bins
        self.ring = ring
        self.threads = workspace.threads
        rows = sizes.rows
        shared = (0, 0) if is_dealer else (places.masked_width, places.clear_width)
        widths = places.masked_width, *shared
        for_planes = rows * (places.masked_width + places.clear_width) // 2
        room = workspace.reserve(ring.size((rows, sum(widths))), working + for_planes, _ADVICE)
        pieces = np.split(room.view(ring.dtype), rows * np.cumsum(widths))[:-1]
        half, masked, clear = map(np.reshape, pieces, [(rows, width) for width in widths])
        self._half = half
        """Of the masked columns, m at an evaluator and λ at the dealer."""
        self._masked_shares = masked
        self._clear_shares = clear
        """An evaluator's additive shares of A."""
        self._bins: AtLabelOwner[Sequence[Ints]] = Private.elsewhere(LabelOwner)
        """In the clear columns m is 0 and λ is −A, for which these bins are enough."""

    def fill(self, masked: Masked, bins: AtLabelOwner[Sequence[Ints]], progress: Progress) -> None:
        """Make A from the (rows, columns) `masked` bins, and all the label owner's `bins`."""
        first = self.sizes.label_owners_columns.start
        self._bins = bins.map(lambda bins: [bins[at - first] for at in self.places.clear_columns])
        title = "masking the table"
        progress(title)
        by_block = in_per_cent(blocks(self.sizes.rows, self.places.count), progress, title)
        self.planes = concatenate([self._fill_block(masked, rows) for rows in by_block], axis=1)

    def masked_sums(self, values: Masked, rows: slice, wanted: Flags) -> Shares:
        """Multiply (lefts, rows) `values` by these rows of the `wanted` of the masked places."""
        term = values.party.lockstep.together(self._masked_terms, _Request(values, rows, wanted))
        return Shares(values.party, self.ring, term, with_dealer=True)

    def clear_sums(self, values: Masked, rows: slice, wanted: Flags) -> Shares:
        """Multiply (lefts, rows) `values` by these rows of the `wanted` of the clear places."""
        term = values.party.lockstep.together(self._clear_terms, _Request(values, rows, wanted))
        return Shares(values.party, self.ring, term, with_dealer=True)

    def _fill_block(self, bins: Masked, rows: slice) -> Masked:
        """Store these rows in words, and return them in bits."""
        party = bins.party
        partners = one_hot(bins[rows], self.ring).masked()
        label_owners = self.places.label_owners_one_hot(party, self.ring, self._bins, rows)
        self._half[rows] = partners.half()
        if not party.is_dealer:
            self._masked_shares[rows] = partners.shares().term
            self._clear_shares[rows] = label_owners.shares().term
        return as_planes([partners.narrowed(FLAGS), label_owners.narrowed(FLAGS)])

    def _masked_terms(self, requests: list[_Request]) -> list[Elements]:
        """Give this party's terms of `Masked.product`."""

        def term(values: Masked, rows: slice, wanted: Flags) -> Elements:
            of_masks = word_product(values.mask, self._half[rows], self.threads, wanted)
            if values.m is None:
                return of_masks
            return (
                word_product(values.m, self._masked_shares[rows], self.threads, wanted) - of_masks
            )

        return _in_few_passes(term, requests)

    def _clear_terms(self, requests: list[_Request]) -> list[Elements]:
        """Give this party's terms of `Masked.product`, leaving out the m's, which are 0."""

        def term(values: Masked, rows: slice, wanted: Flags) -> Elements:
            if values.m is None:
                return -np.hstack([*self._sums_by_bin(values.mask, rows, wanted)])
            return word_product(values.m, self._clear_shares[rows], self.threads, wanted)

        return _in_few_passes(term, requests)

    def _sums_by_bin(self, values: Elements, rows: slice, wanted: Flags) -> Iterator[Elements]:
        """At the label owner: yield each of its columns' product with A, as a plain histogram."""
        start = 0
        for column, bins in zip(self.places.clear_columns, self._bins.value, strict=True):
            sums = np.zeros((len(values), self.sizes.shapes[column].bins), values.dtype)
            stop = start + sums.shape[1] - 1
            if wanted[start:stop].any():
                indices = bins[rows].astype(np.intp)
                for by_bin, by_row in zip(sums, values, strict=True):
                    np.add.at(by_bin, indices, by_row)
            yield sums[:, :-1]
            start = stop


def _in_few_passes(
    term: Callable[[Masked, slice, Flags], Elements], requests: list[_Request]
) -> list[Elements]:
    """Serve several models' products. Those over the same rows take one pass over A."""
    terms: list[Elements] = []
    for rows, group in groupby(requests, key=lambda request: request.rows):
        alike = list(group)
        values = [request.values for request in alike]
        wanted = np.logical_or.reduce([request.wanted for request in alike])
        together = term(concatenate(values) if len(values) > 1 else values[0], rows, wanted)
        parts = np.split(together, [*accumulate(map(len, values[:-1]))])
        terms += (part[:, request.wanted] for part, request in zip(parts, alike, strict=True))
    return terms


def as_planes(parts: Sequence[Masked]) -> Masked:
    """Turn (rows, some places) `FLAGS` into (places, bytes) `PACKED`, with place 0 in front."""
    everyone = Masked.public(parts[0].party, FLAGS, np.ones((len(parts[0]), 1)))
    flags = concatenate([everyone, *parts], axis=1)
    return flags.map(packed_columns, PACKED)


def packed_columns(flags: Elements) -> Elements:
    """Give `np.packbits(flags.T, axis=1)`. Packing first leaves an eighth as much to transpose."""
    packed = np.zeros((plane_bytes(len(flags)), flags.shape[1]), np.uint8)
    for bit in range(8):
        rows = flags[bit::8]
        packed[: len(rows)] |= rows * np.uint8(128 >> bit)
    return np.ascontiguousarray(packed.T)


def goes_left(selections: Masked, planes: Masked) -> Shares:
    """Test every row by each of the (…, places) `FLAGS` selections, into (…, bytes) `PACKED`."""
    tests = selections.reshape(-1, len(planes)).product(planes, bit_product)
    return tests.map(lambda term: term.reshape(*selections.shape[:-1], planes.shape[1]), PACKED)


def flags_of(packed: Masked, rows: slice) -> Masked:
    """Unpack a block of the rows in (…, bytes) `PACKED` into `FLAGS`."""
    return packed[..., octets_of(rows)].unpacked(rows.stop - rows.start)


def octets_of(rows: slice) -> slice:
    """Find the bytes of `PACKED` that hold a block of rows."""
    return slice(rows.start // 8, -(-rows.stop // 8))

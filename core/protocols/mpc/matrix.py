"""A: the one-hot matrix of every row's bins, made once for all models, trees and folds.

A level's histograms are one product with it, whose traffic does not grow with the rows. Its product
with a split's selection of bins, modulo 2, is every row's branch.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from vertree.core.crypto.masked.lookup import one_hot
from vertree.core.crypto.masked.points import OnLine
from vertree.core.crypto.masked.private import AtLabelOwner, LabelOwner, Private
from vertree.core.crypto.masked.products import bit_product, sums_by_bin
from vertree.core.crypto.masked.rings import FLAGS, PACKED, Elements
from vertree.core.crypto.masked.values import Masked, Shares, concatenate
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.protocols.mpc.places import Places
from vertree.core.protocols.mpc.sizes import Sizes, blocks
from vertree.core.protocols.mpc.storage import reserve_words
from vertree.core.system.arrays import Flags, Ints
from vertree.core.system.bitplanes import plane_bytes
from vertree.core.system.progress import Progress, in_per_cent
from vertree.core.system.stored import StoredWords
from vertree.core.system.workspace import Workspace


class _Request(NamedTuple):
    left: Elements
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
        largest_sum: int,
        workspace: Workspace,
        working: int,
        is_dealer: bool,
    ) -> None:
        """Reserve its room and `working` bytes more, or raise a `RefusalError`."""
        self.places = places = Places(sizes, max_bins)
        self.sizes = sizes
        self.max_bins = max_bins
        self.largest_sum = largest_sum
        self.ring = ring = ring_for(largest_sum)
        self.threads = workspace.threads
        rows = sizes.rows
        widths = places.masked_width, 0 if is_dealer else places.clear_width
        for_planes = rows * (places.masked_width + places.clear_width) // 2
        points, shares = reserve_words(workspace, ring, rows, widths, working + for_planes)
        self._points = points
        """This party's points of the masked columns."""
        self._shares = shares
        """An evaluator's additive shares of the clear columns."""
        self._bins: AtLabelOwner[Sequence[Ints]] = Private.elsewhere(LabelOwner)
        """The dealer needs only these bins of the clear columns."""

    def fill(self, masked: Masked, bins: AtLabelOwner[Sequence[Ints]], progress: Progress) -> None:
        """Make A from the (rows, columns) `masked` bins, and all the label owner's `bins`."""
        first = self.sizes.label_owners_columns.start
        self._bins = bins.map(lambda bins: [bins[at - first] for at in self.places.clear_columns])
        title = "masking the table"
        progress(title)
        by_block = in_per_cent(blocks(self.sizes.rows, self.places.count), progress, title)
        self.planes = concatenate([self._fill_block(masked, rows) for rows in by_block], axis=1)

    def doubled_masked_sums(self, values: OnLine, rows: slice, wanted: Flags) -> Shares:
        """Multiply (lefts, rows) `values` by 2A, in these rows and the `wanted` masked places."""
        together = values.masked.party.lockstep.together
        return values.doubled_product(
            lambda point: together(self._times_points, _Request(point, rows, wanted))
        )

    def clear_sums(self, values: Masked, rows: slice, wanted: Flags) -> Shares:
        """Multiply (lefts, rows) `values` by A, in these rows and the `wanted` clear places.

        Of (m − λ)·A, the evaluators have m and shares of A, and the dealer has both λ and A.
        """
        party = values.party
        step = self._less_by_bin if party.is_dealer else self._times_shares
        term = party.lockstep.together(step, _Request(values.half(), rows, wanted))
        return Shares(party, self.ring, term, with_dealer=True)

    def _fill_block(self, bins: Masked, rows: slice) -> Masked:
        """Store these rows in words, and return them in bits."""
        party = bins.party
        partners = OnLine.of(one_hot(bins[rows], self.ring))
        label_owners = self.places.label_owners_one_hot(party, self.ring, self._bins, rows)
        self._points.append(partners.point)
        if not party.is_dealer:
            self._shares.append(label_owners.shares().term)
        return as_planes([partners.masked.narrowed(FLAGS), label_owners.narrowed(FLAGS)])

    def _times_points(self, requests: list[_Request]) -> list[Elements]:
        return _in_few_passes(partial(self._times, self._points), requests)

    def _times_shares(self, requests: list[_Request]) -> list[Elements]:
        return _in_few_passes(partial(self._times, self._shares), requests)

    def _less_by_bin(self, requests: list[_Request]) -> list[Elements]:
        return [-sums for sums in _in_few_passes(self._by_bin, requests)]

    def _times(self, stored: StoredWords, request: _Request) -> Elements:
        return stored.product(request.left, request.rows, request.wanted)

    def _by_bin(self, request: _Request) -> Elements:
        """At the label owner: multiply by the clear columns of A, as a plain histogram."""
        by_row = np.ascontiguousarray(request.left.T)
        sums = np.zeros((self.places.clear_width, len(request.left)), by_row.dtype)
        for column, bins in zip(self.places.clear_columns, self._bins.value, strict=True):
            places = self.places.of_columns([column]) - 1 - self.places.masked_width
            if request.wanted[places].any():
                sums[places] = sums_by_bin(by_row, bins[request.rows], len(places) + 1)[:-1]
        return sums.T


def _in_few_passes(
    product: Callable[[_Request], Elements], requests: list[_Request]
) -> list[Elements]:
    """Serve several models' products. Those over the same rows take one pass over A."""
    terms: list[Elements] = []
    for rows, group in groupby(requests, key=lambda request: request.rows):
        alike = list(group)
        lefts = [request.left for request in alike]
        wanted = np.logical_or.reduce([request.wanted for request in alike])
        left = np.concatenate(lefts) if len(lefts) > 1 else lefts[0]
        parts = np.split(product(_Request(left, rows, wanted)), [*accumulate(map(len, lefts[:-1]))])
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

"""A: the one-hot matrix of every row's bins, made once for all trees and folds.

A level's histograms are one product with it, whose traffic does not grow with the rows. Its product
with a split's selection of bins, modulo 2, is every row's branch.
"""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate, groupby
from operator import add

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.lookup import one_hot
from vertree.core.crypto.masked.private import AtLabelOwner, LabelOwner, Private
from vertree.core.crypto.masked.products import bit_product, word_product
from vertree.core.crypto.masked.rings import FLAGS, PACKED, Elements, Ring
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.protocols.mpc.places import Places
from vertree.core.protocols.mpc.sizes import Sizes, blocks
from vertree.core.system.arrays import Ints
from vertree.core.system.bitplanes import plane_bytes
from vertree.core.system.progress import Progress, in_per_cent
from vertree.core.system.workspace import Workspace

_ADVICE = "lower max_bins or max_depth, use fewer rows or columns, or name another protocol"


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
        self.sizes = replace(sizes, shapes=places.shapes)
        self.ring = ring
        self.threads = workspace.threads
        rows = sizes.rows
        width = places.masked_width + places.clear_width
        shared_width = 0 if is_dealer else width
        stored = ring.size((rows, shared_width + places.masked_width))
        room = workspace.reserve(stored, working + rows * width // 2, _ADVICE).view(ring.dtype)
        self._shares = room[: rows * shared_width].reshape(rows, shared_width)
        """An evaluator's additive share of A."""
        self._half = room[rows * shared_width :].reshape(rows, places.masked_width)
        """Of the masked columns, m at an evaluator and λ at the dealer."""
        self._bins: AtLabelOwner[Sequence[Ints]] = Private.elsewhere(LabelOwner)
        """In the clear columns m is 0 and λ is −A, for which these bins are enough."""
        self._original: Matrix | None = None
        """In a fold's copy, the job's matrix, through which all folds share their passes over A."""
        self._graded: Sequence[tuple[Masked, Masked]] = ()
        """For each tree of a round, its graded columns in words and in bits."""

    def fill(self, masked: Masked, bins: AtLabelOwner[Sequence[Ints]], progress: Progress) -> None:
        """Make A from the (rows, columns) `masked` bins, and all the label owner's `bins`."""
        first = self.sizes.label_owners_columns.start
        self._bins = bins.map(lambda bins: [bins[at - first] for at in self.places.clear_columns])
        title = "masking the table"
        progress(title)
        by_block = in_per_cent(blocks(self.sizes.rows, self.places.count), progress, title)
        self.planes = concatenate([self._fill_block(masked, rows) for rows in by_block], axis=1)

    def with_graded(self, one_hot: Masked) -> "Matrix":
        """Return one fold's matrix, given its graded columns' (trees, rows, places) indicators."""
        matrix = copy(self)
        matrix._original = self
        matrix._graded = [
            (words, words.narrowed(FLAGS).map(packed_columns, PACKED)) for words in one_hot
        ]
        return matrix

    def goes_left(self, selections: Masked) -> Masked:
        """Test every row by (nodes, trees, places) `FLAGS`, into (nodes, trees, bytes) `PACKED`."""
        shared = len(self.planes)
        tests = goes_left(selections[..., :shared], self.planes)
        if self._graded:
            by_tree = enumerate(self._graded)
            graded = [goes_left(selections[:, at, shared:], bits) for at, (_, bits) in by_tree]
            tests += stack(graded, axis=1)
        return tests.masked()

    def histograms(self, statistics: Masked, members: Masked | None = None) -> Masked:
        """Add up (trees, statistics, rows) statistics into (nodes, trees, statistics, places).

        `members` holds the (nodes, trees, bytes) `PACKED` rows of each node, or is None for roots.
        """
        party = statistics.party
        shape = 1 if members is None else len(members), *statistics.shape[:2]

        def of_block(rows: slice) -> Shares:
            inside = statistics[..., rows]
            if members is not None:
                inside = times_bit(flags_of(members, rows)[:, :, None], inside).masked()
            flat = inside.reshape(math.prod(shape), -1)
            term = party.lockstep.together((self._original or self)._terms, (flat, rows))
            products = Shares(party, self.ring, term, with_dealer=True)
            parts = [flat.sum(axis=1)[:, None].shares(), products]
            if self._graded:
                parts.append(self._graded_sums(inside.reshape(*shape, -1), rows))
            return concatenate(parts, axis=1)

        sums = reduce(add, map(of_block, blocks(self.sizes.rows, math.prod(shape))))
        return sums.masked().reshape(*shape, self.places.count)

    def _graded_sums(self, inside: Masked, rows: slice) -> Shares:
        """Add up (nodes, trees, statistics, rows) by graded bin, into (their product, places)."""
        nodes, _, statistics, count = inside.shape
        times = partial(word_product, threads=self.threads)
        by_tree = [
            inside[:, tree].reshape(-1, count).product(words[rows], times)
            for tree, (words, _) in enumerate(self._graded)
        ]
        by_node = stack([sums.reshape(nodes, statistics, -1) for sums in by_tree], axis=1)
        return by_node.reshape(-1, self.places.graded_width)

    def _fill_block(self, bins: Masked, rows: slice) -> Masked:
        """Store these rows in words, and return them in bits."""
        party = bins.party
        partners = one_hot(bins[rows], self.ring).masked()
        label_owners = self.places.label_owners_one_hot(party, self.ring, self._bins, rows)
        self._half[rows] = partners.half()
        if not party.is_dealer:
            terms = [partners.shares().term, label_owners.shares().term]
            np.concatenate(terms, axis=1, out=self._shares[rows])
        return as_planes([partners.narrowed(FLAGS), label_owners.narrowed(FLAGS)])

    def _terms(self, requests: list[tuple[Masked, slice]]) -> list[Elements]:
        """Serve several models' products. Those over the same rows take one pass over A."""
        terms = []
        for rows, alike in groupby(requests, key=lambda request: request[1]):
            values = [values for values, _ in alike]
            term = self._term(concatenate(values) if len(values) > 1 else values[0], rows)
            terms += np.split(term, [*accumulate(map(len, values[:-1]))])
        return terms

    def _term(self, values: Masked, rows: slice) -> Elements:
        """Give this party's term of `Masked.product` with A, leaving out the m's that are 0."""
        of_masks = word_product(values.mask, self._half[rows], self.threads)
        if values.m is None:
            return np.hstack([of_masks, *(-sums for sums in self._sums_by_bin(values.mask, rows))])
        term = word_product(values.m, self._shares[rows], self.threads)
        term[:, : of_masks.shape[1]] -= of_masks
        return term

    def _sums_by_bin(self, values: Elements, rows: slice) -> Iterator[Elements]:
        """At the label owner: yield each of its columns' product with A, as a plain histogram."""
        for column, bins in zip(self.places.clear_columns, self._bins.value, strict=True):
            sums = np.zeros((len(values), self.sizes.shapes[column].bins), values.dtype)
            indices = bins[rows].astype(np.intp)
            for by_bin, by_row in zip(sums, values, strict=True):
                np.add.at(by_bin, indices, by_row)
            yield sums[:, :-1]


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

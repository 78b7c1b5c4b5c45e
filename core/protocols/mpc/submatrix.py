"""The part of the matrix that one model grows on: some columns, and its own graded categories."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.products import word_product
from vertree.core.crypto.masked.rings import FLAGS, PACKED
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.protocols.mpc.matrix import Matrix, flags_of, goes_left, packed_columns
from vertree.core.protocols.mpc.places import Places
from vertree.core.protocols.mpc.sizes import blocks
from vertree.core.system.arrays import Ints
from vertree.core.tree.histogram import ColumnShape

_LEFT_OUT = ColumnShape(1, ordered=True)
"""A column of one bin has no place and no split. So the other columns keep their numbers."""


class Submatrix:
    """One model's view of a filled `Matrix`. It has `places` of its own, for just its columns."""

    def __init__(self, matrix: Matrix, columns: Collection[int]) -> None:
        wanted = set(columns)
        shapes = tuple(
            shape if column in wanted else _LEFT_OUT
            for column, shape in enumerate(matrix.sizes.shapes)
        )
        self._matrix = matrix
        self.places = places = Places(replace(matrix.sizes, shapes=shapes), matrix.max_bins)
        self.sizes = replace(matrix.sizes, shapes=places.shapes)
        self.ring = matrix.ring
        masked = self._places_in_matrix(places.masked_columns)
        clear = self._places_in_matrix(places.clear_columns)
        self._masked = masked - 1
        self._clear = clear - 1 - matrix.places.masked_width
        """Where its places lie among the matrix's `masked_sums` and `clear_sums`."""
        in_matrix = np.concatenate([[0], masked, clear])
        is_whole = len(in_matrix) == len(matrix.planes)
        self.planes = matrix.planes if is_whole else matrix.planes[in_matrix]
        self._graded: Sequence[tuple[Masked, Masked]] = ()
        """For each tree of a round, its graded columns in words and in bits."""

    def add_graded(self, one_hot: Masked) -> None:
        """Fill in the graded columns, from their (trees, rows, places) indicators."""
        self._graded = [
            (words, words.narrowed(FLAGS).map(packed_columns, PACKED)) for words in one_hot
        ]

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
        shape = 1 if members is None else len(members), *statistics.shape[:2]

        def of_block(rows: slice) -> Shares:
            inside = statistics[..., rows]
            if members is not None:
                inside = times_bit(flags_of(members, rows)[:, :, None], inside).masked()
            flat = inside.reshape(math.prod(shape), -1)
            parts = [flat.sum(axis=1)[:, None].shares()]
            if len(self._masked):
                parts.append(self._matrix.masked_sums(flat, rows)[:, self._masked])
            if len(self._clear):
                parts.append(self._matrix.clear_sums(flat, rows)[:, self._clear])
            if self._graded:
                parts.append(self._graded_sums(inside.reshape(*shape, -1), rows))
            return concatenate(parts, axis=1)

        sums = reduce(add, map(of_block, blocks(self.sizes.rows, math.prod(shape))))
        return sums.masked().reshape(*shape, self.places.count)

    def _graded_sums(self, inside: Masked, rows: slice) -> Shares:
        """Add up (nodes, trees, statistics, rows) by graded bin, into (their product, places)."""
        nodes, _, statistics, count = inside.shape
        times = partial(word_product, threads=self._matrix.threads)
        by_tree = [
            inside[:, tree].reshape(-1, count).product(words[rows], times)
            for tree, (words, _) in enumerate(self._graded)
        ]
        by_node = stack([sums.reshape(nodes, statistics, -1) for sums in by_tree], axis=1)
        return by_node.reshape(-1, self.places.graded_width)

    def _places_in_matrix(self, columns: Sequence[int]) -> Ints:
        starts = self._matrix.places.starts
        by_column = (starts[at] + np.arange(self.places.shapes[at].bins - 1) for at in columns)
        return np.concatenate([np.zeros(0, np.int64), *by_column])

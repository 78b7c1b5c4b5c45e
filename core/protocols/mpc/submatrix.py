"""The part of the matrix that one model grows on: some columns, and its own graded categories."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import starmap
from operator import add

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.comparison import halved
from vertree.core.crypto.masked.points import OnLine
from vertree.core.crypto.masked.products import word_product
from vertree.core.crypto.masked.rings import FLAGS, PACKED
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.protocols.mpc.matrix import Matrix, flags_of, goes_left, packed_columns
from vertree.core.protocols.mpc.places import Places
from vertree.core.protocols.mpc.sizes import blocks
from vertree.core.tree.sampling import only_columns


class Submatrix:
    """One model's view of a filled `Matrix`. It has `places` of its own, for just its columns."""

    def __init__(self, matrix: Matrix, columns: Sequence[int]) -> None:
        shapes = only_columns(matrix.sizes.shapes, columns)
        self._matrix = matrix
        self.places = places = Places(replace(matrix.sizes, shapes=shapes), matrix.max_bins)
        self.sizes = replace(matrix.sizes, shapes=places.shapes)
        self.ring = matrix.ring
        in_matrix = matrix.places.of_columns(places.splittable - set(places.graded_columns))
        is_used = np.isin(np.arange(len(matrix.planes)), [0, *in_matrix])
        self._masked, self._clear = np.split(is_used[1:], [matrix.places.masked_width])
        """Which of the matrix's masked and clear places it has."""
        self.planes = matrix.planes if is_used.all() else matrix.planes[is_used]
        self._graded: Sequence[tuple[Masked, Masked]] = ()
        """For each tree of a round, its graded columns in words and in bits."""

    def add_graded(self, one_hot: Masked) -> None:
        """Fill in the graded columns, from their (trees, rows, places) indicators."""
        self._graded = [
            (words, words.narrowed(FLAGS).map(packed_columns, PACKED)) for words in one_hot
        ]

    def of_columns(self, columns: Sequence[int]) -> "Submatrix":
        """Return the part that has just these of its columns, all of which could be split."""
        if len(columns) >= len(self.places.splittable):
            return self
        part = Submatrix(self._matrix, columns)
        if graded := part.places.graded_columns:
            places = self.places.of_columns(graded) - len(self.planes)
            part._graded = [(words[:, places], bits[places]) for words, bits in self._graded]
        return part

    def goes_left(self, selections: Masked) -> Masked:
        """Test every row by (nodes, trees, places) `FLAGS`, into (nodes, trees, bytes) `PACKED`."""
        shared = len(self.planes)
        tests = goes_left(selections[..., :shared], self.planes)
        if self._graded:
            by_tree = enumerate(self._graded)
            graded = [goes_left(selections[:, at, shared:], bits) for at, (_, bits) in by_tree]
            tests += stack(graded, axis=1)
        return tests.masked()

    def sums_of_all(self, statistics: OnLine, sample: Sequence[slice]) -> Masked:
        """Add up (trees, statistics, rows) statistics into (1, trees, statistics, places).

        The statistics are those of the `sample`, which is some stretches of the job's rows.
        """

        def of_block(rows: slice, in_sample: slice) -> OnLine:
            return statistics.map(lambda array: array[None, ..., in_sample])

        return self._histograms(of_block, (1, *statistics.point.shape[:2]), sample)

    def sums_by_node(self, statistics: Masked, sample: Sequence[slice], members: Masked) -> Masked:
        """Do as `sums_of_all` does, for each node's (nodes, trees, bytes) `PACKED` rows."""

        def of_block(rows: slice, in_sample: slice) -> OnLine:
            is_member = flags_of(members, rows)[:, :, None]
            return OnLine.of(times_bit(is_member, statistics[..., in_sample]))

        return self._histograms(of_block, (len(members), *statistics.shape[:2]), sample)

    def _histograms(
        self,
        values_in: Callable[[slice, slice], OnLine],
        shape: tuple[int, ...],
        sample: Sequence[slice],
    ) -> Masked:
        """Multiply by A, block by block. Each block's values have this `shape`, and then rows."""
        lefts = math.prod(shape)

        def doubled_sums(rows: slice, in_sample: slice) -> Shares:
            values = values_in(rows, in_sample)
            flat = values.map(lambda array: array.reshape(lefts, -1))
            parts = [flat.masked.sum(axis=1)[:, None].shares().times(2)]
            if self._masked.any():
                parts.append(self._matrix.doubled_masked_sums(flat, rows, self._masked))
            if self._clear.any():
                parts.append(self._matrix.clear_sums(flat.masked, rows, self._clear).times(2))
            if self._graded:
                parts.append(self._graded_sums(values.masked, rows).times(2))
            return concatenate(parts, axis=1)

        doubled = reduce(add, starmap(doubled_sums, _blocks_of(sample, lefts)))
        return halved(doubled, self._matrix.largest_sum).reshape(*shape, self.places.count)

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


def _blocks_of(sample: Sequence[slice], elements_each: int) -> Iterator[tuple[slice, slice]]:
    """Yield each block of a sample, as places among the job's rows and among the sample's."""
    before = 0
    for stretch in sample:
        length = stretch.stop - stretch.start
        for block in blocks(length, elements_each):
            yield (
                slice(stretch.start + block.start, stretch.start + block.stop),
                slice(before + block.start, before + block.stop),
            )
        before += length

"""Regrouping under masks. core/tree/regrouping.py is the clear form, and says what it is for.

The maps stay masked while trees grow. Only those of the model that is kept are revealed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.bits import as_number, from_digits, times_bit
from vertree.core.crypto.masked.comparison import is_negative
from vertree.core.crypto.masked.lookup import one_hot
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.rings import FLAGS, WORD16, WORD64, Moduli
from vertree.core.crypto.masked.values import Masked, concatenate, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.prepare.grading import grade_borders
from vertree.core.protocols.mpc.disclosures import MAPS
from vertree.core.protocols.mpc.fine_bins import FineBins
from vertree.core.protocols.mpc.folds import Division
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.matrix import Matrix
from vertree.core.protocols.mpc.sizes import blocks
from vertree.core.protocols.mpc.submatrix import Submatrix
from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Ints
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.histogram import FINE_BINS, ColumnShape
from vertree.core.tree.regrouping import (
    FROM_ALL,
    MEAN_SCALE,
    WHOLE,
    GradeBorders,
    Maps,
    border_scores,
    quantiles_for,
)

_LARGEST_MEAN = 2**14
"""Bounds the mean size of the training rows' targets, plus that of a border and its intercept."""
_LARGEST_MEAN_OF_COUNTS = 2**38
"""The same for counts, where a row's weight is multiplied by its expected count."""


@dataclass(frozen=True)
class _MaskedMaps:
    columns: Sequence[int]
    bits: Masked
    """(columns, outputs, bits, fine bins) `FLAGS`: the working bins, lowest bit first."""


class Regrouper:
    """Fills a job's matrix, and grades the categories anew for each boosted model."""

    def __init__(
        self,
        matrix: Matrix,
        joined: Joined,
        bins: AtLabelOwner[Sequence[Ints]],
        settings: TreeSettings,
    ) -> None:
        """`bins` are those of the label owner's columns."""
        self._matrix = matrix
        self._joined = joined
        self._sizes = joined.sizes
        self._bins = bins
        self._settings = settings
        self._kept_maps: list[_MaskedMaps] = []
        graded = matrix.places.graded_columns
        self._categories = self._fine_bins(graded) if graded else None

    def masked_bins(self) -> Masked:
        """Return the (rows, columns) working bins of the matrix's `masked_columns`."""
        places = self._matrix.places
        shapes = self._sizes.shapes
        by_column = dict(
            zip(self._sizes.partners_columns, _columns(self._joined.bins), strict=True)
        )
        if fine := [column for column in places.masked_columns if shapes[column].is_fine]:
            by_column |= dict(zip(fine, _columns(self._by_quantiles(fine)), strict=True))
        moduli = np.array([places.shapes[column].bins for column in places.masked_columns])
        parts = [by_column[column] for column in places.masked_columns]
        return concatenate([self._joined.bins[:, :0], *parts], axis=1).map(
            np.asarray, Moduli(moduli)
        )

    def grade(self, matrix: Submatrix, division: Division, is_kept: bool) -> None:
        """Grade a model's categories by its fold's training rows, and add them to its `matrix`.

        `is_kept` says whether this is the model that the job keeps.
        """
        if not (columns := matrix.places.graded_columns):
            return
        assert self._categories is not None
        fine = self._categories.of_columns(
            [*map(self._matrix.places.graded_columns.index, columns)]
        )
        rows = self._sizes.rows
        borders = division.labelled.map(
            lambda labelled, uses: grade_borders(labelled.dataset, labelled.rows, uses),
            division.uses,
        )
        maps = self._as_bits(columns, self._beyond_borders(fine, columns, borders))
        if is_kept:
            self._kept_maps.append(_MaskedMaps(columns, maps[:, FROM_ALL]))

        read = fine.look_up(maps.reshape(len(columns), -1, FINE_BINS))
        picks = borders.map(lambda borders: borders.map_of_row == np.arange(FROM_ALL + 1)[:, None])
        picked = Masked.from_label_owner(read.party, FLAGS, (FROM_ALL + 1, rows), picks).packed()
        bits = (read.reshape(*maps.shape[:-1], -1) & picked[:, None, None]).sum(axis=1).masked()
        ring = self._matrix.ring
        by_output = [self._as_bins(columns, digits) for digits in bits.transpose(1, 0, 2, 3)]

        def of_block(block: slice) -> Masked:
            return stack([one_hot(bins[block], ring) for bins in by_output]).masked()

        by_block = blocks(rows, len(by_output) * matrix.places.graded_width)
        matrix.add_graded(concatenate([*map(of_block, by_block)], axis=1))

    def kept_maps(self) -> list[AtCoordinator[Maps]]:
        """Reveal the maps of the model that is kept: of its ordered columns and its categories."""

        def revealed(maps: _MaskedMaps) -> AtCoordinator[Maps]:
            def read(bits: Ints) -> Maps:
                working = (bits << np.arange(bits.shape[2])[:, None]).sum(axis=2)
                return {
                    column: by_output[:, : self._sizes.shapes[column].bins]
                    for column, by_output in zip(maps.columns, working, strict=True)
                }

            return maps.bits.reveal(MAPS).map(read)

        return [*map(revealed, self._kept_maps)]

    def _fine_bins(self, columns: Sequence[int]) -> FineBins:
        return FineBins(fine_columns(self._joined, self._bins, columns), self._matrix.threads)

    def _by_quantiles(self, columns: Sequence[int]) -> Masked:
        """Return these ordered columns' (rows, columns) working bins, as `quantile_map` does."""
        fine = self._fine_bins(columns)
        ones = as_number(self._joined.kept[None], WORD16).masked()
        counts = fine.tables(ones, WORD64)[0].times(self._is_value(columns))
        maps = self._as_bits(columns, beyond_quantiles(counts, self._settings, self._sizes.rows))
        self._kept_maps.append(_MaskedMaps(columns, maps[:, None]))
        return self._as_bins(columns, fine.look_up(maps))

    def _beyond_borders(
        self, fine: FineBins, columns: Sequence[int], borders: AtLabelOwner[GradeBorders]
    ) -> Masked:
        """Do as `grade_maps` does, into (columns, 3, outputs, borders, fine bins) `FLAGS`."""
        party = self._joined.party
        sizes = self._sizes
        outputs = outputs_for(sizes.label.classes)
        weight = sizes.label.weight_bound
        largest_mean = _LARGEST_MEAN_OF_COUNTS if sizes.label.is_count else _LARGEST_MEAN
        bound = MEAN_SCALE * largest_mean * weight * sizes.rows
        ring = ring_for(bound)

        only_counts = sizes.label.classes and not sizes.label.is_weighted
        narrow = WORD16 if only_counts else self._matrix.ring
        shape = 2, 1 + outputs, sizes.rows
        offered = Masked.from_label_owner(party, narrow, shape, borders.map(GradeBorders.by_half))
        amounts = times_bit(self._joined.kept, offered).masked().reshape(-1, sizes.rows)
        halves = fine.tables(amounts, ring).reshape(2, 1 + outputs, -1, FINE_BINS)
        sums = concatenate([halves, halves.sum(axis=0)[None]]).transpose(2, 0, 1, 3)[..., None, :]

        lines = borders.map(
            lambda borders: np.stack([borders.slopes, borders.intercepts])[..., None]
        )
        count = len(border_scores(self._settings.max_bins))
        slopes, intercepts = Masked.from_label_owner(party, ring, (2, outputs, count, 1), lines)

        def of_column(column: int, sums: Masked) -> Masked:
            bins = sizes.shapes[column].bins
            sums = sums[..., :bins]
            rest = intercepts - sums[:, 1:].times(MEAN_SCALE)
            is_beyond = is_negative(sums[:, :1] * slopes + rest.shares(), bound)
            return is_beyond[..., np.arange(FINE_BINS).clip(max=bins - 1)]

        return stack([*map(of_column, columns, sums)])

    def _is_value(self, columns: Sequence[int]) -> Ints:
        return values_among([self._sizes.shapes[column] for column in columns])

    def _as_bits(self, columns: Sequence[int], is_beyond: Masked) -> Masked:
        """Count the (columns, …, borders, fine bins) flags, into (columns, …, bits, fine bins).

        The flags are ones and then zeros, so a bit of their count is the XOR of those at which it
        changes. The bin for missing values maps to the last working bin.
        """
        missing = is_beyond.shape[-2] + 1
        bits = np.arange(missing + 1)[:, None] >> np.arange(missing.bit_length()) & 1
        changes = bits[1:-1] != bits[:-2]
        counted = stack([is_beyond[..., at, :].sum(axis=-2) for at in changes.T], axis=-2)
        is_value = self._is_value(columns).reshape(
            len(columns), *[1] * (len(counted.shape) - 2), -1
        )
        return counted.times(is_value) + bits[-1, :, None] * (1 - is_value)

    def _as_bins(self, columns: Sequence[int], bits: Masked) -> Masked:
        """Turn these columns' (columns, bits, bytes) `PACKED` into (rows, columns) working bins."""
        modulus = self._matrix.places.shapes[columns[0]].bins
        digits = bits.unpacked(self._sizes.rows).transpose(1, 2, 0)
        bins = from_digits(digits, Moduli(np.array([modulus])), 1 << np.arange(len(digits)))
        return bins.masked().map(np.asarray, Moduli(np.full(len(columns), modulus)))


def fine_columns(
    joined: Joined, bins: AtLabelOwner[Sequence[Ints]], columns: Sequence[int]
) -> Masked:
    """Gather (rows, columns) fine bins from the join, and from the label owner's `bins`."""
    sizes = joined.sizes
    ring = Moduli(np.array([FINE_BINS]))

    def of_column(column: int) -> Masked:
        if column not in sizes.label_owners_columns:
            return joined.bins[:, sizes.partners_columns.index(column)].map(np.asarray, ring)
        dealt = bins.map(lambda bins: bins[column - sizes.label_owners_columns.start])
        return Masked.from_label_owner(joined.party, ring, (sizes.rows,), dealt)

    return stack([*map(of_column, columns)], axis=1)


def values_among(shapes: Sequence[ColumnShape]) -> Ints:
    """Mark the (columns, fine bins) that come before the one for missing values."""
    missing = np.array([[shape.missing] for shape in shapes])
    return np.asarray(np.arange(FINE_BINS) < missing, np.int64)


def beyond_quantiles(counts: Masked, settings: TreeSettings, rows: int) -> Masked:
    """Do as `quantile_map` does, into (columns, borders, fine bins) `FLAGS`.

    `counts` is (columns, fine bins), of at most so many `rows`, and 0 in the missing values' bin.
    """
    most = settings.max_bins * rows
    excess = counts.times(settings.max_bins) - counts.sum(axis=1)[:, None]
    shortfall = times_bit(is_negative(excess, most), excess).masked()
    capped = counts.sum(axis=1)[:, None] + shortfall
    twice_the_middle = capped.cumsum(axis=1).times(2) - capped
    ends = capped.sum(axis=1)[:, None].times(2 * quantiles_for(settings))

    def of_block(some: slice) -> Masked:
        margins = ends[some, :, None] - twice_the_middle[some, None].times(WHOLE)
        return is_negative(margins, 2 * WHOLE * most)

    by_block = blocks(len(counts), 8 * settings.max_bins * FINE_BINS, multiple=1)
    return concatenate([*map(of_block, by_block)])


def _columns(bins: Masked) -> list[Masked]:
    return [bins[:, at, None] for at in range(bins.shape[1])]

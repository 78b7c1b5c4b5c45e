"""Every column's sums by class and bin, under masks, from one pass over blocks of the rows.

The dealer knows each row's class, so it deals the row's amounts at the place of its bin's mask. The
evaluators rotate those by m and add them up. No one-hot is multiplied, and none is kept.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add

import numpy as np

from vertree.core.crypto.masked.bits import as_number, times_bit
from vertree.core.crypto.masked.comparison import widened
from vertree.core.crypto.masked.private import AtLabelOwner
from vertree.core.crypto.masked.rings import WORD16, WORD64, Elements, Ring
from vertree.core.crypto.masked.values import Masked, Shares, concatenate
from vertree.core.protocols.mpc.fine_bins import FineBins
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.regrouping import beyond_quantiles, fine_columns, values_among
from vertree.core.protocols.mpc.sizes import ELEMENTS_AT_ONCE, blocks
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress, in_per_cent
from vertree.core.system.threads import Threads

_MOST_ROWS_AT_ONCE = 2**13
"""A count of so many rows in `WORD16` can still be widened."""
_FINE_COLUMNS_AT_ONCE = 8


class ClassTables:
    """The tables of one job, in `WORD64`."""

    def __init__(
        self,
        joined: Joined,
        bins: AtLabelOwner[Sequence[Ints]],
        amounts: AtLabelOwner[Ints],
        settings: TrainingSettings,
        threads: Threads,
    ) -> None:
        """`bins` are those of the label owner's columns, and `amounts` is (classes, rows).

        Unless rows have weights, an amount is 0 or 1.
        """
        self._joined = joined
        self._sizes = sizes = joined.sizes
        self._bins = bins
        self._amounts = amounts
        self._settings = settings.tree
        self._is_left = settings.join == "left"
        self._threads = threads
        self._ring = WORD64 if sizes.label.weighs_rows else WORD16
        shape = sizes.label.classes, sizes.rows
        offered = Masked.from_label_owner(joined.party, WORD64, shape, amounts)
        self._kept_amounts = times_bit(joined.kept, offered).masked()
        self.totals = self._kept_amounts.sum(axis=1)
        """(classes,): the sums over all the rows that the join keeps."""

    def by_column(self, progress: Progress) -> list[Masked]:
        """Return each column's (classes, bins) sums, on the bins of its `ranked_shape`."""
        shapes = self._sizes.shapes
        fine = [column for column, shape in enumerate(shapes) if shape.is_fine]
        coarse = [column for column, shape in enumerate(shapes) if not shape.is_fine]
        of_values = dict(zip(coarse, self._coarse(coarse, progress), strict=True))
        by_group = blocks(len(fine), ELEMENTS_AT_ONCE // _FINE_COLUMNS_AT_ONCE, multiple=1)
        for group in in_per_cent(by_group, progress, "adding up the fine bins"):
            of_values |= dict(zip(fine[group], self._fine(fine[group]), strict=True))
        # The missing bin gets what the others leave, and so none of the rows that the join drops.
        return [
            concatenate([sums, (self.totals - sums.sum(axis=1))[:, None]], axis=1)
            for _, sums in sorted(of_values.items())
        ]

    def _coarse(self, columns: Sequence[int], progress: Progress) -> list[Masked]:
        """Return these columns' (classes, bins − 1) sums, without the bin for missing values."""
        if not columns:
            return []
        sizes = self._sizes
        moduli = [sizes.shapes[column].bins for column in columns]

        def of_column(column: int, rows: slice, amounts: AtLabelOwner[Elements]) -> Shares:
            if column in sizes.label_owners_columns:
                return self._dealt_sums(column, rows, amounts)
            bins = self._joined_bins(column)[rows]
            modulus = sizes.shapes[column].bins
            return _sums_by_bin(bins, modulus, amounts, sizes.label.classes, self._ring)

        def of_block(rows: slice) -> Masked:
            amounts = self._amounts.map(lambda amounts: self._ring.of(amounts[:, rows].T))
            sums = [of_column(column, rows, amounts)[:, :-1] for column in columns]
            return widened(concatenate(sums, axis=1).masked(), WORD64)

        width = max(moduli) * sizes.label.classes
        by_block = blocks(sizes.rows, max(width, ELEMENTS_AT_ONCE // _MOST_ROWS_AT_ONCE))
        sums = reduce(add, map(of_block, in_per_cent(by_block, progress, "adding up the bins")))
        ends = np.cumsum(moduli) - np.arange(1, len(moduli) + 1)
        return [sums[:, end - modulus + 1 : end] for end, modulus in zip(ends, moduli, strict=True)]

    def _fine(self, columns: Sequence[int]) -> Iterator[Masked]:
        """Do as `_coarse` does. An ordered column's bins are merged at the kept rows' quantiles."""
        sizes = self._sizes
        shapes = [sizes.shapes[column] for column in columns]
        bins = fine_columns(self._joined, self._bins, columns)
        ones = as_number(self._joined.kept[None], self._ring).masked()
        amounts = concatenate([ones, self._kept_amounts.narrowed(self._ring)])
        tables = FineBins(bins, self._threads).tables(amounts, WORD64).times(values_among(shapes))
        ordered = [place for place, shape in enumerate(shapes) if shape.ordered]
        merged = iter(self._at_quantiles(tables[:, ordered]) if ordered else ())
        for place, shape in enumerate(shapes):
            yield next(merged) if shape.ordered else tables[1:, place, : shape.missing]

    def _at_quantiles(self, tables: Masked) -> Masked:
        """Merge (1 + classes, columns, fine bins), rows first, into (columns, classes, bins)."""
        is_beyond = beyond_quantiles(tables[0], self._settings, self._sizes.rows)
        sums = tables[1:].transpose(1, 0, 2)
        beyond = times_bit(is_beyond[:, None], sums[:, :, None]).sum(axis=3).masked()
        from_here = concatenate([sums.sum(axis=2)[..., None], beyond], axis=2)
        return concatenate([from_here[..., :-1] - from_here[..., 1:], from_here[..., -1:]], axis=2)

    def _dealt_sums(self, column: int, rows: slice, amounts: AtLabelOwner[Elements]) -> Shares:
        """Add up (rows, classes) `amounts` by the label owner's column, over the kept rows.

        A row is kept if m ⊕ r is 1, which as a number is r + m·(1 − 2r). So the dealer adds up its
        rows with r = 1, and deals each row under the sign 1 − 2r. The evaluators add up those with
        m = 1. A left join keeps every row, so there the dealer has the whole sum.
        """
        ring = self._ring
        kept = self._joined.kept[rows]
        party = kept.party
        shape = len(kept), self._sizes.shapes[column].bins, self._sizes.label.classes
        bins = self._dealt_bins(column).map(lambda bins: bins[rows])

        def added_up(bins: Ints, amounts: Elements) -> Elements:
            sums = np.zeros(shape[:0:-1], ring.dtype)
            counted = amounts if self._is_left else amounts * kept.mask[:, None]
            for by_bin, by_row in zip(sums, counted.T, strict=True):
                np.add.at(by_bin, bins, by_row)
            return sums

        def signed() -> Elements:
            signs = ring.of(1 - 2 * kept.mask.astype(np.int64))
            return _placed(amounts.value * signs[:, None], bins.value, shape[1])

        at_dealer = Shares.known_to(party, ring, shape[:0:-1], bins.map(added_up, amounts))
        if self._is_left:
            return at_dealer
        dealt = party.share_out(ring, shape, signed)
        if kept.m is None:
            return at_dealer
        return at_dealer + Shares(party, ring, ring.sum(dealt[kept.m.view(bool)], axis=0).T)

    def _dealt_bins(self, column: int) -> AtLabelOwner[Ints]:
        first = self._sizes.label_owners_columns.start
        return self._bins.map(lambda bins: bins[column - first])

    def _joined_bins(self, column: int) -> Masked:
        """Return the (rows,) bins of a partner's column, in which a dropped row is missing."""
        skipped = self._sizes.label_owners_columns
        return self._joined.bins[:, column if column < skipped.start else column - len(skipped)]


def _placed(amounts: Elements, places: Ints, count: int) -> Elements:
    """Put each of the (rows, classes) `amounts` at its place, in (rows, count, classes) zeros."""
    placed = np.zeros((len(amounts), count, amounts.shape[1]), amounts.dtype)
    placed[np.arange(len(amounts)), places] = amounts
    return placed


def _sums_by_bin(
    bins: Masked, modulus: int, amounts: AtLabelOwner[Elements], classes: int, ring: Ring
) -> Shares:
    """Add up (rows, classes) `amounts` by (rows,) `bins`, into (classes, modulus). No trip."""
    party = bins.party
    shape = len(bins), modulus, classes
    dealt = party.share_out(
        ring, shape, lambda: _placed(amounts.value, -bins.mask.astype(np.int64) % modulus, modulus)
    )
    if bins.m is None:
        return Shares(party, ring, ring.zeros((classes, modulus)))
    # Rows with the same m are added up first, and then rotated together.
    in_order = dealt.reshape(len(bins), -1).take(np.argsort(bins.m, kind="stable"), axis=0)
    groups = np.split(in_order, np.bincount(bins.m, minlength=modulus).cumsum()[:-1])
    by_m = np.stack([ring.sum(group, axis=0) for group in groups]).reshape(modulus, *shape[1:])
    m = np.arange(modulus)[:, None]
    return Shares(party, ring, ring.sum(by_m[m, (m.T - m) % modulus], axis=0).T)

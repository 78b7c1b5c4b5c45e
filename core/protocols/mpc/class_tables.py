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
from vertree.core.crypto.masked.rings import WORD16, WORD64, Elements, Moduli, Ring
from vertree.core.crypto.masked.values import Masked, Shares, concatenate
from vertree.core.protocols.mpc.fine_bins import FineBins
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.regrouping import beyond_quantiles, values_among
from vertree.core.protocols.mpc.sizes import ELEMENTS_AT_ONCE, blocks
from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress, in_per_cent
from vertree.core.system.threads import Threads
from vertree.core.tree.histogram import FINE_BINS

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
        settings: TreeSettings,
        threads: Threads,
    ) -> None:
        """`bins` are those of the label owner's columns, and `amounts` is (classes, rows).

        Unless rows have weights, an amount is 0 or 1.
        """
        self._joined = joined
        self._sizes = sizes = joined.sizes
        self._bins = bins
        self._amounts = amounts
        self._settings = settings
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

        def of_block(rows: slice) -> Masked:
            amounts = self._amounts.map(lambda amounts: self._ring.of(amounts[:, rows].T))
            sums = [
                _sums_by_bin(bins, modulus, amounts, sizes.label.classes, self._ring)[:, :-1]
                for bins, modulus in zip(self._masked_bins(columns, rows), moduli, strict=True)
            ]
            return widened(concatenate(sums, axis=1).masked(), WORD64)

        width = max(max(moduli) * sizes.label.classes, len(columns) // 4)
        by_block = blocks(sizes.rows, max(width, ELEMENTS_AT_ONCE // _MOST_ROWS_AT_ONCE))
        sums = reduce(add, map(of_block, in_per_cent(by_block, progress, "adding up the bins")))
        ends = np.cumsum(moduli) - np.arange(1, len(moduli) + 1)
        return [sums[:, end - modulus + 1 : end] for end, modulus in zip(ends, moduli, strict=True)]

    def _fine(self, columns: Sequence[int]) -> Iterator[Masked]:
        """Do as `_coarse` does. An ordered column's bins are merged at the kept rows' quantiles."""
        sizes = self._sizes
        shapes = [sizes.shapes[column] for column in columns]
        parts = [bins[:, None] for bins in self._masked_bins(columns, slice(0, sizes.rows))]
        bins = concatenate(parts, axis=1).map(np.asarray, Moduli(np.array([FINE_BINS])))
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

    def _masked_bins(self, columns: Sequence[int], rows: slice) -> list[Masked]:
        """Return each column's (rows,) bins. As at a partner, a dropped row has the missing bin."""
        sizes = self._sizes
        joined = self._joined
        by_column = dict(
            zip(sizes.partners_columns, joined.bins[rows].transpose(1, 0), strict=True)
        )
        if dealt := [column for column in columns if column in sizes.label_owners_columns]:
            first = sizes.label_owners_columns.start
            ring = Moduli(np.array([sizes.shapes[column].modulus for column in dealt]))
            missing = np.array([sizes.shapes[column].missing for column in dealt])
            shape = rows.stop - rows.start, len(dealt)
            beyond_missing = self._bins.map(
                lambda bins: np.stack([bins[at - first][rows] for at in dealt], axis=1) - missing
            )
            offered = Masked.from_label_owner(joined.party, ring, shape, beyond_missing)
            kept = joined.kept[rows, None].map(lambda flags: np.broadcast_to(flags, shape))
            bins = times_bit(kept, offered).masked() + missing
            by_column |= dict(zip(dealt, bins.transpose(1, 0), strict=True))
        return [by_column[column] for column in columns]


def _sums_by_bin(
    bins: Masked, modulus: int, amounts: AtLabelOwner[Elements], classes: int, ring: Ring
) -> Shares:
    """Add up (rows, classes) `amounts` by (rows,) `bins`, into (classes, modulus). No trip."""
    party = bins.party
    shape = len(bins), modulus, classes
    rows = np.arange(len(bins))

    def at_minus_mask() -> Elements:
        placed = np.zeros(shape, ring.dtype)
        placed[rows, -bins.mask.astype(np.int64) % modulus] = amounts.value
        return placed

    dealt = party.share_out(ring, shape, at_minus_mask)
    if bins.m is None:
        return Shares(party, ring, ring.zeros((classes, modulus)))
    # Rows with the same m are added up first, and then rotated together.
    in_order = dealt.reshape(len(bins), -1).take(np.argsort(bins.m, kind="stable"), axis=0)
    groups = np.split(in_order, np.bincount(bins.m, minlength=modulus).cumsum()[:-1])
    by_m = np.stack([ring.sum(group, axis=0) for group in groups]).reshape(modulus, *shape[1:])
    m = np.arange(modulus)[:, None]
    return Shares(party, ring, ring.sum(by_m[m, (m.T - m) % modulus], axis=0).T)

"""Where each bin lies in the one-hot matrix, and so in a histogram.

Place 0 stands for all rows. The columns whose bins are masked follow, then those that the label
owner has in the clear, and last those that each fold grades anew. A column's last bin has no
place, since it holds whatever the others leave.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import AtLabelOwner
from vertree.core.crypto.masked.rings import Ring
from vertree.core.crypto.masked.values import Masked, concatenate
from vertree.core.protocols.mpc.sizes import Sizes
from vertree.core.system.arrays import Ints
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.regrouping import working_shape
from vertree.core.tree.tree import Split


@dataclass(frozen=True)
class Listing:
    """Some entries for every column, such as its candidates, laid end to end by column."""

    values: Masked
    """(…, entries)"""
    column: Ints
    within: Ints
    """(entries,): each entry's column, and its number within that column."""


class Places:
    """The layout of one job's columns. Columns of one `ColumnShape` are worked on together."""

    def __init__(self, sizes: Sizes, max_bins: int = 0) -> None:
        """`max_bins` is needed only if some columns are fine."""
        self.shapes = tuple(working_shape(shape, max_bins) for shape in sizes.shapes)
        self.masked_columns: list[int] = []
        self.clear_columns: list[int] = []
        self.graded_columns: list[int] = []
        for column, shape in enumerate(sizes.shapes):
            if shape.is_fine and not shape.ordered:
                self.graded_columns.append(column)
            elif shape.is_fine or column not in sizes.label_owners_columns:
                self.masked_columns.append(column)
            else:
                self.clear_columns.append(column)
        order = [*self.masked_columns, *self.clear_columns, *self.graded_columns]
        ends = np.cumsum([1, *(self.shapes[column].bins - 1 for column in order)])
        self.starts = np.zeros(len(order), np.int64)
        self.starts[order] = ends[:-1]
        self.count = int(ends[-1])
        self.masked_width, self.clear_width, self.graded_width = (
            sum(self.shapes[column].bins - 1 for column in columns)
            for columns in (self.masked_columns, self.clear_columns, self.graded_columns)
        )
        self.alike: dict[ColumnShape, list[int]] = {}
        """The columns that could be split, by shape."""
        for column, shape in enumerate(self.shapes):
            if shape.bins > 1:
                self.alike.setdefault(shape, []).append(column)

    @property
    def splittable(self) -> set[int]:
        """The columns that could be split."""
        return {column for columns in self.alike.values() for column in columns}

    def of_columns(self, columns: Iterable[int]) -> Ints:
        """List the places of these columns' bins."""
        by_column = (self.starts[at] + np.arange(self.shapes[at].bins - 1) for at in columns)
        return np.concatenate([np.zeros(0, np.int64), *by_column])

    def label_owners_one_hot(
        self, party: Party, ring: Ring, bins: AtLabelOwner[Iterable[Ints]], rows: slice
    ) -> Masked:
        """Mask the (rows, places) indicators of these rows, from the `clear_columns`' `bins`."""
        shape = rows.stop - rows.start, self.clear_width

        def one_hot(by_column: Iterable[Ints]) -> Ints:
            hot = [
                bins[rows, None] == np.arange(self.shapes[column].bins - 1, dtype=bins.dtype)
                for column, bins in zip(self.clear_columns, by_column, strict=True)
            ]
            return np.hstack([np.empty((shape[0], 0), bool), *hot])

        return Masked.from_label_owner(party, ring, shape, bins.map(one_hot))

    def by_shape(self, sums: Masked) -> dict[ColumnShape, Masked]:
        """Turn (…, places) sums into the (…, columns, bins) sums of the columns of each shape."""
        tables = {}
        for shape, columns in self.alike.items():
            placed = sums[..., self.starts[columns, None] + np.arange(shape.bins - 1)]
            last = sums[..., :1] - placed.sum(axis=-1)
            tables[shape] = concatenate([placed, last[..., None]], axis=-1)
        return tables

    def listing(self, parts: Sequence[Masked]) -> Listing:
        """List all columns' entries, from the (…, columns, entries) of each shape in turn."""
        counts = [part.shape[-1] for part in parts]
        pairs = [*zip(self.alike.values(), counts, strict=True)]
        column = np.concatenate([np.repeat(columns, count) for columns, count in pairs])
        within = np.concatenate(
            [np.tile(np.arange(count), len(columns)) for columns, count in pairs]
        )
        order = np.argsort(column, kind="stable")
        flat = concatenate([part.reshape(*part.shape[:-2], -1) for part in parts], axis=-1)
        return Listing(flat[..., order], column[order], within[order])

    def selections(self, splits: Sequence[Split | None]) -> Ints:
        """Return (splits, places) of −1, 0 and 1, whose product with a row says if it goes left.

        That product is 1 or 0. Without a split, every row goes left.
        """
        selections = np.zeros((len(splits), self.count), np.int8)
        selections[:, 0] = 1
        for selection, split in zip(selections, splits, strict=True):
            if split and len(split.route.branches) == 1:  # Its column need not be in the job.
                selection[0] = 1 - split.route.branches[0]
            elif split:
                column = split.route.column
                goes_left = 1 - split.route.branch_of(np.arange(self.shapes[column].bins))
                # Every row starts as the last bin goes, and the other bins differ from that.
                selection[0] = goes_left[-1]
                start = self.starts[column]
                selection[start : start + len(goes_left) - 1] = goes_left[:-1] - goes_left[-1]
        return selections

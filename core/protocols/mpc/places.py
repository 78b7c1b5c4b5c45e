"""Where each bin lies in the one-hot matrix, and so in a histogram.

Place 0 stands for all rows. The partners' columns follow, and then the label owner's. A column's
last bin has no place, since it holds whatever the others leave.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.values import Masked, concatenate
from vertree.core.protocols.mpc.sizes import Sizes
from vertree.core.system.arrays import Ints
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.tree import Route


@dataclass(frozen=True)
class Listing:
    """Something of every column, such as its candidates, laid end to end in the columns' order."""

    values: Masked
    """(…, entries)"""
    column: Ints
    within: Ints
    """(entries,): each entry's column, and its number within that column."""


class Places:
    """Columns of one shape are worked on together."""

    def __init__(self, sizes: Sizes) -> None:
        self.shapes, order = sizes.shapes, [*sizes.joined, *sizes.dealt]
        ends = np.cumsum([1, *(self.shapes[column].bins - 1 for column in order)])
        self.starts = np.zeros(len(order), np.int64)
        self.starts[order] = ends[:-1]
        self.count, self.first_dealt = int(ends[-1]), int(ends[len(sizes.joined)])
        self.alike: dict[ColumnShape, list[int]] = {}
        """The columns that could be split, by shape."""
        for column, shape in enumerate(self.shapes):
            if shape.bins > 1:
                self.alike.setdefault(shape, []).append(column)

    def by_shape(self, sums: Masked) -> dict[ColumnShape, Masked]:
        """From (…, places) sums to the (…, columns, bins) sums of the columns of each shape."""
        tables = {}
        for shape, columns in self.alike.items():
            placed = sums[..., self.starts[columns, None] + np.arange(shape.bins - 1)]
            last = sums[..., :1] - placed.sum(axis=-1)
            tables[shape] = concatenate([placed, last[..., None]], axis=-1)
        return tables

    def listing(self, parts: Sequence[Masked]) -> Listing:
        """From (…, columns, entries) for each shape in turn."""
        counts = [part.shape[-1] for part in parts]
        pairs = [*zip(self.alike.values(), counts, strict=True)]
        column = np.concatenate([np.repeat(columns, count) for columns, count in pairs])
        within = np.concatenate([np.tile(np.arange(count), len(own)) for own, count in pairs])
        order = np.argsort(column, kind="stable")
        flat = concatenate([part.reshape(*part.shape[:-2], -1) for part in parts], axis=-1)
        return Listing(flat[..., order], column[order], within[order])

    def selections(self, routes: Sequence[Route | None]) -> Ints:
        """(routes, places) of −1, 0 and 1, whose product with a row is 1 just if it goes left.

        Without a route, every row does.
        """
        selections = np.zeros((len(routes), self.count), np.int8)
        for selection, route in zip(selections, routes, strict=True):
            selection[0] = 1
            if route:
                left = 1 - route.branch_of(np.arange(self.shapes[route.column].bins))
                selection[0], start = left[-1], self.starts[route.column]
                selection[start : start + len(left) - 1] = left[:-1] - left[-1]
        return selections

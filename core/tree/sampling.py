"""The rows and the columns that each round of boosting grows on, for `subsample` and `colsample`.

Under `mpc` all three parties must know what sits a round out, or it would cost as much as ever. So
the label owner deals its rows by lot into *buckets* of one size, and it and the coordinator sort
the rows by those. A round takes a run of neighbouring buckets, which is a stretch of the matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import dither
from vertree.core.tree.histogram import ColumnShape

MOST_BUCKETS = 64
LEFT_OUT = ColumnShape(1, ordered=True)
"""The shape of a column that a tree may not use. It has no split, and keeps its number."""


def bucket_size(rows: int) -> int:
    """Return the rows in each bucket but the last. They fill whole bytes of bits."""
    return 8 * -(-rows // (8 * MOST_BUCKETS))


@dataclass(frozen=True)
class Draws:
    """What every party can work out of each round's sample."""

    options: BoostOptions
    seed: int
    rows: int
    """The number of the label owner's rows, matched or not."""

    @property
    def fraction(self) -> float:
        """The part of the buckets that a round takes."""
        return self._taken / self._buckets

    def takes(self, buckets: Ints, round_number: int) -> Flags:
        """Mark the rows that this round grows on, given the (rows,) bucket of each."""
        return np.asarray((buckets - self._first(round_number)) % self._buckets < self._taken)

    def stretches(self, round_number: int) -> list[slice]:
        """Return the same rows as one or two stretches, for rows that are sorted by bucket."""
        size = bucket_size(self.rows)
        first = self._first(round_number)
        stop = first + self._taken
        wrapped = [slice(0, (stop - self._buckets) * size)] if stop > self._buckets else []
        return [*wrapped, slice(first * size, min(stop * size, self.rows))]

    def columns(self, shapes: Sequence[ColumnShape], round_number: int) -> list[int]:
        """Pick this round's columns among those that could be split, and at least one of them."""
        usable = np.flatnonzero([shape.bins > 1 for shape in shapes])
        count = max(round(self.options.colsample * len(usable)), 1)
        order = np.argsort(self._chances(1 + np.arange(len(usable)), round_number), kind="stable")
        return sorted(usable[order[:count]].tolist())

    @property
    def _buckets(self) -> int:
        return -(-self.rows // bucket_size(self.rows))

    @property
    def _taken(self) -> int:
        return max(round(self.options.subsample * self._buckets), 1)

    def _first(self, round_number: int) -> int:
        if self._taken == self._buckets:
            return 0
        return int(self._chances(np.zeros(1, np.int64), round_number)[0]) % self._buckets

    def _chances(self, numbers: Ints, round_number: int) -> Ints:
        """Draw a number for each of these, in a way that no version of numpy changes."""
        return dither(
            numbers.astype(np.uint64) << np.uint64(40) ^ np.uint64(self.seed), round_number
        )


def only_columns(shapes: Sequence[ColumnShape], columns: Sequence[int]) -> tuple[ColumnShape, ...]:
    """Return the shapes with all but these columns `LEFT_OUT`."""
    wanted = set(columns)
    return tuple(shape if column in wanted else LEFT_OUT for column, shape in enumerate(shapes))

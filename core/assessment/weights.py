"""Row weights, as the integers that metrics are worked out with.

They keep only the weights' proportions, and so have no unit. Class weights have no part in them.
"""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np

from vertree.core.system.arrays import Floats, Ints
from vertree.core.tables.table import Table

TOTAL_BITS = 60
"""All the rows' integer weights add up to less than 2 to this power."""
COARSE_BITS = 7
"""A coarse weight has this many significant bits, so its steps are 0.8% to 1.6% of it."""


@dataclass(frozen=True)
class RowWeights:
    """The weights of some rows of the label owner's table.

    A weight may be an amount, by which its row could be recognised. So wherever the coordinator
    may see the weight of fewer than five rows, that is `coarse`.
    """

    table: Table
    usable: Ints
    """The places in the table of all the rows that can take part. Their weights are above 0."""
    rows: Ints
    """The places of the rows that `fine` and `coarse` cover."""

    @classmethod
    def of(cls, table: Table, usable: Ints, rows: Ints) -> "RowWeights | None":
        """Return the weights of these `rows`, or None if the table has none."""
        return None if table.weights is None else cls(table, usable, rows)

    @classmethod
    def of_later(cls, table: Table, rows: Ints) -> "RowWeights | None":
        """Do the same for a table that is evaluated, all of whose rows can take part."""
        return cls.of(table, np.arange(len(table)), rows)

    @cached_property
    def fine(self) -> Ints:
        """The (rows,) weights as integers from 1 up, for sums over five rows or more."""
        heaviest = 2 ** (TOTAL_BITS - len(self.usable).bit_length())
        return np.asarray(np.rint(self._ratios[self.rows] * heaviest).clip(min=1), np.int64)

    @cached_property
    def coarse(self) -> Ints:
        """The (rows,) weights as integers of `COARSE_BITS` significant bits.

        Weights in the proportions of such small integers, as counts often are, stay exact. Others
        are rounded up or down by lot, so that rows of one weight keep their total. A row's lot
        follows from its ID, so that repeated jobs do not average out to its exact weight.
        """
        if heaviest := _small_denominator(self._ratios[self.usable]):
            return np.rint(self._ratios[self.rows] * heaviest).astype(np.int64)
        hidden_bits = np.maximum(np.frexp(self.fine)[1] - COARSE_BITS, 0).astype(np.int64)
        digests = (
            blake2b(text.encode(), digest_size=4, person=b"row weight").digest()
            for text in self.table.ids[self.rows]
        )
        chances = np.frombuffer(b"".join(digests), "<u4") / 2**32
        steps = np.floor(np.ldexp(self.fine, -hidden_bits) + chances).astype(np.int64)
        return np.asarray(steps << hidden_bits)

    @cached_property
    def _ratios(self) -> Floats:
        """Each of the table's weights, as a fraction of the heaviest usable row's."""
        assert self.table.weights is not None
        ratios = np.zeros(len(self.table))
        given = self.table.weights[self.usable]
        ratios[self.usable] = given / given.max()
        return ratios


def _small_denominator(ratios: Floats) -> int | None:
    """Return the least factor of `COARSE_BITS` that makes all the ratios whole, if there is one."""
    distinct = np.unique(ratios)
    if len(distinct) <= 2**COARSE_BITS:
        for factor in range(1, 2**COARSE_BITS + 1):
            if np.allclose(distinct * factor, np.rint(distinct * factor), rtol=1e-9, atol=0):
                return factor if distinct[0] > 0 else None
    return None

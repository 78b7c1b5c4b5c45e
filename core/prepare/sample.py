"""`sample_rows`: the label owner's weighted sample of its rows, which it draws before the join.

It is a priority sample (Duffield, Lund and Thorup, 2007). Rows enter in the order of their lot over
their *importance*, until the sample is full. Each *stratum*, such as a class, has about the same
importance in all, so a small one enters whole. A row's weight is then divided by its chance of
having entered, which makes a weighted sum over the sample an estimate of that over the file.
"""

from dataclasses import dataclass, replace

import numpy as np

from vertree.core.errors import RefusalError
from vertree.core.prepare.labels import ClassLabels, Labels
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tables.table import Table

PORTION_BITS = 36
"""The rows' integer `portions` add up to about 2 to this power."""
COVER_WEIGHT = 32
"""The mean of `Sample.for_covers`. It is below Q, the integer that stands for a gradient of 1, so
sums of those weights fit into any ring that sums of gradients do."""
_FEWEST_RATE_BITS = 4
_ROWS_IN_A_STEP = 10


@dataclass(frozen=True)
class Sample:
    """Some of the rows of the label owner's file, which stand for all its usable ones."""

    rows: Ints
    """(sampled rows,): their places in the file, in rising order."""
    stands_for: Floats
    """(sampled rows,): how many of the file's rows each stands for."""
    of_stratum: Floats
    """(sampled rows,): the mean of those numbers in each row's stratum."""
    population: int
    """The number of usable rows in the file."""

    @classmethod
    def draw(cls, table: Table, usable: Ints, labels: Labels, lots: Ints, most: int) -> "Sample":
        """Draw at `most` so many of the `usable` rows, which are more, by their uint64 `lots`.

        The rows of a group must have one lot. They enter together or not at all.
        """
        strata = _strata(table, usable, labels)
        sizes = np.bincount(strata)
        importance: Floats = 1 / sizes[strata]
        if table.weights is not None:  # A heavy row would make the estimates jump, if left to luck.
            weights = table.weights[usable] / table.weights[usable].max()
            importance *= np.maximum(weights / _means(weights, strata), 1)
        if table.group:
            importance = _means(importance, np.unique(lots, return_inverse=True)[1])
        turns = (lots + 1.0) / 2**64 / importance
        first_left_out = np.partition(turns, most)[most]
        entered = np.flatnonzero(turns < first_left_out)
        strata = strata[entered]
        counts = np.bincount(strata, minlength=len(sizes))
        if not counts[sizes > 0].all():
            # Other parties hear of a refusal, so it names no class.
            raise RefusalError(f"sample_rows = {most} is too few to stand for the file; raise it")
        inverse_chances = np.maximum(1 / (importance[entered] * first_left_out), 1)
        # Each stratum's size is known, so the sample is made to stand for just so many rows of it.
        within_stratum = inverse_chances / _means(inverse_chances, strata)
        of_stratum = sizes[strata] / counts[strata]
        return cls(usable[entered], within_stratum * of_stratum, of_stratum, len(usable))

    def of(self, table: Table) -> Table:
        """Return the sampled rows of the file's table, with weights unless all count alike."""
        sampled = table.take(self.rows)
        if sampled.weights is not None:
            return replace(sampled, weights=sampled.weights * self.stands_for)
        is_even = np.allclose(self.stands_for, self.stands_for[0])
        return sampled if is_even else replace(sampled, weights=self.stands_for)

    @property
    def for_covers(self) -> Ints:
        """What the (sampled rows,) stand for, as integers with a mean of about `COVER_WEIGHT`."""
        scaled = self.stands_for * (len(self.rows) * COVER_WEIGHT / self.population)
        return np.asarray(np.rint(scaled).clip(min=1), np.int64)

    @property
    def portions(self) -> Ints:
        """The (sampled rows,) parts of the file that they stand for, as integers."""
        return np.asarray(np.rint(self.stands_for / self.population * 2**PORTION_BITS), np.int64)

    def note(self, origin: str) -> str:
        """Return what a user should know about the sample of the file that is called `origin`."""
        return (
            f"{origin}: a weighted sample of {len(self.rows):,} of {self.population:,} rows is "
            "used; rates and metrics stand for all the rows, and counts of rows are the sample's"
        )


def rate_bits(rows: int) -> int:
    """Return how many bits of a match rate are kept, if it comes from a sample of so many rows.

    An exact sum of portions would show the class of a single row that did not match.
    """
    return max((rows // _ROWS_IN_A_STEP).bit_length() - 1, _FEWEST_RATE_BITS)


def rates_from(portions: Ints, rows: int) -> Floats:
    """Turn sums of portions into fractions of the file, given the sample's number of rows."""
    hidden_bits = PORTION_BITS - rate_bits(rows)
    return np.asarray(((portions + (1 << hidden_bits - 1)) >> hidden_bits) / 2 ** rate_bits(rows))


def matches_in_file(matched: int, offered: int, population: int) -> int:
    """Scale the matches among a sample's `offered` rows up to the `population` that it stands for.

    A `population` of 0 means that there is no sample, and the matches stay as they are.
    """
    return matched * population // offered if population else matched


def _strata(table: Table, usable: Ints, labels: Labels) -> Ints:
    """Return the stratum of each usable row, which is its class if it has one.

    If most rows have the same number, as they may have no claim, the others are the rare ones.
    """
    if isinstance(labels, ClassLabels):
        return labels.classes[usable]
    assert table.label is not None
    values = table.label.values[usable]
    differs = values != np.partition(values, len(values) // 2)[len(values) // 2]
    return np.asarray(differs & (2 * differs.sum() < len(values)), np.uint8)


def _means(values: Floats, keys: Ints) -> Floats:
    """Return for each of the (rows,) values the mean of those that have its key."""
    order = np.argsort(values)  # Floats then add up alike, whatever the order of the file.
    return np.asarray(np.bincount(keys[order], values[order])[keys] / np.bincount(keys)[keys])

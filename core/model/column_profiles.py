"""What a column looked like in training, and the same summary of a later file's column."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vertree.core.assessment.stability import psi_terms
from vertree.core.model.parts import ColumnProfile, Distribution, OwnerPart
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tables.spelling import category_finder
from vertree.core.tables.table import Column, Table
from vertree.core.tree.metrics import three_digits

LARGE = 0.9
"""The quantile of sizes that `Distribution.large` holds."""
_MOST_ROWS = 20_000
"""A distribution is taken from at most so many rows, which give each fraction within a point."""
_BANDS = 10
_COMMON = 10
_ROWS_IN_A_LIKENESS = 1000


def profiles_of(table: Table, names: Collection[str]) -> dict[str, ColumnProfile]:
    """Profile the table's columns that have these names."""
    rows = sampled_rows(len(table))
    return {
        column.name: _profile(column, rows, table.weights)
        for column in table.columns
        if column.name in names
    }


def likeness_of_training(part: OwnerPart, column: Column) -> Column:
    """Make up rows whose values are spread about as this later column's were in training.

    Return the column itself if the part has no record of that.
    """
    profile = part.profiles.get(column.name)
    used = part.columns.get(column.name)
    spread = profile.distribution if profile else None
    if used and used.bins:
        names = tuple(name for members in used.bins for name in members)
        common = dict(spread.common if spread else ())
        values = np.arange(len(names))
        fractions = np.array([common.get(name, 0.0) for name in names])
        column = replace(column, categories=names)
    elif spread:
        values = np.array([*spread.tops, spread.highest])
        fractions = np.array(spread.fractions)
    else:
        return column
    repeats = 1 + (fractions * _ROWS_IN_A_LIKENESS).astype(int)
    return replace(column, values=np.repeat(values, repeats))


def sampled_rows(count: int) -> Ints:
    """Pick the rows to take distributions from. A stride could fall in step with a panel."""
    if count <= _MOST_ROWS:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, _MOST_ROWS, replace=False))


@dataclass(frozen=True)
class Frequencies:
    """The distinct values among some rows of a column, in rising order, without the gaps."""

    column: Column
    values: Floats
    fractions: Floats
    rows: int

    @classmethod
    def of(cls, column: Column, rows: Ints, weights: Floats | None = None) -> "Frequencies":
        """Count these `rows` of the column, by any `weights`, which cover all of its rows."""
        rows = rows[~column.take(rows).missing]
        if weights is None:
            values, counts = np.unique(column.values[rows], return_counts=True)
            return cls(column, values, counts / max(len(rows), 1), len(rows))
        rows = rows[weights[rows] > 0]
        values, places = np.unique(column.values[rows], return_inverse=True)
        mass = np.bincount(places, weights[rows])
        return cls(column, values, mass / mass.sum(), len(rows))

    def value_at(self, place: int) -> float | str:
        """Return one of the `values` as a profile stores it: a number, or a category's name."""
        value = self.values[place]
        return float(value) if self.column.ordered else self.column.categories[value]

    @cached_property
    def magnitude(self) -> float:
        """The median size of an ordered column's values other than zero, or 0 if it has none."""
        return self.size_above(0.5)

    def size_above(self, fraction: float) -> float:
        """Return the size that this `fraction` of the values other than zero do not exceed."""
        sizes = np.abs(self.values)
        order = np.argsort(sizes)[np.count_nonzero(sizes == 0) :]
        if not len(order):
            return 0.0
        below = np.cumsum(self.fractions[order])
        return float(sizes[order[np.searchsorted(below, below[-1] * fraction)]])

    def fraction_in(self, training: Distribution, value: float | str) -> float:
        """Return this value's fraction in `training`, or a bound on it if it was not common."""
        common = dict(training.common)
        if isinstance(value, str):
            names = [str(name) for name in common]
            if (place := category_finder(names, self.column.type.keep_case)(value)) is not None:
                value = names[place]
        elif not training.lowest <= value <= training.highest:
            return 0.0
        return common.get(value, min(common.values()) if training.distinct > len(common) else 0.0)

    def psi(self, training: Distribution) -> float:
        """Return the population stability index of these values against `training`."""
        if self.column.ordered:
            bands = np.searchsorted(training.tops, self.values)
        else:
            names = [str(name) for name, _ in training.common]
            find = category_finder(names, self.column.type.keep_case)
            places = (find(self.column.categories[value]) for value in self.values)
            bands = np.array([len(names) if place is None else place for place in places])
        later = np.bincount(bands, self.fractions, len(training.fractions)).astype(float)
        return float(psi_terms(later, np.array(training.fractions), self.rows).sum())


def _profile(column: Column, rows: Ints, weights: Floats | None) -> ColumnProfile:
    is_missing = column.missing
    present = column.values[~is_missing]
    is_single = np.zeros(len(present), bool)
    if not column.ordered:
        is_single = (np.bincount(present) == 1)[present]

    def summary(missing: float, singletons: float, found: Frequencies) -> ColumnProfile:
        return ColumnProfile(
            rows=len(is_missing),
            missing=round(missing),
            singletons=round(singletons),
            magnitude=found.magnitude if column.ordered else 0.0,
            distribution=_distribution(found, present) if found.rows else None,
        )

    profile = summary(int(is_missing.sum()), int(is_single.sum()), Frequencies.of(column, rows))
    if weights is None:
        return profile
    # A row without a label may lack its weight too.
    mass = np.where(np.isfinite(weights) & (weights > 0), weights, 0.0)
    mass /= mass.max()
    mass /= mass.mean()
    weighted = summary(
        mass[is_missing].sum(),
        mass[~is_missing][is_single].sum(),
        Frequencies.of(column, rows, mass),
    )
    return profile.model_copy(update={"weighted": weighted})


def _distribution(found: Frequencies, present: Floats) -> Distribution:
    """Summarise a sample's frequencies. The range is that of all the `present` values."""
    commonest = np.argsort(-found.fractions, kind="stable")[:_COMMON]
    tops: list[float] = []
    if found.column.ordered:
        deciles = np.searchsorted(np.cumsum(found.fractions), np.arange(1, _BANDS) / _BANDS)
        # A value that fills a decile at the top still needs an edge below it.
        ends = np.unique(deciles.clip(max=len(found.values) - 2))
        tops = found.values[ends[ends >= 0]].tolist()
        fractions = np.bincount(np.searchsorted(tops, found.values), found.fractions)
    else:
        rest = np.delete(found.fractions, commonest).sum()
        fractions = np.append(found.fractions[commonest], rest)
    return Distribution(
        distinct=len(found.values),
        common=tuple((found.value_at(at), three_digits(found.fractions[at])) for at in commonest),
        tops=tuple(tops),
        fractions=tuple(map(three_digits, fractions.tolist())),
        large=found.size_above(LARGE) if found.column.ordered else 0.0,
        lowest=float(present.min()) if found.column.ordered else 0.0,
        highest=float(present.max()) if found.column.ordered else 0.0,
    )

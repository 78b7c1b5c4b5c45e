"""Dealing a table's columns to owners, with a chosen imbalance or a chosen correlation.

The two methods and the measure Icor follow VertiBench (github.com/Xtra-Computing/VertiBench).
The search for a dealing with a given Icor is by swaps, where theirs is genetic.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from vertree.core.errors import InputError
from vertree.core.settings.base import Settings, parse
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tables.table import Column
from vertree.scenarios.data.split import blocks, owner_names

Imbalance = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Correlation = Annotated[float, Field(ge=0, le=1)]
Places = dict[str, list[int]]
"""The places of each owner's columns in the table, by the owner's name."""

MOST_CORRELATED_COLUMNS = 1_000
_LEAST_IMBALANCE = 1e-9
_FEWEST_SWAPS = 30
_MOST_SWAPS = 600
_SEARCH_OPERATIONS = 2e9
_STOPS_ON_THE_WAY = 60


class Dealing(Settings):
    """How to deal columns. With neither setting, they go out in contiguous blocks."""

    owners: int
    imbalance: Imbalance | None = None
    """1/α of the Dirichlet distribution from which the owners' odds of a column are drawn."""
    correlation: Correlation | None = None
    """β: 0 gives the lowest Icor that the search finds, and 1 the highest."""
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.imbalance is not None and self.correlation is not None:
            raise ValueError("imbalance and correlation are two ways to deal, so give only one")
        return self

    def places(self, values: Sequence[Floats]) -> Places:
        """Deal columns with these (rows,) `values`, in which NaN is missing."""
        in_blocks = blocks(range(len(values)), self.owners)
        if self.imbalance is None and self.correlation is None:
            return in_blocks
        if self.owners > len(values):
            raise InputError(f"{self.owners} owners cannot each have one of {len(values)} columns")
        generator = np.random.default_rng(self.seed)
        if self.correlation is not None:
            check_searchable(len(values))
            search = _Search(rank_correlations(values), list(in_blocks.values()), generator)
            dealt = blocks(search.order_at(self.correlation).tolist(), self.owners)
            return {name: sorted(places) for name, places in dealt.items()}
        assert self.imbalance is not None
        return _unequal(len(values), self.owners, self.imbalance, generator)


def deal(
    columns: Any,
    owners: int,
    *,
    imbalance: float | None = None,
    correlation: float | None = None,
    seed: int = 0,
) -> dict[str, list[Any]]:
    """Deal the `columns` of a DataFrame or a (rows, columns) array, which hold no ID or label.

    Returns each owner's column names or numbers, as an estimator's `owners` takes them. The
    other arguments are the fields of `Dealing`.
    """
    import pandas as pd

    given = {"owners": owners, "imbalance": imbalance, "correlation": correlation, "seed": seed}
    frame = pd.DataFrame(columns)
    values = []
    for _, series in frame.items():
        codes = pd.Categorical(series).codes
        values.append(np.where(codes < 0, np.nan, codes))
    names = frame.columns.tolist()
    dealt = parse(Dealing, given).places(values)
    return {owner: [names[place] for place in places] for owner, places in dealt.items()}


def check_searchable(columns: int) -> None:
    """Raise `InputError` if there are too many columns to deal by correlation."""
    if columns > MOST_CORRELATED_COLUMNS:
        raise InputError(
            f"correlation can deal at most {MOST_CORRELATED_COLUMNS:,} columns, not {columns:,}"
        )


def values_of(columns: Iterable[Column]) -> list[Floats]:
    """Return each column as (rows,) numbers with NaN for missing. A category is its position."""
    return [np.where(column.missing, np.nan, column.values) for column in columns]


def rank_correlations(values: Sequence[Floats]) -> Floats:
    """Return Spearman's (columns, columns) matrix. A missing value takes the middle rank."""
    import pandas as pd

    ranks = pd.DataFrame(np.transpose(values)).rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()
    lengths = np.linalg.norm(centred, axis=0)
    units = centred / np.where(lengths > 0, lengths, 1)
    return np.asarray(units.T @ units)


def icor(correlations: Floats, places: Collection[Sequence[int] | Ints]) -> float:
    """Return the mean correlation between owners less that within them, from -1 to 1.

    Two owners' correlation, or Pcor, is the standard deviation of the d singular values of
    their block of the (columns, columns) `correlations`, divided by √d. It is 0 if d is 1.
    """
    counts = np.array([len(owned) for owned in places])
    # Rows and columns of zeros give all blocks one size, and add only singular values of zero.
    padded = np.full((len(places), counts.max()), len(correlations))
    for row, owned in zip(padded, places, strict=True):
        row[: len(owned)] = owned
    pairs = np.pad(correlations, (0, 1))[padded[:, None, :, None], padded[None, :, None, :]]
    singular = np.linalg.svd(pairs, compute_uv=False)
    ranks = np.minimum.outer(counts, counts)
    squares = np.square(singular).sum(axis=2) - np.square(singular.sum(axis=2)) / ranks
    pcor = np.sqrt(squares.clip(0) / np.maximum(ranks - 1, 1) / ranks)
    is_within = np.eye(len(places), dtype=bool)
    return float(pcor[~is_within].mean() - pcor[is_within].mean())


def imbalance_of(importance: Collection[float]) -> float:
    """Return how unequal the owners' `importance` is: 0 if it is equal, and 1 if one has it all."""
    if not (total := sum(importance)):
        return 0.0
    equal = 1 / len(importance)
    return sum(abs(amount / total - equal) for amount in importance) / (2 * (1 - equal))


def _unequal(columns: int, owners: int, imbalance: float, generator: np.random.Generator) -> Places:
    """Give every owner one column, and draw the owner of each other column at unequal odds."""
    odds = generator.dirichlet(np.full(owners, 1 / max(imbalance, _LEAST_IMBALANCE)))
    drawn = generator.choice(owners, columns - owners, p=odds)
    holders = generator.permutation(np.concatenate([np.arange(owners), drawn]))
    return {
        name: np.flatnonzero(holders == number).tolist()
        for number, name in enumerate(owner_names(owners))
    }


class _Search:
    """Looks among (columns,) orders, of which each owner takes the columns at its `seats`."""

    def __init__(
        self, correlations: Floats, seats: Sequence[list[int]], generator: np.random.Generator
    ) -> None:
        self._correlations = correlations
        self._seats = seats
        self._generator = generator
        # Wide tables get fewer swaps, since each costs a decomposition of every block.
        operations = len(seats) ** 2 * max(map(len, seats)) ** 3
        self._swaps = int(np.clip(_SEARCH_OPERATIONS / operations, _FEWEST_SWAPS, _MOST_SWAPS))

    def order_at(self, fraction: float) -> Ints:
        """Return an order whose Icor is this `fraction` of the way from lowest to highest."""
        from scipy.cluster.hierarchy import leaves_list, linkage

        distances = 1 - np.abs(self._correlations[np.triu_indices(len(self._correlations), 1)])
        alike_together = leaves_list(linkage(distances.clip(0), "average")).astype(np.int64)
        owners = len(self._seats)
        alike_apart = np.concatenate([alike_together[turn::owners] for turn in range(owners)])
        lowest = self._improved(alike_together, self._icor)
        highest = self._improved(alike_apart, lambda order: -self._icor(order))
        target = (1 - fraction) * self._icor(lowest) + fraction * self._icor(highest)

        def miss(order: Ints) -> float:
            return abs(self._icor(order) - target)

        order = self._improved(min(self._way(lowest, highest), key=miss), miss)
        # Without this, the clustering would always give the label owner the same kind of column.
        sizes = [len(seats) for seats in self._seats]
        turns = np.lexsort((self._generator.random(owners), np.negative(sizes)))
        return np.concatenate([order[self._seats[turn]] for turn in turns])

    def _icor(self, order: Ints) -> float:
        return icor(self._correlations, [order[seats] for seats in self._seats])

    def _improved(self, order: Ints, loss: Callable[[Ints], float]) -> Ints:
        """Try random swaps between two owners, and keep those that lower the `loss`."""
        least = loss(order)
        for _ in range(self._swaps):
            owners = self._generator.choice(len(self._seats), 2, replace=False)
            pair = [self._generator.choice(self._seats[owner]) for owner in owners]
            trial = order.copy()
            trial[pair] = order[pair[::-1]]
            if (trial_loss := loss(trial)) < least:
                order = trial
                least = trial_loss
        return order

    def _way(self, start: Ints, end: Ints) -> list[Ints]:
        """Return orders that lead from `start` to `end` by swaps, with both of those."""
        stops = [start]
        for seats in np.array_split(self._generator.permutation(len(start)), _STOPS_ON_THE_WAY):
            order = stops[-1].copy()
            for seat in seats:
                order[order == end[seat]] = order[seat]
                order[seat] = end[seat]
            stops.append(order)
        return stops

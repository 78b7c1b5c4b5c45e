"""The un-realizing algorithms UA and MUA, without ever listing the universe.

The universe U holds every combination of column values and class. A tuple is its place in U, an
integer of any size. Both algorithms keep rows + Du + Dp + dropped = q·U.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

import numpy as np

from vertree.core.errors import InputError
from vertree.core.system.arrays import Ints, narrow

Algorithm = Literal["ua", "mua"]


@dataclass(frozen=True)
class Universe:
    """Every combination of column values and class, numbered in row-major order."""

    sizes: tuple[int, ...]
    """The number of values of each column. The class is last, and varies fastest."""

    @property
    def size(self) -> int:
        """How many tuples there are. This may be far above 2⁶⁴."""
        return math.prod(self.sizes)

    def places(self, columns: Sequence[Ints]) -> list[int]:
        """Each row's place in the universe, from (rows,) integer codes for each of `sizes`."""
        places = np.zeros(len(columns[0]), object)
        for group in self._groups():
            sizes = self.sizes[group]
            within_group = np.ravel_multi_index(tuple(columns[group]), sizes)
            places = places * math.prod(sizes) + within_group
        return list(places.tolist())

    def values(self, places: Iterable[int]) -> list[Ints]:
        """The inverse of `places`: (rows,) codes for each of `sizes`, in a small unsigned type."""
        rest = np.fromiter(places, object)
        columns: list[Ints] = []
        for group in reversed(self._groups()):
            sizes = self.sizes[group]
            combinations = math.prod(sizes)
            within_group = (rest % combinations).astype(np.int64)
            rest = rest // combinations
            columns[:0] = map(narrow, np.unravel_index(within_group, sizes), sizes)
        return columns

    def _groups(self) -> list[slice]:
        """Runs of columns that fit a machine word together, since long integers are slow."""
        starts = [0]
        for stop in range(1, len(self.sizes) + 1):
            # numpy also limits how many dimensions an index may have.
            if math.prod(self.sizes[starts[-1] : stop]) >= 2**62 or stop - starts[-1] > 30:
                starts.append(stop - 1)
        return [slice(*ends) for ends in zip(starts, [*starts[1:], None], strict=True)]


@dataclass
class Complement:
    """A multiset of tuples: `copies` of the universe, less those counted by place in `lacking`."""

    copies: int = 0
    lacking: Counter[int] = field(default_factory=Counter)

    def size(self, universe: Universe) -> int:
        """How many tuples it holds, duplicates included."""
        return self.copies * universe.size - self.lacking.total()

    def count(self, place: int) -> int:
        """How many times it holds the tuple at `place`."""
        return self.copies - self.lacking[place]


@dataclass
class Unrealized:
    """What un-realizing makes of the rows: the decoys Du by place, and the perturbing set Dp."""

    universe: Universe
    algorithm: Algorithm
    du: Counter[int] = field(default_factory=Counter)
    dp: Complement = field(default_factory=Complement)
    dropped: Complement = field(default_factory=Complement)
    """MUA: the duplicates that Dp does not keep. Without this tally the tree would be lost."""


def unrealize(rows: Iterable[int], universe: Universe, algorithm: Algorithm) -> Unrealized:
    """Un-realize `rows`, which are places in `universe`.

    Each row is taken out of Dp, and the commonest other tuple moves from Dp to Du as its decoy.
    When Dp cannot supply both, UA adds a copy of the universe to it, and MUA resets it to one copy.
    """
    if universe.size < 2:
        raise InputError("un-realizing needs rows that can differ in some value or in their class")
    sets = Unrealized(universe, algorithm)
    size = universe.size
    dp_size = 0
    cursor = (0, 0)
    for row in rows:
        if sets.dp.count(row) in (0, dp_size):  # Dp lacks the row, or holds nothing else.
            if algorithm == "ua":
                sets.dp.copies += 1
                dp_size += size
            else:
                sets.dropped.copies += sets.dp.copies
                sets.dropped.lacking.update(sets.dp.lacking)
                sets.dp = Complement(copies=1)
                dp_size = size
                cursor = (0, 0)
        sets.dp.lacking[row] += 1
        commonest = _commonest_first(sets.dp.lacking, size, cursor)
        cursor = next(commonest)
        decoy = cursor[1]
        if decoy == row:
            decoy = next(place for _, place in commonest if place != row)
        sets.dp.lacking[decoy] += 1
        sets.du[decoy] += 1
        dp_size -= 2
    return sets


def _commonest_first(
    lacking: Counter[int], size: int, start: tuple[int, int]
) -> Iterator[tuple[int, int]]:
    """Yield (times taken, place) for Dp's tuples, the least taken first and then the earliest.

    Taking a tuple never moves it forward in this order, so a search resumes at `start`, the first
    result of the last search.
    """
    for times in count(start[0]):
        for place in range(start[1] if times == start[0] else 0, size):
            if lacking[place] <= times:
                yield times, place


def recover(sets: Unrealized) -> Counter[int]:
    """Guess the original rows without Du, and count them by place.

    Half of what Dp lacks is rows, and half is decoys. Decoys are taken in a predictable order, so
    the half that comes first in that order is discarded.
    """
    lacking = sets.dp.lacking + sets.dropped.lacking
    removals = [(times, place) for place, total in lacking.items() for times in range(total)]
    if sets.algorithm == "ua":
        # A decoy is taken for the nth time only after all earlier places have been.
        size = sets.universe.size
        removals.sort(key=lambda removal: removal[0] * size + removal[1])
    else:
        removals.sort(key=lambda removal: removal[1])
    return Counter(place for _, place in removals[len(removals) // 2 :])

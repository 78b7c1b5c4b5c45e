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
    sizes: tuple[int, ...]
    """The number of values of each column. The class is last, and varies fastest."""

    @property
    def size(self) -> int:
        return math.prod(self.sizes)

    def places(self, columns: Sequence[Ints]) -> list[int]:
        places = np.zeros(len(columns[0]), object)
        for group in self._groups():
            sizes = self.sizes[group]
            places = places * math.prod(sizes) + np.ravel_multi_index(tuple(columns[group]), sizes)
        return list(places.tolist())

    def values(self, places: Iterable[int]) -> list[Ints]:
        rest, columns = np.fromiter(places, object), list[Ints]()
        for group in reversed(self._groups()):
            sizes = self.sizes[group]
            own, rest = (rest % math.prod(sizes)).astype(np.int64), rest // math.prod(sizes)
            columns[:0] = map(narrow, np.unravel_index(own, sizes), sizes)
        return columns

    def _groups(self) -> list[slice]:
        """Runs of columns that fit a machine word together, since long integers are slow."""
        starts = [0]
        for stop in range(1, len(self.sizes) + 1):
            if math.prod(self.sizes[starts[-1] : stop]) >= 2**62 or stop - starts[-1] > 30:
                starts.append(stop - 1)
        return [slice(*ends) for ends in zip(starts, [*starts[1:], None], strict=True)]


@dataclass
class Complement:
    """Some copies of the universe, less a few tuples."""

    copies: int = 0
    lacking: Counter[int] = field(default_factory=Counter)

    def size(self, universe: Universe) -> int:
        return self.copies * universe.size - self.lacking.total()

    def count(self, place: int) -> int:
        return self.copies - self.lacking[place]


@dataclass
class Unrealized:
    universe: Universe
    algorithm: Algorithm
    du: Counter[int] = field(default_factory=Counter)
    dp: Complement = field(default_factory=Complement)
    dropped: Complement = field(default_factory=Complement)
    """MUA: the duplicates that Dp does not keep. Without this tally the tree would be lost."""


def unrealize(rows: Iterable[int], universe: Universe, algorithm: Algorithm) -> Unrealized:
    if universe.size < 2:
        raise InputError("un-realizing needs rows that can differ in some value or in their class")
    sets, size = Unrealized(universe, algorithm), universe.size
    in_dp, first = 0, (0, 0)
    for row in rows:
        if sets.dp.count(row) in (0, in_dp):  # Dp lacks the row, or holds nothing else.
            if algorithm == "ua":
                sets.dp.copies, in_dp = sets.dp.copies + 1, in_dp + size
            else:
                sets.dropped.copies += sets.dp.copies
                sets.dropped.lacking.update(sets.dp.lacking)
                sets.dp, in_dp, first = Complement(copies=1), size, (0, 0)
        sets.dp.lacking[row] += 1
        commonest = _commonest_first(sets.dp.lacking, size, first)
        first = next(commonest)
        decoy = first[1] if first[1] != row else next(at for _, at in commonest if at != row)
        sets.dp.lacking[decoy] += 1
        sets.du[decoy] += 1
        in_dp -= 2
    return sets


def _commonest_first(
    lacking: Counter[int], size: int, start: tuple[int, int]
) -> Iterator[tuple[int, int]]:
    """(times taken, place), least taken and then earliest. Taking only ever moves the first on."""
    for times in count(start[0]):
        for place in range(start[1] if times == start[0] else 0, size):
            if lacking[place] <= times:
                yield times, place


def recover(sets: Unrealized) -> Counter[int]:
    """An attack without Du. Half of what Dp lacks is rows, and half is predictable decoys."""
    lacking = sets.dp.lacking + sets.dropped.lacking
    removals = [(times, place) for place, total in lacking.items() for times in range(total)]
    if sets.algorithm == "ua":
        # A decoy is taken for the nth time only after all earlier places have been.
        size = sets.universe.size
        removals.sort(key=lambda removal: removal[0] * size + removal[1])
    else:
        removals.sort(key=lambda removal: removal[1])
    return Counter(place for _, place in removals[len(removals) // 2 :])

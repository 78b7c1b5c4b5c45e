"""A model's columns as XGBoost's *features*: their names, their kinds and their tests.

Each takes the form that is nearest to what pandas reads from a file. Numbers and booleans are
numbers, and dates and durations are seconds. Categories and ordinal values are categories by name.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vertree.core.model.parts import ColumnProfile, SplitTest, UsedColumn
from vertree.core.model.storage import Model
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tables.spelling import TRUTH_VALUES, category_finder
from vertree.core.tables.table import Column

_REFUSED_IN_NAMES = str.maketrans({"[": "(", "]": ")", "<": "lt"})
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Condition:
    """A test as XGBoost has it. A value goes left if it is below `bound`, or not in `codes`."""

    left_branch: int
    """Which of the `SplitTest`'s two branches is on the left."""
    missing_goes_left: bool
    bound: float = 0.0
    codes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Feature:
    """One owner's column that some split uses."""

    name: str
    owner: str
    column: str
    used: UsedColumn
    profile: ColumnProfile | None

    @cached_property
    def texts(self) -> tuple[str, ...]:
        """The values that have a code, which is their place here. A number has none."""
        if self.is_boolean:
            return tuple(TRUTH_VALUES)
        return self.used.type.levels or tuple(text for group in self.used.bins for text in group)

    @cached_property
    def is_boolean(self) -> bool:
        """Whether it holds false and true, which pandas reads as 0 and 1."""
        words = [text.casefold() for group in self.used.bins for text in group]
        return sorted(words) in (["false"], ["true"], ["false", "true"])

    @cached_property
    def categories(self) -> list[str] | list[int]:
        """The categories by code, or none if XGBoost gets numbers.

        pandas reads whole numbers as such, and XGBoost does not take them for their texts. Other
        texts are escaped to ASCII, since XGBoost 3.2 miscounts the bytes of a frame's categories.
        """
        if self.is_boolean:
            return []
        if all(map(_WHOLE_NUMBER.fullmatch, self.texts)):
            return [int(text) for text in self.texts]
        return [text.encode("ascii", "backslashreplace").decode() for text in self.texts]

    @property
    def is_blurred(self) -> bool:
        """Whether 32-bit floats are too coarse for the values that training saw."""
        spread = self.profile.distribution if self.profile else None
        if spread is None or self.texts:
            return False
        step = max(abs(spread.lowest), abs(spread.highest)) * float(np.finfo(np.float32).eps)
        width = spread.highest - spread.lowest
        return step > width * max(1e-4, 0.1 / max(spread.distinct, 1)) > 0

    def codes_of(self, column: Column) -> Ints:
        """Return the (rows,) codes of a later file's column. Missing and unseen values are −1."""
        if column.ordered:
            return np.asarray(np.nan_to_num(column.values, nan=-1), np.int64)
        places = map(category_finder(self.texts, self.used.type.keep_case), column.categories)
        codes = [-1 if place is None else place for place in places]
        return np.asarray(np.array([*codes, -1])[column.values])

    def condition(self, test: SplitTest) -> Condition:
        """Return the test that sends each value where `test` does."""
        if not self.texts:
            below, _, missing = test.branches
            return Condition(below, missing == below, bound=_bound_above(test.threshold))
        by_code, missing = self._branches(test)
        if self.is_boolean:
            bound = 0.5 if by_code[0] != by_code[1] else _LARGEST
            return Condition(int(by_code[0]), bool(missing == by_code[0]), bound=bound)
        # A code that XGBoost does not know goes left, so that is the side for unseen values too.
        goes_right: Flags = by_code != missing
        # XGBoost needs some code on the right, and one beyond the last stands for no category.
        codes = np.flatnonzero(goes_right).tolist() or [len(by_code)]
        return Condition(missing, True, codes=tuple(codes))

    def _branches(self, test: SplitTest) -> tuple[Ints, int]:
        """Return the (codes,) branches, and the one for missing and unseen values."""
        branches = np.array(test.branches)
        if not self.used.bins:
            threshold = np.inf if test.threshold is None else test.threshold
            return branches[1 * (np.arange(len(self.texts)) > threshold)], test.branches[-1]
        return branches[self._bin_of_code], test.branches[-1]

    @cached_property
    def _bin_of_code(self) -> list[int]:
        bins = self.used.bins
        if not self.is_boolean:
            return [number for number, group in enumerate(bins) for _ in group]
        bin_of = {text.casefold(): number for number, group in enumerate(bins) for text in group}
        return [bin_of.get(word, len(bins)) for word in self.texts]


def features_of(model: Model) -> list[Feature]:
    """List the columns that the model's splits use, owner by owner. It needs every part.

    A feature has its column's name, after its owner's if another owner has such a column too.
    """
    whole, _ = model.whole()
    parts = [model.opened().owners[name] for name in whole.owners]
    holders = Counter(column for part in parts for column in part.column_names)
    features: dict[str, Feature] = {}
    for part in parts:
        tested = {test.column for tree in part.trees for test in tree.tests.values()}
        for column in filter(tested.__contains__, part.column_names):
            name = column if holders[column] == 1 else f"{part.owner}.{column}"
            name = name.translate(_REFUSED_IN_NAMES)
            while name in features or (name != column and name in holders):
                name += "_"
            profile = part.profiles.get(column)
            features[name] = Feature(name, part.owner, column, part.columns[column], profile)
    return list(features.values())


def _bound_above(threshold: float | None) -> float:
    """Return the first 32-bit float above the threshold, for XGBoost tests < where vertree has ≤.

    Rounding keeps the order, so every value up to the threshold stays below this bound.
    """
    if threshold is None or threshold >= _LARGEST:
        return _LARGEST
    return float(np.nextafter(np.float32(max(threshold, -_LARGEST)), np.float32(_LARGEST)))

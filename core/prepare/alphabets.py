"""The few values among which a column with noise is randomised. No job's setting bears on them."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from vertree.core.prepare.binning import quantile_starts
from vertree.core.system.arrays import Ints
from vertree.core.tables.spelling import category_finder
from vertree.core.tables.table import Column

UNLISTED = -1
"""The symbol of a value that an alphabet lacks."""
_MOST_RANGES = 32
_CATEGORIES_PER_RANGE = 4


class Alphabet(BaseModel):
    """A column's ε and its k *symbols*: categories or ranges and then, but in a label, missing."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    format: Literal[1] = 1
    column: str
    epsilon: Annotated[FiniteFloat, Field(gt=0)]
    is_label: bool
    kind: str
    """The kind of the column's `ColumnType`."""
    categories: tuple[str, ...] = ()
    """The categories that are symbols, or an ordinal column's values from lowest to highest."""
    tops: tuple[FiniteFloat, ...] = ()
    """Of an ordered column: the largest value of each range but the last."""
    medians: tuple[FiniteFloat, ...] = ()
    """Of an ordered column: the value that stands for each range."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.tops) != len(self.medians[1:]):
            raise ValueError("the ranges do not fit their medians")
        return self

    @classmethod
    def of(cls, column: Column, epsilon: float, is_label: bool) -> Self:
        """Choose the symbols from all the column's rows.

        A label keeps every class, and a column whose values were listed keeps every one of those.
        Other categories are cut down to the commonest, four for each range that a number would get.
        """
        fields: dict[str, object] = {"column": column.name, "kind": column.type.kind}
        fields |= {"epsilon": epsilon, "is_label": is_label}
        if column.type.levels:
            places = tuple(range(len(column.type.levels)))
            fields |= {"categories": column.type.levels, "tops": places[:-1], "medians": places}
            return cls.model_validate(fields)
        values, repeats = np.unique(column.values[~column.missing], return_counts=True)
        most = _ranges_for(epsilon)
        if not column.ordered:
            fields["categories"] = column.categories
            if not (is_label or column.declared):
                commonest = np.argsort(-repeats, kind="stable")[: most * _CATEGORIES_PER_RANGE]
                fields["categories"] = [column.categories[at] for at in np.sort(values[commonest])]
            return cls.model_validate(fields)
        starts: Ints = np.arange(len(values))
        if len(values) > most and not is_label:
            starts = quantile_starts(repeats, most)
        rows_through = np.cumsum(repeats)
        middles = (rows_through - repeats)[starts] + np.add.reduceat(repeats, starts) / 2
        fields["tops"] = values[starts[1:] - 1].tolist()
        fields["medians"] = values[np.searchsorted(rows_through, middles)].tolist()
        return cls.model_validate(fields)

    @property
    def filled(self) -> int:
        """The number of symbols other than missing."""
        return len(self.categories if self.kind == "category" else self.medians)

    @property
    def size(self) -> int:
        """The number k of symbols."""
        return self.filled if self.is_label else self.filled + 1

    @property
    def keep_rate(self) -> float:
        """The probability e^ε / (e^ε + k − 1) that a row's symbol comes out as it went in."""
        return 1 / (1 + (self.size - 1) * math.exp(-self.epsilon))

    def fits(self, column: Column) -> bool:
        """Say whether the column is read as the one was that the symbols were chosen from."""
        has_same_order = not column.type.levels or column.type.levels == self.categories
        return column.type.kind == self.kind and has_same_order

    def symbols_of(self, column: Column) -> Ints:
        """Return each row's (rows,) symbol, which is `filled` if it is missing, or `UNLISTED`."""
        if not column.ordered:
            find = category_finder(self.categories, column.type.keep_case)
            found = [UNLISTED if at is None else at for at in map(find, column.categories)]
            return np.asarray(np.array([*found, self.filled])[column.values])
        symbols = np.searchsorted(self.tops, column.values)
        if self.is_label:
            symbols[~np.isin(column.values, self.medians)] = UNLISTED
        symbols[column.missing] = self.filled
        return symbols

    def column_of(self, symbols: Ints, like: Column) -> Column:
        """Return a column of the (rows,) symbols' values, with the name and type of `like`."""
        if like.ordered:
            values = np.array([*self.medians, np.nan])[symbols]
        else:
            values = np.where(symbols == self.filled, -1, symbols).astype(np.int32)
        return Column(like.name, like.type, values, self.categories, like.declared)


def _ranges_for(epsilon: float) -> int:
    """Return how many ranges a number is cut into: 2, 3, 4 and 5 at an ε of 1, 2, 3 and 4.

    More ranges lose less of a value but are kept less often. About this many leave the noisy column
    most correlated with a normal one.
    """
    return 1 + round(math.exp(min(epsilon / 3, math.log(_MOST_RANGES - 1))))

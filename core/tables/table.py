"""A typed table in memory."""

import math
import re
import unicodedata
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from vertree.core.system.arrays import Flags, Floats, Ints

KEY_JOINER = "\x1f"
"""Stands between the parts of a composite ID."""

EPOCH = datetime(1970, 1, 1)
_WHOLE_WITH_ZEROS = re.compile(r"(-?\d+)[.,]0{1,2}")


class ColumnType(BaseModel):
    """What training settled about a column, so that a later file is read the same way."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["number", "date", "category"]
    keep_case: bool = False
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day_first", "month_first"] | None = None
    percent_sign: bool = False
    """Whether the cells that were read bore a per cent sign."""


@dataclass(frozen=True)
class Column:
    """One named column of numbers, dates or categories."""

    name: str
    type: ColumnType
    values: NDArray[Any]
    """(rows,). Floats for numbers, and for dates as seconds since 1970, with NaN for missing.
    Otherwise integer positions in `categories`, with -1 for missing."""
    categories: tuple[str, ...] = ()
    declared: bool = False
    """Whether the file or the user listed the categories."""

    @property
    def ordered(self) -> bool:
        """Whether the values are numbers or dates, which split at a threshold."""
        return self.type.kind != "category"

    @property
    def missing(self) -> Flags:
        """(rows,) bool: which cells have no value."""
        return np.asarray(np.isnan(self.values) if self.ordered else self.values < 0)

    def take(self, rows: Ints) -> "Column":
        """The column at the row positions `rows`, in that order, with all its categories."""
        return replace(self, values=self.values[rows])

    def texts(self) -> list[str]:
        """Each cell as text that reads back as the same value. Missing is empty."""
        if not self.ordered:
            return list(np.array([*self.categories, ""], object)[self.values])
        spell = date_text if self.type.kind == "date" else number_text
        return ["" if math.isnan(value) else spell(value) for value in self.values.tolist()]


@dataclass(frozen=True)
class Table:
    """The rows of one file: (rows,) IDs as `str` objects, feature columns, and perhaps a label.

    `origin` names the file in messages, `id_names` are the columns that make up an ID, and `notes`
    tell the user what reading did to the data.
    """

    origin: str
    ids: NDArray[np.object_]
    id_names: tuple[str, ...]
    columns: tuple[Column, ...]
    label: Column | None = None
    notes: tuple[str, ...] = ()
    header: tuple[str, ...] = ()
    """The names of all the file's columns, read or not."""
    weights: Floats | None = None
    """(rows,): how much each row counts, if the file says."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def label_and_columns(self) -> tuple[Column, ...]:
        """The label, if there is one, and then the feature columns."""
        return (self.label, *self.columns) if self.label else self.columns

    def take(self, rows: Ints) -> "Table":
        """The table at the row positions `rows`, in that order."""
        return replace(
            self,
            ids=self.ids[rows],
            columns=tuple(column.take(rows) for column in self.columns),
            label=self.label.take(rows) if self.label else None,
            weights=None if self.weights is None else self.weights[rows],
        )

    def labelled(self) -> "Table":
        """The rows that have a label, with a note on the others."""
        if self.label is None or not (unlabelled := int(self.label.missing.sum())):
            return self
        note = f"{self.origin}: left out {unlabelled:,} of {len(self):,} rows that have no label"
        return replace(self.take(np.flatnonzero(~self.label.missing)), notes=(*self.notes, note))


def row_numbers(count: int) -> NDArray[np.object_]:
    """IDs for a table that has none: "1", "2" and so on, as (count,) `str` objects."""
    return np.array([str(number) for number in range(1, count + 1)], object)


def category_key(text: str, keep_case: bool = False) -> str:
    """The text by which spellings of one category are matched.

    It ignores extra white space, how accents are composed, and the zeros in "3.0" or "3,00". Unless
    `keep_case` is set, it also ignores case and compatibility forms such as full-width letters.
    """
    key = " ".join(unicodedata.normalize("NFC", text).split())
    if whole := _WHOLE_WITH_ZEROS.fullmatch(key):
        return whole[1]
    return key if keep_case else unicodedata.normalize("NFKC", key).casefold()


def number_text(value: float) -> str:
    """The shortest text that reads back as `value`, without ".0" after a whole number."""
    # Adding zero turns −0.0 into 0.0.
    return repr(float(value) + 0.0).removesuffix(".0")


def date_text(seconds: float) -> str:
    """Seconds since 1970 as an ISO date, followed by the time unless that is midnight."""
    return str(EPOCH + timedelta(seconds=seconds)).removesuffix(" 00:00:00")

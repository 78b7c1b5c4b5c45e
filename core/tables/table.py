"""A typed table in memory."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal, Self, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from vertree.core.settings.reading import IdKind
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.read.arrow import from_numpy

KEY_JOINER = "\x1f"
"""Stands between the parts of a composite ID."""

EPOCH = datetime(1970, 1, 1)
DAY = 86_400
START_OF_DATES, END_OF_DATES = -62_135_596_800, 253_402_300_799
"""The first second of the year 1 and the last of 9999, in seconds since `EPOCH`."""

RULES: Literal[2] = 2
"""The `ColumnType.rules` of every column that is read for training."""

_UNITS = {"day": DAY, "hour": 3600, "minute": 60, "second": 1}


class ColumnType(BaseModel):
    """What training settled about a column, so that a later file is read the same way."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["number", "date", "duration", "ordinal", "category"]
    rules: Literal[1, 2] = 1
    """The version of the reading rules. A stored model that names none was trained under 1.

    Under version 1, 40% is 40, a duration is a count of its file's unit, a two-digit year is from
    1969 to 2068, and \\N is a category.
    """
    keep_case: bool = False
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day_first", "month_first", "year_first"] | None = None
    century: int | None = Field(default=None, ge=1, le=9999)
    """The first of the hundred years in which a two-digit year lies."""
    percent_sign: bool = False
    """Whether the cells that were read bore a per cent sign."""
    levels: tuple[str, ...] = ()
    """An ordinal column's values, from lowest to highest."""
    not_missing: tuple[str, ...] = ()
    """Categories, such as NA for Namibia, that would otherwise be read as missing."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.kind == "ordinal") != bool(self.levels):
            raise ValueError("an ordinal column, and no other, has levels")
        return self

    def text(self, value: float) -> str:
        """Return a value or threshold of an ordered column, as text that reads back as the same.

        A threshold between two ordinal values is named by the lower, the last that it lets through.
        """
        if self.kind == "ordinal":
            return self.levels[int(min(max(value, 0), len(self.levels) - 1))]
        spell = {"date": date_text, "duration": duration_text}.get(self.kind, number_text)
        return spell(value)


@dataclass(frozen=True)
class Column:
    """One named column of numbers, dates, durations, ordinal values or categories."""

    name: str
    type: ColumnType
    values: NDArray[Any]
    """(rows,). In an ordered column, floats with NaN for missing: dates are seconds since 1970,
    durations are seconds, and ordinal values are positions in `categories`. Otherwise they are
    integer positions in `categories`, with -1 for missing."""
    categories: tuple[str, ...] = ()
    declared: bool = False
    """Whether the file or the user listed the categories."""

    @property
    def ordered(self) -> bool:
        """Return whether the values have an order, and so split at a threshold."""
        return self.type.kind != "category"

    @property
    def missing(self) -> Flags:
        """Return (rows,) bool that tells which cells have no value."""
        return np.asarray(np.isnan(self.values) if self.ordered else self.values < 0)

    def take(self, rows: Ints) -> "Column":
        """Return the column at the row positions `rows`, in that order, with all its categories."""
        return replace(self, values=self.values[rows])

    def texts(self) -> list[str]:
        """Return each cell as text that reads back as the same value. Missing is empty."""
        if not self.ordered:
            return list(np.array([*self.categories, ""], object)[self.values])
        spell = self.type.text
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
    exposure: Column | None = None
    """How long each row was observed, or whatever else its count is in proportion to."""
    group: Column | None = None
    """Categories whose rows are held out together. A row without one stands alone."""
    by: Column | None = None
    """The column whose segments an evaluation measures apart."""
    id_kinds: tuple[IdKind | None, ...] = ()
    """The kind of each of `id_names`, if any has one."""
    written_ids: pa.Array | None = None
    """(rows,): the IDs as the file has them, if a kind has made `ids` differ."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def shown_ids(self) -> Iterable[str]:
        """Return the IDs by which a user finds the rows in the file."""
        return self.ids if self.written_ids is None else list(self.written_ids.to_pylist())

    @property
    def label_and_columns(self) -> tuple[Column, ...]:
        """Return the label, if there is one, and then the feature columns."""
        return (self.label, *self.columns) if self.label else self.columns

    def take(self, rows: Ints) -> "Table":
        """Return the table at the row positions `rows`, in that order."""
        written = self.written_ids
        if written is not None:  # Unlike numpy, Arrow takes no negative position.
            written = written.take(from_numpy(np.arange(len(self))[rows]))
        return replace(
            self,
            ids=self.ids[rows],
            written_ids=written,
            columns=tuple(column.take(rows) for column in self.columns),
            label=self.label.take(rows) if self.label else None,
            weights=None if self.weights is None else self.weights[rows],
            exposure=self.exposure.take(rows) if self.exposure else None,
            by=self.by.take(rows) if self.by else None,
            group=self.group.take(rows) if self.group else None,
        )

    def labelled(self) -> "Table":
        """Return the rows that have a label, with a note on the others."""
        if self.label is None or not (unlabelled := int(self.label.missing.sum())):
            return self
        note = f"{self.origin}: left out {unlabelled:,} of {len(self):,} rows that have no label"
        return replace(self.take(np.flatnonzero(~self.label.missing)), notes=(*self.notes, note))


@dataclass(frozen=True)
class RowNumbers:
    """The IDs "1", "2" and so on, which take no memory until they are used.

    Like an array of `str` objects, it has a length, can be iterated, and takes any numpy index.
    """

    numbers: range | Ints

    @classmethod
    def as_ids(cls, count: int) -> NDArray[np.object_]:
        """Return the `Table.ids` of a file with `count` rows and no ID column."""
        return cast("NDArray[np.object_]", cls(range(1, count + 1)))

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[str]:
        return map(str, self.numbers)

    def __getitem__(self, rows: Any) -> "str | RowNumbers":
        if isinstance(rows, int | np.integer):
            return str(self.numbers[int(rows)])
        numbers = self.numbers
        if isinstance(numbers, range):
            numbers = np.arange(numbers.start, numbers.stop, dtype=np.min_scalar_type(numbers.stop))
        return RowNumbers(numbers[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(list(self), dtype or object)


def row_numbers(count: int) -> NDArray[np.object_]:
    """Return the IDs "1", "2" and so on for a table that has none, as (count,) `str` objects."""
    return np.array([str(number) for number in range(1, count + 1)], object)


def number_text(value: float) -> str:
    """Return the shortest text that reads back as `value`, without ".0" after a whole number."""
    # Adding zero turns −0.0 into 0.0.
    return repr(float(value) + 0.0).removesuffix(".0")


def date_text(seconds: float) -> str:
    """Return seconds since 1970 as an ISO date, followed by the time unless that is midnight."""
    # Rounding, or a zone's offset, can carry the first or last day beyond the calendar.
    seconds = min(max(seconds, START_OF_DATES), END_OF_DATES)
    return str(EPOCH + timedelta(seconds=seconds)).removesuffix(" 00:00:00")


def duration_text(seconds: float) -> str:
    """Return seconds as text in the largest unit that they fill: "1.5 days", "1 day 7 minutes"."""
    sign = "-" if seconds < 0 else ""
    left = abs(seconds)
    parts = []
    for unit, size in _UNITS.items():
        if left >= size or size == 1:
            is_last = size == 1 or left * 4 % size == 0
            amount = round(left / size, 9) if is_last else left // size
            parts.append(f"{number_text(amount)} {unit}{'' if amount == 1 else 's'}")
            left %= size
            if is_last:
                break
    return sign + " ".join(parts)

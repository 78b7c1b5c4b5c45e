"""Deciding what each column is, and stopping at a cell that does not fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.errors import quoted
from vertree.core.system.arrays import Flags, Floats
from vertree.core.tables.read.categories import read_categories
from vertree.core.tables.read.cells import as_text
from vertree.core.tables.read.dates import DateOrder, looks_like_dates, read_dates, seconds_of
from vertree.core.tables.read.numbers import Mark, Readings, matches
from vertree.core.tables.read.raw import Cells, RawTable
from vertree.core.tables.table import Column, ColumnType

DEFAULT_MISSING = (
    *("?", "NA", "N/A", "NaN", "null"),
    *("na", "n/a", "nan", "NAN", "NULL", "Null", "#N/A"),
)
_WAYS_OUT = "correct it, list it under missing, or list the column under categorical or ignore"


@dataclass(frozen=True)
class Draft:
    """A column's cells with the settings that concern it."""

    raw: RawTable
    cells: Cells
    missing: tuple[str, ...] | None
    rename: dict[str, str]
    order: tuple[str, ...]
    categorical: bool
    keep_case: bool | None
    is_label: bool
    saved: ColumnType | None

    @cached_property
    def text(self) -> pa.Array:
        """Trimmed and renamed, with null for missing."""
        text = as_text(self.raw, self.cells)
        if self.rename:
            old, new = (
                pa.array(side, text.type) for side in zip(*self.rename.items(), strict=True)
            )
            text = pc.coalesce(new.take(pc.index_in(text, old)), text)
        words = self.missing
        if words is None:
            words = tuple(word for word in DEFAULT_MISSING if word not in self._declared)
        return pc.if_else(pc.is_in(text, pa.array(["", *words], text.type)), None, text)

    @cached_property
    def _readings(self) -> Readings:
        return Readings.of(self.text)

    @property
    def _filled(self) -> Flags:
        return np.asarray(self.text.is_valid().to_numpy(zero_copy_only=False))

    @property
    def _declared(self) -> tuple[str, ...]:
        return tuple(self.rename.get(value, value) for value in self.order or self.cells.categories)

    @property
    def _kind(self) -> str | None:
        """The type that is settled before the cells are looked at."""
        if self.saved:
            return self.saved.kind
        return "category" if self.categorical or self.order else self.cells.kind

    @property
    def _holds_numbers(self) -> bool:
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        return not self.rename and any(kind(self.cells.data.type) for kind in kinds)

    @property
    def mark(self) -> Mark | None:
        """The decimal mark that this column proves its file to use."""
        if self._kind not in (None, "number") or self._holds_numbers:
            return None
        mark = self._readings.mark
        return mark if mark and not self._strays(self._readings.under(mark)).any() else None

    def finish(
        self, decimal: Mark | None, file_mark: Mark | None, dates: DateOrder | None
    ) -> Column:
        """`decimal` and `dates` are the user's word, and `file_mark` the other columns'."""
        kind, data = self._kind, self.cells.data
        if kind in (None, "number") and self._holds_numbers:
            return self._numbers(self._native_numbers(), None)
        holds_dates = pa.types.is_date(data.type) or pa.types.is_timestamp(data.type)
        if kind in (None, "date") and holds_dates and not (self.rename or self.missing):
            stamps = data.to_numpy(zero_copy_only=False)
            return Column(self.cells.name, ColumnType(kind="date"), seconds_of(stamps))
        if kind == "number" or (kind is None and self._seems_numeric()):
            mark = decimal or self._readings.mark or self._settle_mark(file_mark)
            values = self._readings.under(mark or "point")
            if (strays := self._strays(values)).any():
                self.raw.reject(self.cells, strays, f"is not a number; {_WAYS_OUT}")
            return self._numbers(values, mark)
        if kind == "date" or (kind is None and not self.is_label and looks_like_dates(self.text)):
            return self._dates(dates)
        keep_case = self.saved.keep_case if self.saved else self.keep_case
        missing = set(self.missing or ())
        declared = tuple(value for value in self._declared if value not in missing)
        return read_categories(self.raw, self.cells, self.text, declared, keep_case)

    def _strays(self, values: Floats) -> Flags:
        return np.asarray(np.isnan(values) & self._filled)

    def _seems_numeric(self) -> bool:
        """True for numbers with a few strays, and false for codes such as 2, 4 and `more`."""
        values = self._readings.under(self._readings.mark or "point")
        strays = self._strays(values)
        if self.is_label and matches(self.text, r"^0[0-9]+$|^[0-9]{16,}$").any():
            return False
        if not strays.any():
            return True
        numbers = values[~np.isnan(values)]
        distinct = len(np.unique(numbers))
        if distinct > 10:
            words = len(pc.unique(self.text.filter(strays)))
            return bool(len(numbers) > strays.sum() or distinct > 2 * words)
        if not self.is_label and len(numbers) > max(strays.sum(), 1):
            if strays.sum() <= max(1, len(numbers) // 20):
                return True
            self.raw.notes.append(
                f"{self.raw.origin}: column {quoted(self.cells.name)} mixes numbers with text "
                f"such as {quoted(self.text.filter(strays)[0].as_py())}, and is read as categories"
            )
        return False

    def _settle_mark(self, file_mark: Mark | None) -> Mark | None:
        """The decimal mark of a column whose cells, such as 1,234, are numbers under both."""
        unsure = self._readings.differ
        mark = file_mark or (self.saved.decimal if self.saved else None)
        if mark or not unsure.any():
            return mark
        has_commas = matches(self.text, ",").any()
        if self.raw.delimiter == ";" or (self.raw.delimiter != "," and has_commas):
            cause = "may have decimals or thousands; set decimal to point or comma"
            self.raw.reject(self.cells, unsure, cause)
        return "point"

    def _native_numbers(self) -> Floats:
        data = self.cells.data
        if not pa.types.is_integer(data.type) and data.type != pa.float64():
            # By way of text, so that 0.1 in single precision is the 0.1 of any other file.
            data = data.cast(pa.string())
        values: Floats = data.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if (infinite := np.isinf(values)).any():
            self.raw.reject(self.cells, infinite, "is not a finite number")
        return values

    def _numbers(self, values: Floats, mark: Mark | None) -> Column:
        if self.missing:
            codes = Readings.of(pa.array(self.missing, pa.large_string())).point
            values = np.where(np.isin(values, codes), np.nan, values)
        return Column(self.cells.name, ColumnType(kind="number", decimal=mark), values + 0.0)

    def _dates(self, order: DateOrder | None) -> Column:
        if order is None:
            day, month = read_dates(self.text, "day_first"), read_dates(self.text, "month_first")
            day_strays, month_strays = self._strays(day).sum(), self._strays(month).sum()
            if day_strays != month_strays:
                order = "day_first" if day_strays < month_strays else "month_first"
            elif self.saved and self.saved.dates:
                order = self.saved.dates
            elif (unsure := (day != month) & ~np.isnan(day + month)).any():
                cause = "may have the day or the month first; set dates to day_first or month_first"
                self.raw.reject(self.cells, unsure, cause)
            values = month if order == "month_first" else day
        else:
            values = read_dates(self.text, order)
        if (strays := self._strays(values)).any():
            self.raw.reject(self.cells, strays, f"is not a date like the others; {_WAYS_OUT}")
        return Column(self.cells.name, ColumnType(kind="date", dates=order), values)

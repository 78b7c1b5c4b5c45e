"""Deciding what each column is, and stopping at a cell that does not fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Flags, Floats
from vertree.core.tables.read.arrow import SAMPLE_ROWS, is_among, only_where, strings
from vertree.core.tables.read.categories import (
    are_booleans,
    case_tells_apart,
    places_among,
    read_categories,
    truth_as_digits,
    truth_as_words,
)
from vertree.core.tables.read.cells import Spellings, is_text
from vertree.core.tables.read.dates import (
    are_in_range,
    century_around,
    iso_dates,
    native_dates,
    read_dates,
)
from vertree.core.tables.read.days import DateOrder, are_dotted_months, looks_like_dates
from vertree.core.tables.read.durations import native_durations, read_durations
from vertree.core.tables.read.numbers import (
    Mark,
    Readings,
    bare_numbers,
    missing_codes,
    native_numbers,
)
from vertree.core.tables.read.raw import Cells, RawTable
from vertree.core.tables.read.strays import FEW_VALUES, WAYS_OUT, advice, seems_numeric
from vertree.core.tables.spelling import spelling_key
from vertree.core.tables.table import RULES, Column, ColumnType, duration_text

_DATABASE_NULL = r"\N"
DEFAULT_MISSING = (
    *("?", "NA", "N/A", "NaN", "null"),
    *("na", "n/a", "nan", "NAN", "NULL", "Null", "#N/A", _DATABASE_NULL),
)


@dataclass(frozen=True)
class Draft:
    """A column's cells with the settings that concern it, and training's type in a later file."""

    raw: RawTable
    cells: Cells
    settings: ReadSettings
    missing: tuple[str, ...] | None
    rename: dict[str, str]
    order: tuple[str, ...]
    ordinal: tuple[str, ...]
    categorical: bool
    keep_case: bool | None
    is_label: bool
    saved: ColumnType | None

    @property
    def mark(self) -> Mark | None:
        """Return the decimal mark that this column proves its file to use."""
        if self._bare_numbers:
            return self._bare_numbers[1]
        if self._kind not in (None, "number") or self._native or self._iso_dates is not None:
            return None
        mark = self._likelier_mark
        return mark if mark and not self._strays(self._readings.under(mark)).any() else None

    def finish(self, file_mark: Mark | None) -> Column:
        """Return the typed column. `file_mark` is the decimal mark that the file proves."""
        kind = self._kind
        data = self.cells.data
        if self._native == "number":
            return self._numbers(native_numbers(data), None)
        if self._native == "date":
            return self._dates(native_dates(data), None)
        if self._native == "duration":
            return self._native_durations()
        if self._bare_numbers:
            values, mark = self._bare_numbers
            return self._numbers(values, self.settings.decimal or mark or self._mark_of(file_mark))
        if self._iso_dates is not None:
            return self._dates(self._iso_dates, None)
        match kind or self._likeliest_kind():
            case "number":
                return self._written_numbers(file_mark)
            case "date":
                dates = read_dates(self._spellings, self.settings, self.saved)
                return self._dates(dates.seconds[self._spellings.of_row], dates.order)
            case "duration":
                return self._written_durations()
            case "ordinal":
                return self._ordinal()
            case _:
                return self._categories()

    # What is known before the cells are looked at

    @property
    def _kind(self) -> str | None:
        if self.saved:
            return self.saved.kind
        if self.ordinal and self._declared:
            return "ordinal"
        if self.categorical or self.order or (self.cells.kind == "ordinal" and not self._declared):
            return "category"
        return self.cells.kind

    @property
    def _rules(self) -> Literal[1, 2]:
        return self.saved.rules if self.saved else RULES

    @property
    def _declared(self) -> tuple[str, ...]:
        if self.saved and self.saved.levels:
            return self.saved.levels
        listed = self.ordinal or self.order or self.cells.categories
        renamed = dict.fromkeys(self.rename.get(value, value) for value in listed)
        return tuple(value for value in renamed if value not in ("", *(self.missing or ())))

    @cached_property
    def _missing_words(self) -> tuple[str, ...]:
        if self.missing is not None:
            return ("", *self.missing)
        values = set(self._declared)
        if self.saved:
            values |= set(self.saved.not_missing)
            if self.saved.kind == "category" and self.saved.rules == 1:
                values.add(_DATABASE_NULL)
        elif self.cells.kind == "category" and pa.types.is_dictionary(self.cells.data.type):
            return ("",)  # A frame's categories have a null of their own.
        return ("", *(word for word in DEFAULT_MISSING if word not in values))

    def _column(self, values: Any, categories: tuple[str, ...] = (), **settled: Any) -> Column:
        type_ = ColumnType(rules=self._rules, **settled)
        declared = bool(categories and self._declared)
        return Column(self.cells.name, type_, values, categories, declared)

    # The quick ways, which need no look at each distinct text

    @property
    def _native(self) -> str | None:
        """Return the kind of the file's typed values, or None if they must be read as text."""
        type_ = self.cells.data.type
        kind = self._kind
        if self.rename:
            return None
        numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        if kind in (None, "number") and any(is_type(type_) for is_type in numeric):
            return "number"
        if pa.types.is_date(type_) or pa.types.is_timestamp(type_):
            return "date" if kind in (None, "date") and not self.missing else None
        if pa.types.is_duration(type_):
            return "duration" if kind in (None, "duration") else None
        return None

    @cached_property
    def _bare_numbers(self) -> tuple[Floats, Mark | None] | None:
        data = self.cells.data
        kind = self._kind
        if kind not in (None, "number") or self.rename or not is_text(data):
            return None
        sample = data[:SAMPLE_ROWS]
        sample = only_where(sample, ~is_among(sample, self._missing_words))
        if kind is None and (self.is_label or are_dotted_months(sample)):
            return None
        found = bare_numbers(data, self._missing_words)
        marks = {self.settings.decimal, found[1] if found else None}
        return None if marks == {"point", "comma"} else found

    @cached_property
    def _iso_dates(self) -> Floats | None:
        data = self.cells.data
        kind = self._kind
        may_be_dates = kind == "date" or (kind is None and not self.is_label)
        if not may_be_dates or self.rename or self.cells.date_format or not is_text(data):
            return None
        return iso_dates(data, self._missing_words)

    def _native_durations(self) -> Column:
        seconds = native_durations(self.cells.data)
        if self.missing:
            codes = list(read_durations(strings(self.missing)))
            if "0" in self.missing:  # Zero is the one duration that needs no unit.
                codes.append(0)
            seconds = np.where(np.isin(seconds, codes), np.nan, seconds)
        return self._column(seconds, kind="duration")

    # Reading each distinct text

    @cached_property
    def _spellings(self) -> Spellings:
        spellings = Spellings.of(self.raw, self.cells).renamed(self.rename)
        spellings = spellings.without(is_among(spellings.text, self._missing_words))
        return truth_as_digits(spellings) if self._kind == "number" else spellings

    @cached_property
    def _readings(self) -> Readings:
        return Readings.of(self._spellings.text, percent_as_fraction=self._rules > 1)

    @cached_property
    def _likelier_mark(self) -> Mark | None:
        return self._readings.likelier_mark(self._spellings.uses)

    @cached_property
    def _durations(self) -> Floats:
        spellings = self._spellings
        seconds = read_durations(spellings.text)
        if self._kind is None and not spellings.matches(r"\d mons?\b").any():
            # Without PostgreSQL's "mons" beside it, "2 years" is likelier a band, like "10+ years".
            seconds[spellings.matches("(?i)year")] = np.nan
        return seconds

    def _strays(self, values: Floats) -> Flags:
        return np.asarray(np.isnan(values) & self._spellings.filled)

    def _likeliest_kind(self) -> str:
        spellings = self._spellings
        if are_booleans(spellings):
            return "category"
        if not self.is_label and are_dotted_months(spellings.text):
            return "date"
        numbers = self._readings.under(self._likelier_mark or "point")
        if seems_numeric(spellings, numbers, self.is_label):
            return "number"
        if not self.is_label and looks_like_dates(spellings):
            return "date"
        fits = ~np.isnan(self._durations)
        strays = self._strays(self._durations)
        if fits.sum() > FEW_VALUES and spellings.rows_with(fits) > spellings.rows_with(strays):
            return "duration"
        if strays.any():
            return "category"
        # The few values of a label name classes, so "24 hours" must not become "1 day".
        tidy = map(duration_text, self._durations[fits].tolist())
        return "category" if self.is_label and [*tidy] != spellings.texts(fits) else "duration"

    def _written_numbers(self, file_mark: Mark | None) -> Column:
        spellings = self._spellings
        readings = self._readings
        mark = self.settings.decimal or self._likelier_mark or self._mark_of(file_mark)
        if not mark and readings.differ.any():
            # Cells such as 1,234 are numbers under both marks.
            delimiter = self.raw.delimiter
            if delimiter == ";" or (delimiter != "," and spellings.matches(",").any()):
                cause = "may have decimals or thousands; set decimal to point or comma"
                spellings.reject(readings.differ, cause)
            mark = "point"
        values = readings.under(mark or "point")
        if (strays := self._strays(values)).any():
            spellings.reject(
                strays, f"is not a number; {advice(spellings, strays, mark or 'point')}"
            )
        return self._numbers(values[spellings.of_row], mark, readings.percent_sign)

    def _mark_of(self, file_mark: Mark | None) -> Mark | None:
        return file_mark or (self.saved.decimal if self.saved else None)

    def _numbers(self, values: Floats, mark: Mark | None, percent_sign: bool = False) -> Column:
        if self.missing:
            codes = missing_codes(self.missing, percent_sign, self._rules > 1)
            values = np.where(np.isin(values, codes), np.nan, values)
        if (infinite := np.isinf(values)).any():
            cause = "is not a finite number; correct it, or list it under missing"
            self.raw.reject(self.cells, infinite, cause)
        # Adding zero turns −0.0 into 0.0, and copies what is still the file's own memory.
        values = np.add(values, 0.0, out=values if values.flags.owndata else None)
        return self._column(values, kind="number", decimal=mark, percent_sign=percent_sign)

    def _dates(self, seconds: Floats, order: DateOrder | None) -> Column:
        if not (in_range := are_in_range(seconds)).all():
            row = self.raw.lines[np.argmin(in_range)]
            raise InputError(
                f"{self.raw.origin}, {self.raw.line_word} {row}, column {quoted(self.cells.name)}: "
                "the date is not in the years 1 to 9999"
            )
        century = self.settings.century or century_around(seconds)
        return self._column(seconds, kind="date", dates=order, century=century)

    def _written_durations(self) -> Column:
        if (strays := self._strays(self._durations)).any():
            cause = f"is not a duration with a unit, such as 3 days or 1:30:00; {WAYS_OUT}"
            self._spellings.reject(strays, cause)
        return self._column(self._durations[self._spellings.of_row], kind="duration")

    @property
    def _keeps_case(self) -> bool | None:
        if self.saved:
            return self.saved.keep_case
        if self.keep_case is None and self._declared:
            return case_tells_apart(self._declared)
        return self.keep_case

    def _categories(self) -> Column:
        spellings = self._spellings
        keep_case = self._keeps_case
        if not self._declared and self._rules > 1 and are_booleans(spellings):
            spellings = truth_as_words(spellings)
        codes, names = read_categories(spellings, self._declared, keep_case)
        kept = tuple(sorted(set(DEFAULT_MISSING).intersection(names)))
        return self._column(
            codes[spellings.of_row],
            names,
            kind="category",
            keep_case=bool(keep_case),
            not_missing=kept,
        )

    def _ordinal(self) -> Column:
        spellings = self._spellings
        keep_case = bool(self._keeps_case)
        ranked = tuple({spelling_key(name, keep_case): name for name in self._declared}.values())
        places = places_among(spellings, ranked, keep_case)
        if (unlisted := spellings.filled & (places < 0)).any():
            example = spellings.first(unlisted)
            if not self.saved:
                cause = f"is not listed under ordinal ({suggestion(example, ranked)})"
                spellings.reject(unlisted, f"{cause}; add it, rename it, or list it under missing")
            spellings.note(
                f"has {spellings.rows_with(unlisted):,} cell(s) that ordinal does not list, such "
                f"as {quoted(example)}; they count as missing"
            )
        if self.is_label:
            return self._categories()
        ranks = np.where(places < 0, np.nan, places)[spellings.of_row]
        return self._column(ranks, ranked, kind="ordinal", keep_case=keep_case, levels=ranked)

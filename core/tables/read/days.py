"""The ways in which people write a day, and telling them from version numbers and codes."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.system.arrays import Flags, Floats
from vertree.core.tables.read.arrow import (
    distinct,
    floats,
    groups_of,
    is_filled,
    matches,
    only_where,
    strings,
)
from vertree.core.tables.read.cells import Spellings

DateOrder = Literal["day_first", "month_first", "year_first"]

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_NAME = (
    "(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>\d\d?)"
_YEAR, _ANY_YEAR, _SHORT_YEAR = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)", r"(?P<year>\d\d)"
_NEAR_YEAR = r"(?P<year>(?:1[89]|2[01])\d\d)"
_REAL_DAY, _REAL_MONTH = r"(?:0?[1-9]|[12]\d|3[01])", "(?:0?[1-9]|1[0-2])"

_DASHED = rf"{_YEAR}[-/]{_MONTH}[-/]{_DAY}"
_WITH_MONTH_NAME = (
    rf"{_DAY}[-./ ]*{_NAME}[-,/ ]*{_ANY_YEAR}",
    rf"{_NAME}[-/ ]+{_DAY}[-,/ ]+{_ANY_YEAR}",
    rf"{_YEAR}[-/ ]{_NAME}(?:[-/ ]{_DAY})?",
    rf"{_NAME}[-,/ ]*{_YEAR}",
    rf"{_NAME}(?:-| ?'|){_SHORT_YEAR}",
)
_MONTH_IN_DIGITS = (rf"{_NEAR_YEAR}[-/m]{_MONTH}", rf"{_MONTH}[-/.]{_NEAR_YEAR}")
# Nobody who writes dots puts the month first.
_DOTTED = (rf"{_YEAR}\. ?{_MONTH}\. ?{_DAY}\.?", rf"{_DAY}\. ?{_MONTH}\. ?{_ANY_YEAR}")
_COMPACT = rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)"
_BY_ORDER = {
    "day_first": rf"{_DAY}[-/]{_MONTH}[-/]{_ANY_YEAR}",
    "month_first": rf"{_MONTH}[-/]{_DAY}[-/]{_ANY_YEAR}",
    "year_first": rf"{_SHORT_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
}
_SURELY_DOTTED = (
    rf"{_REAL_DAY}\. ?{_REAL_DAY}\. ?{_NEAR_YEAR}",
    r"(?:0[1-9]|[12]\d|3[01])\.(?:0[1-9]|1[0-2])\.\d{4}",
    r"\d{4}\.(?:0[1-9]|1[0-2])\.\d\d",
)
_THEN_TIME = r"(?:[T,:_ ].*)?"


@dataclass(frozen=True)
class Days:
    """Days as they are written: (n,) float64 parts, with NaN where a text is not a day."""

    year: Floats
    month: Floats
    day: Floats
    short: Flags
    """Which years have just two digits."""

    @classmethod
    def read(cls, text: pa.Array, order: DateOrder) -> "Days":
        """Parse (n,) texts as days, in `order` if that matters. A month is its first day."""
        spelled, of_text = distinct(text)
        year, month, day = np.full((3, len(spelled)), np.nan)
        short = np.zeros(len(spelled), bool)
        forms = (_DASHED, _BY_ORDER[order], *_DOTTED, *_WITH_MONTH_NAME, *_MONTH_IN_DIGITS)
        for form in (*forms, _COMPACT):
            pattern = f"(?i)^{_WEEKDAY}{form}$"
            if not (fits := matches(spelled, pattern)).any():
                continue
            parts = groups_of(only_where(spelled, fits), pattern)
            year[fits] = floats(parts["year"])[fits]
            month[fits] = _months(parts)[fits]
            day[fits] = np.nan_to_num(floats(parts["day"])[fits], nan=1) if "day" in parts else 1
            short |= matches(parts["year"], "^..$")
            spelled = only_where(spelled, ~fits)
        return cls(year[of_text], month[of_text], day[of_text], short[of_text])

    def in_century(self, first_year: int) -> "Days":
        """Return a copy with each two-digit year in the hundred that start at `first_year`."""
        placed = first_year + (self.year - first_year) % 100
        return replace(self, year=np.where(self.short, placed, self.year))

    def numbers(self) -> Floats:
        """Return the (n,) float64 days since 1970, with NaN for a day that the calendar lacks."""
        known = (self.year >= 1) & (self.month >= 1) & (self.month <= 12) & (self.day >= 1)
        months = np.where(known, (self.year - 1970) * 12 + self.month - 1, 0).astype(np.int64)
        start, end = np.array([months, months + 1]).astype("M8[M]").astype("M8[D]").astype(np.int64)
        return np.where(known & (self.day <= end - start), start + self.day - 1, np.nan)


def looks_like_dates(spellings: Spellings) -> bool:
    """Return whether most cells are written like a date, with or without a time."""

    def fit(*forms: str, then: str = _THEN_TIME) -> Flags:
        return spellings.matches(f"(?i)^{_WEEKDAY}(?:{'|'.join(forms)}){then}$")

    java = rf"{_NAME} +{_DAY} \d\d:\d\d:\d\d.* {_YEAR}"
    dates = fit(_DASHED, _BY_ORDER["day_first"], *_WITH_MONTH_NAME[:2], *_SURELY_DOTTED, java)
    dates |= fit(*_WITH_MONTH_NAME[2:], then="")
    if (months := fit(*_MONTH_IN_DIGITS, then="")).any():
        # 2011-12 is a season if 2012-13 is there too.
        numbers = Days.read(only_where(spellings.text, months), "day_first").numbers()
        dates |= months & ~np.isnan(numbers[months]).any()
    if (dotted := fit(*_DOTTED) & ~dates).any():
        is_timed = (fit(*_DOTTED, then=r"[T, ]+\d\d?:\d\d.*") & dotted).any()
        are_most = spellings.rows_with(dates) > spellings.rows_with(dotted)
        dates |= dotted & (is_timed or are_most or not _are_versions(spellings.text, dotted))
    return spellings.rows_with(dates) > spellings.rows_with(spellings.filled) / 2


def are_dotted_months(text: pa.Array) -> bool:
    """Return whether all texts are months like 03.2024, which would otherwise pass for numbers."""
    fits = matches(text, rf"^(?:0[1-9]|1[0-2])\.{_NEAR_YEAR}$")
    return bool(fits[is_filled(text)].all() and matches(text, "^0").any())


def _are_versions(text: pa.Array, dotted: Flags) -> bool:
    """Return whether these texts of three numbers, such as 1.2.10 or 2023.1.2, are not dates.

    Dates are padded with zeros or else run through a month's days, and nearly all are real.
    """
    text = only_where(text, dotted)
    days = Days.read(text, "day_first").in_century(2000)
    real = ~np.isnan(days.numbers()) & (days.year >= 1800) & (days.year < 2200)
    padded = matches(text, r"^\d\d(\d\d)?\.\d\d\.\d\d$")
    if padded[dotted].all() and matches(text, r"^0|\.0\d\.").any():
        return bool(real[dotted].mean() <= 0.5)
    return not (real[dotted].all() and (days.day[dotted] > 12).mean() > 0.3)


def _months(parts: dict[str, pa.Array]) -> Floats:
    if "month" in parts:
        return floats(parts["month"])
    letters = pc.utf8_lower(pc.utf8_slice_codeunits(parts["name"], 0, 3))
    return floats(pc.index_in(letters, strings(_MONTHS))) + 1

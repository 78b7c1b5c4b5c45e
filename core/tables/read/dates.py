"""A column of dates as seconds since 1970 in UTC, and what it leaves for the user to settle."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.errors import quoted
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Flags, Floats
from vertree.core.tables.read.arrow import (
    SAMPLE_ROWS,
    cast_unless_missing,
    floats,
    groups_of,
    integers,
    is_among,
    is_filled,
    matches,
    only_where,
    strings,
)
from vertree.core.tables.read.cells import Spellings
from vertree.core.tables.read.days import DateOrder, Days
from vertree.core.tables.read.durations import TICKS_PER_SECOND
from vertree.core.tables.read.strays import WAYS_OUT
from vertree.core.tables.read.times import read_clocks, zone_offsets
from vertree.core.tables.table import DAY, END_OF_DATES, START_OF_DATES, ColumnType

_DAY_AND_TIME = r"(?i)^(?P<day>.*?\d)(?:(?:[T,:_ ]+| at )(?P<time>\d\d?(?::\d\d| ?[ap]\.?m).*))?$"
_COMPACT_TIME = r"^(\d{4}-\d\d-\d\d)[T ](\d\d)(\d\d)?(\d\d)?(Z|[+-][\d:]+)?$"
_YEAR_LAST = r"^(\w{3} \w{3} +\d\d?) (\d\d:\d\d:\d\d.*) (\d{4})$"
_USUAL_CENTURY = 1969
"""POSIX reads 69 as 1969, and 68 as 2068."""


@dataclass(frozen=True)
class Dates:
    """(n,) float64 seconds with NaN for missing, and the order of day and month if it mattered."""

    seconds: Floats
    order: DateOrder | None = None


def native_dates(data: pa.Array) -> Floats:
    """Return Arrow dates or timestamps as (rows,) float64 seconds, with NaN for nulls.

    Nanoseconds are rounded down to the microsecond.
    """
    if pa.types.is_date(data.type):
        data = data.cast(pa.timestamp("ms"))
    ticks = data.cast(pa.int64())
    if data.type.unit != "ns":
        return floats(ticks) / TICKS_PER_SECOND[data.type.unit]
    return np.where(is_filled(ticks), integers(ticks) // 1000 / 1e6, np.nan)


def iso_dates(text: pa.Array, missing: Sequence[str]) -> Floats | None:
    """Cast a column of ISO 8601 dates and `missing` words to (rows,) float64 seconds.

    Returns None if any other text occurs. Such a column needs the slower `read_dates`.
    """
    sample = text[:SAMPLE_ROWS]
    if (matches(sample, "^[^0-9]") & ~is_among(sample, missing)).any():
        return None  # A cast is slow to fail.
    for type_ in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            return np.concatenate([*map(native_dates, cast_unless_missing(text, type_, missing))])
    return None


def century_around(seconds: Floats) -> int | None:
    """Return the first of the hundred years around these dates, or None if no hundred hold them."""
    if np.isnan(seconds).all():
        return None
    ends = np.array([np.nanmin(seconds), np.nanmax(seconds)]).astype("M8[s]").astype("M8[Y]")
    return _hundred_around(ends.astype(np.int64) + 1970.0)


def read_dates(spellings: Spellings, settings: ReadSettings, saved: ColumnType | None) -> Dates:
    """Return a date for each spelling. A faulty or ambiguous cell is an `InputError`."""
    declared = spellings.cells.date_format
    order = None
    if declared and saved and saved.rules == 1 and declared.startswith("%y"):
        declared = None  # The model learnt these with the day and the year exchanged.
    if declared:
        days, clock, zones = _as_declared(spellings.text, declared)
    else:
        day_text, time_text = _day_and_time(spellings.text)
        order = settings.dates or _settle_order(spellings, day_text, saved)
        days = Days.read(day_text, order or "day_first")
        clock, zones = read_clocks(time_text)
    if (strays := spellings.filled & np.isnan(days.in_century(2000).numbers() + clock)).any():
        like = f"in the declared format {quoted(declared)}" if declared else "like the others"
        spellings.reject(strays, f"is not a date {like}; {WAYS_OUT}")
    if days.short.any():
        days = days.in_century(settings.century or _settle_century(spellings, days, saved))
    numbers = days.numbers()
    if (strays := spellings.filled & np.isnan(numbers)).any():
        spellings.reject(strays, f"is not a date in that century; {WAYS_OUT}")
    microseconds = np.round(np.nan_to_num(clock) * 1e6).astype(np.int64)
    local = np.nan_to_num(numbers).astype(np.int64) * DAY * 10**6 + microseconds
    offsets = zone_offsets(zones, local, settings.zones)
    if (unknown := np.isnan(offsets)).any():
        name = quoted(zones[int(np.argmax(unknown))].as_py())
        spellings.reject(
            unknown,
            f"ends in {name}, which is not the name of just one time zone; give its offset under "
            "zones, as in --zones IST=+05:30",
        )
    seconds = (local - offsets.astype(np.int64) * 10**6) / 1e6
    return Dates(np.where(spellings.filled, seconds, np.nan), order)


def are_in_range(seconds: Floats) -> Flags:
    """Return (n,) bool that tells which dates are missing or in the years 1 to 9999.

    A day is allowed beyond each end, for a time zone's offset.
    """
    return ~((seconds < START_OF_DATES - DAY) | (seconds > END_OF_DATES + DAY))


def _day_and_time(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    if matches(text, _YEAR_LAST).any():
        text = pc.replace_substring_regex(text, _YEAR_LAST, r"\1 \3 \2")
    if matches(text, _COMPACT_TIME).any():
        text = pc.replace_substring_regex(text, _COMPACT_TIME, r"\1 \2:\3:\4\5")
        text = pc.replace_substring_regex(text, r"( \d\d)::", r"\1:00:")
        text = pc.replace_substring_regex(text, r"( \d\d:\d\d):($|\D)", r"\1\2")
    timed = matches(text, r"(?i):|\d ?[ap]\.?m")
    parts = groups_of(only_where(text, timed), _DAY_AND_TIME)
    return pc.coalesce(parts["day"], text), parts["time"]


def _as_declared(text: pa.Array, declared: str) -> tuple[Days, Floats, pa.Array]:
    """Return the days, seconds since midnight and zones of texts in a `strptime` format.

    Python parses them, because Arrow's `strptime` accepts 31 February.
    """
    zones = pa.nulls(len(text), pa.large_string())
    if declared.endswith(("%z", "%Z")):
        # Python knows few zones by name.
        parts = groups_of(text, r"^(?P<rest>.*?) ?(?P<zone>[A-Za-z_/]+|(?:GMT)?[+-][\d:]+)$")
        text = parts["rest"]
        zones = parts["zone"]
        declared = declared[:-2].rstrip()
    fields = np.full((4, len(text)), np.nan)
    offsets = [""] * len(text)
    for place, cell in enumerate(text.to_pylist()):
        with suppress(ValueError, re.error):
            moment = datetime.strptime(cell or "", declared)
            clock = moment.hour * 3600 + moment.minute * 60 + moment.second
            fields[:, place] = (
                moment.year,
                moment.month,
                moment.day,
                clock + moment.microsecond / 1e6,
            )
            offsets[place] = moment.strftime("%z")
    year, month, day, clocks = fields
    short = ~np.isnan(year) & ("%y" in declared)
    within = strings(offsets)
    zones = pc.coalesce(zones, only_where(within, matches(within, ".")))
    return Days(np.where(short, year % 100, year), month, day, short), clocks, zones


def _settle_order(
    spellings: Spellings, text: pa.Array, saved: ColumnType | None
) -> DateOrder | None:
    """Return the order of day and month under which most cells are dates, or else training's.

    Returns None if the order makes no difference, and raises `InputError` if it cannot be told.
    """
    if not matches(text, r"\b\d\d?[-/.]\d\d?[-/.]\d\d").any():
        return None
    if saved and saved.dates == "year_first" and not matches(text, r"\d{4}$").any():
        return saved.dates
    orders: list[DateOrder] = ["day_first", "month_first"]
    # 24-01-31 may be a shortened ISO date.
    if not saved and matches(text, r"^\d\d-\d\d-\d\d$")[spellings.filled].all():
        orders.append("year_first")
    readings = {order: Days.read(text, order).in_century(2000).numbers() for order in orders}
    strays = {order: spellings.rows_with(np.isnan(days)) for order, days in readings.items()}
    best, *rivals = (order for order in orders if strays[order] == min(strays.values()))
    if not rivals:
        return best
    if saved and saved.dates and saved.dates != "year_first":
        return saved.dates
    for rival in rivals:
        if (unsure := np.abs(readings[best] - readings[rival]) > 0).any():
            cause = "may have the day or the month first; set dates to day_first or month_first"
            if "year_first" in rivals:
                cause = "may start with the year; set dates to year_first, day_first or month_first"
            spellings.reject(unsure, cause)
    return None if best == "day_first" else best


def _settle_century(spellings: Spellings, days: Days, saved: ColumnType | None) -> int:
    """Return the first of the hundred years in which the two-digit years lie.

    They are taken to be near training's years, or the column's four-digit ones, or else as POSIX
    has them. A guess that leads to a far future, as it does for most dates of birth, is refused.
    """
    if saved and saved.rules == 1:
        return _USUAL_CENTURY
    latest = float(date.today().year)
    full_years = days.year[~days.short & ~np.isnan(days.year)]
    if saved and saved.century:
        century = saved.century
        latest = max(latest, saved.century + 75)
    elif len(full_years) and (around := _hundred_around(full_years)):
        century = around
        latest = max(latest, full_years.max())
    else:
        century = _USUAL_CENTURY
    years = days.in_century(century).year
    if (unsure := days.short & (years > latest)).any():
        year = int(years[np.argmax(unsure)])
        spellings.reject(
            unsure,
            f"may be in {year - 100} or {year}; set century to the first of the hundred years "
            "that the dates lie in, as in --century 1930 for 1930 to 2029",
        )
    return century


def _hundred_around(years: Floats) -> int | None:
    first = int(years.min())
    last = int(years.max())
    return max(1, first - (99 - (last - first)) // 2) if last - first < 100 else None

"""Dates as people write them, as seconds since 1970 in UTC."""

from itertools import product
from typing import Literal

import numpy as np
import pyarrow as pa

from vertree.core.system.arrays import Floats
from vertree.core.tables.read.numbers import matches

DateOrder = Literal["day_first", "month_first"]

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_SHAPE = (
    r"^(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.](\d{2}|\d{4})"
    rf"|\d{{1,2}}[-. ]*{_MONTH}[-, ]*\d{{2,4}}|{_MONTH}\.? \d{{1,2}},? \d{{4}})([T, ].*)?$"
)
_YEARS = ("%Y", "%y")
_UNAMBIGUOUS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d%b%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
    *(f"%d{s}{m}{s}{y}" for s, m, y in product(" -", ("%b", "%B"), _YEARS)),
    *(f"%d.%m.{year}" for year in _YEARS),  # Nobody who writes dots puts the month first.
]
_BY_ORDER = {
    "day_first": [f"%d{s}%m{s}{year}" for s, year in product("/-", _YEARS)],
    "month_first": [f"%m{s}%d{s}{year}" for s, year in product("/-", _YEARS)],
}
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S.%f")


def looks_like_dates(text: pa.Array) -> bool:
    return bool(matches(text, _SHAPE).sum() > (len(text) - text.null_count) / 2)


def read_dates(text: pa.Array, order: DateOrder) -> Floats:
    """NaN where a cell is not a date."""
    import pandas as pd

    encoded = text.dictionary_encode(null_encoding="encode")
    spellings = np.array(encoded.dictionary.to_pylist(), object)
    seconds = np.full(len(spellings), np.nan)
    unread = matches(encoded.dictionary, _SHAPE)
    year_first = matches(encoded.dictionary, r"^\d{4}-")
    days = [*_BY_ORDER[order], *_UNAMBIGUOUS]
    for spelling in ["ISO8601", *(day + time for time, day in product(_TIMES, days))]:
        rows = np.flatnonzero(unread & year_first if spelling == "ISO8601" else unread)
        if len(rows):
            stamps = pd.to_datetime(spellings[rows], format=spelling, errors="coerce", utc=True)
            seconds[rows] = seconds_of(stamps.tz_localize(None).to_numpy())
            unread &= np.isnan(seconds)
    return np.asarray(seconds[encoded.indices.to_numpy()])


def seconds_of(stamps: np.typing.NDArray[np.datetime64]) -> Floats:
    return np.asarray((stamps.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))

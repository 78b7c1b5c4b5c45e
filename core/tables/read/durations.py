"""Lengths of time, as seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.system.arrays import Floats
from vertree.core.tables.read.arrow import floats, groups_of, matches, only_where

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

SECONDS_IN = {
    # A period has no start, so a year and a month have their mean lengths: 365.25 days, and a
    # twelfth of that.
    "years": 31_557_600,
    "months": 2_629_800,
    "weeks": 604_800,
    "days": 86_400,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
}
_AMOUNT = r"\d{1,15}(?:\.\d+)?(?:e-\d+)?"
_SIGNED = rf"[+-]?{_AMOUNT}"
_CLOCK = r"(?P<minus>-)?\+?(?P<hours>\d{1,9}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)"
# In these, the minus before a clock is for the clock alone. So in "-1 days +23:00:00" only the days
# are negative.
_FORMS_WITH_CLOCK = (
    # As pandas, Python, R and PostgreSQL write them.
    rf"(?:(?P<days>{_SIGNED}) days?,? )?{_CLOCK}",
    # As PostgreSQL writes longer ones.
    rf"(?:(?P<years>{_SIGNED}) years? ?)?(?:(?P<months>{_SIGNED}) mons? ?)?"
    rf"(?:(?P<days>{_SIGNED}) days? ?)?(?:{_CLOCK})?",
)
_FORMS = (
    *_FORMS_WITH_CLOCK,
    # One unit, or several in falling order. A lone "m" or "d" may be metres or a code.
    rf"(?P<minus>-)?(?:(?P<weeks>{_AMOUNT}) ?weeks?,? ?)?(?:(?P<days>{_AMOUNT}) ?days?,? ?)?"
    rf"(?:(?P<hours>{_AMOUNT}) ?(?:hours?|hrs?),? ?)?"
    rf"(?:(?P<minutes>{_AMOUNT}) ?min(?:ute)?s?,? ?)?(?:(?P<seconds>{_AMOUNT}) ?sec(?:ond)?s?)?",
    # ISO 8601.
    rf"(?P<minus>-)?P(?:(?P<years>{_SIGNED})Y)?(?:(?P<months>{_SIGNED})M)?"
    rf"(?:(?P<weeks>{_SIGNED})W)?(?:(?P<days>{_SIGNED})D)?"
    rf"(?:T(?:(?P<hours>{_SIGNED})H)?(?:(?P<minutes>{_SIGNED})M)?(?:(?P<seconds>{_SIGNED})S)?)?",
)


def native_durations(data: pa.Array) -> Floats:
    """Return an array of Arrow's duration type as (n,) float64 seconds, with NaN for nulls."""
    return floats(data.cast(pa.int64())) / TICKS_PER_SECOND[data.type.unit]


def read_durations(text: pa.Array) -> Floats:
    """Return the (n,) float64 seconds, with NaN where a text is not a duration."""
    seconds = np.full(len(text), np.nan)
    text = only_where(text, matches(text, r"(?i)^[-+]?(\d|P[-\dT])"))
    if matches(text, r"[\x{a0}\x{202f}]").any():
        text = pc.replace_substring_regex(text, r"[\x{a0}\x{202f}]", " ")
    for form in _FORMS:
        pattern = f"(?i)^{form}$"
        if not (fits := matches(text, pattern) & np.isnan(seconds)).any():
            continue
        parts = groups_of(only_where(text, fits), pattern)
        sign = np.where(matches(parts.pop("minus"), "-"), -1, 1)
        total = np.zeros(len(text))
        for unit, amount in parts.items():
            has_own_sign = unit in ("years", "months", "days") and form in _FORMS_WITH_CLOCK
            unit_sign = 1 if has_own_sign else sign
            total += np.nan_to_num(floats(amount)) * SECONDS_IN[unit] * unit_sign
        seconds = np.where(fits & matches(text, r"\d"), total.round(9), seconds)
    return seconds

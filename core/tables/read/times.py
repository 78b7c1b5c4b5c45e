"""The time of day and the zone that may follow a date."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.system.arrays import Floats, Ints
from vertree.core.tables.read.arrow import (
    distinct,
    floats,
    from_numpy,
    groups_of,
    integers,
    is_filled,
    matches,
)

_CLOCK = (
    r"(?i)^(?P<hour>\d\d?)(?::?(?P<minute>[0-5]\d)(?::?(?P<second>[0-5]\d(?:[.,]\d+)?))?)?"
    r"(?:[ \x{202f}]?(?P<half>[ap])\.?m\b\.?)? ?(?P<zone>[-+a-z\[(].*)?$"
)
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])([01]?\d)(?::?([0-5]\d))?(?:[ \[].*)?")
_NAMES_BY_HOURS = {
    -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "MDT", -5: "EST CDT", -4: "EDT",
    0: "Z UT UTC GMT WET", 1: "CET MEZ WEST BST WAT", 2: "CEST MESZ EET SAST CAT",
    3: "EEST MSK EAT", 8: "HKT SGT AWST", 9: "JST KST", 9.5: "ACST", 10: "AEST", 10.5: "ACDT",
    11: "AEDT", 12: "NZST", 13: "NZDT",
}  # fmt: skip
"""Names in wide use for several zones, such as CST and IST, are left to the setting `zones`."""
_HOURS = {name: hours for hours, names in _NAMES_BY_HOURS.items() for name in names.split()}
_MOST_ZONES = 1000


def read_clocks(text: pa.Array) -> tuple[Floats, pa.Array]:
    """Return times like `1:30 PM CET` as (n,) float64 seconds since midnight, and their zones.

    The seconds are NaN where a text is no time. A null text is midnight, and has a null zone.
    """
    times, of_text = distinct(text)
    parts = groups_of(times, _CLOCK)
    hour = floats(parts["hour"])
    half = parts["half"]
    has_half = is_filled(half)
    valid = np.where(has_half, hour <= 12, hour < 24) | ~is_filled(times)
    hour = np.where(has_half, hour % 12 + np.where(matches(half, "[pP]"), 12, 0), hour)
    second = floats(pc.replace_substring(parts["second"], ",", "."))
    hour, minute, second = np.nan_to_num([hour, floats(parts["minute"]), second])
    seconds = np.where(valid, hour * 3600 + minute * 60 + second, np.nan)
    return seconds[of_text], parts["zone"].take(from_numpy(of_text))


def zone_offsets(zones: pa.Array, local: Ints, given: Mapping[str, str]) -> Floats:
    """Return the (n,) float64 seconds by which each zone is ahead of UTC, or NaN if unknown.

    `local` are the (n,) int64 microseconds since 1970 on the local clock, which settle summer time
    in a zone such as Europe/Berlin. `given` maps further names to zones. A null zone is UTC.
    """
    names, of_text = distinct(zones)
    offsets = np.full(len(zones), np.nan)
    listed = names.slice(0, _MOST_ZONES).to_pylist()
    for place, name in enumerate(listed):
        rows = of_text == place
        zone = (name or "UTC").strip("[]()")
        if zone == "CST" and "CDT" in listed:
            zone = given.get(zone, "-06:00")
        offsets[rows] = _offset(given.get(zone, zone), local[rows])
    return offsets


def _offset(zone: str, local: Ints) -> Floats | float:
    if found := _OFFSET.fullmatch(zone):
        sign, hours, minutes = found.groups("0")
        return (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1)
    if zone.upper() in _HOURS:
        return _HOURS[zone.upper()] * 3600
    if not re.fullmatch(r"\w+(/[\w+-]+)+", zone):
        return np.nan
    stamps = from_numpy(local).cast(pa.timestamp("us"))
    try:
        placed = pc.assume_timezone(stamps, zone, ambiguous="earliest", nonexistent="latest")
    except pa.ArrowInvalid:
        return np.nan
    return np.asarray((local - integers(placed.cast(pa.int64()))) / 1e6)

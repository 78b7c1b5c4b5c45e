"""The files of SAS, SPSS and Stata, through pyreadstat."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.errors import InputError, printable
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Floats
from vertree.core.system.files import read_bytes
from vertree.core.tables.read.expansion import refuse_expansion
from vertree.core.tables.read.raw import Cells, RawTable
from vertree.core.tables.spelling import category_key
from vertree.core.tables.table import DAY, END_OF_DATES, START_OF_DATES, number_text

_Clock = Callable[[Floats], Floats]
"""From a package's count of time to seconds since 1970."""

_XPORT_RECORD_BYTES = 80
_YEAR_1960 = -3_653 * DAY
_GREGORIAN_REFORM = -141_428 * DAY


def _since(epoch: int, seconds_per_unit: float) -> _Clock:
    return lambda counts: epoch + counts * seconds_per_unit


def _periods_since(year: int, months_per_period: int) -> _Clock:
    def clock(counts: Floats) -> Floats:
        months = (np.floor(counts) * months_per_period + (year - 1970) * 12).astype("M8[M]")
        return np.asarray((months - np.datetime64(0, "s")) / np.timedelta64(1, "s"))

    return clock


def _stata_weeks(counts: Floats) -> Floats:
    """Turn Stata's weeks since 1960 into seconds since 1970.

    Each year has 52 weeks, of which the first starts on 1 January.
    """
    return _periods_since(1960, 12)(counts // 52) + counts % 52 * 7 * DAY


# A time is a plain number, which only its display format gives away. pyreadstat knows a fixed list
# of formats, and passes others such as %tdDD/NN/CCYY or %tm as numbers. None stands for a duration
# or a time of day, in seconds. A pattern must fit a format's whole name, because SAS's users make
# formats of their own, such as YEARSF, for codes.
_SAS_LANGUAGE = (
    "(EUR|AFR|CAT|CRO|CSY|DAN|DE[SU]|ENG|ESP|FIN|FR[AS]|HUN|ITA|MAC|NLD|NOR|POL|PTG|RUS|SLO|SVE)"
)
_SAS_CLOCKS: dict[str, _Clock | None] = {
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WEEKV|WKDATX|YEAR|YYQC)"
    r"|NLDATM(AP|DT|MN|TM|TZ|W[NZ]?|Y[RW]|Z|(MD|YM|YQ)?[LMS]?)"
    rf"|{_SAS_LANGUAGE}DFDT|(E|B|IS)8601(D[NTXZ]|LX)": _since(_YEAR_1960, 1),
    r"DATE|(DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(YYMM|MMYY|YYQR?)[CDNPS]?|YYQZ|MONYY|YYMON"
    r"|(YY)?WEEK[UVW]|(WEEK|WORD)DAT[EX]|JULIAN|YEAR|NLDATE(MN|WN?|Y[RW]|(MD|YM|YQ)?[LMS]?)"
    rf"|{_SAS_LANGUAGE}DF(DD|DE|MY|WDX|WKX)|MINGUO|NENGO|(E|B|IS)8601DA": _since(_YEAR_1960, DAY),
    r"TIME|TIMEAMPM|TOD|HHMM|MMSS|HOUR|NLTIM(E|AP)|(E|B|IS)8601(T[MXZ]|LZ)": None,
}
_SPSS_CLOCKS: dict[str, _Clock | None] = {
    r"[AEJS]?DATE|DATETIME|QYR|MOYR|WKYR|YMDHMS": _since(_GREGORIAN_REFORM, 1),
    r"[DM]?TIME": None,
}
# Stata has no formats of its users' making. What follows the unit only says how to show the time.
_STATA_CLOCKS: dict[str, _Clock | None] = {
    r"%-?t[cC].*": _since(_YEAR_1960, 0.001),
    r"%-?t?d.*": _since(_YEAR_1960, DAY),
    r"%-?tw.*": _stata_weeks,
    r"%-?tm.*": _periods_since(1960, 1),
    r"%-?tq.*": _periods_since(1960, 3),
    r"%-?th.*": _periods_since(1960, 6),
}


def read_sas(path: Path, settings: ReadSettings) -> RawTable:
    """Read a SAS data set (.sas7bdat). Codes stay codes, as SAS keeps their labels elsewhere."""
    return _read(path, settings, "read_sas7bdat", "a SAS data set", _SAS_CLOCKS)


def read_xport(path: Path, settings: ReadSettings) -> RawTable:
    """Read a SAS transport file (.xpt)."""
    content = read_bytes(path)
    # The format states no row count, so pyreadstat would notice neither of these.
    if len(content) % _XPORT_RECORD_BYTES:
        raise InputError(f"{path} is not a SAS transport file, or is damaged (it is cut short)")
    if content.count(b"HEADER RECORD*******MEMB") > 1:
        raise InputError(f"{path} holds several data sets; export each to a file of its own")
    return _read(path, settings, "read_xport", "a SAS transport file", _SAS_CLOCKS)


def read_spss(path: Path, settings: ReadSettings) -> RawTable:
    """Read an SPSS file (.sav or .zsav). Codes become labels, and user-missing values gaps."""
    return _read(path, settings, "read_sav", "an SPSS file", _SPSS_CLOCKS)


def read_portable(path: Path, settings: ReadSettings) -> RawTable:
    """Read an SPSS portable file (.por), which carries its own table of characters."""
    return _read(path, settings, "read_por", "an SPSS portable file", _SPSS_CLOCKS)


def read_stata(path: Path, settings: ReadSettings) -> RawTable:
    """Read a Stata file (.dta). Codes become labels, and the missing values .a to .z gaps."""
    return _read(path, settings, "read_dta", "a Stata file", _STATA_CLOCKS)


def _read(
    path: Path,
    settings: ReadSettings,
    function: str,
    description: str,
    clocks: Mapping[str, _Clock | None],
) -> RawTable:
    import pyreadstat

    content = read_bytes(path)
    is_spss = function == "read_sav"
    # Most of these files name their encoding, which the setting's default must not overrule.
    overrules = settings.encoding != ReadSettings().encoding and function != "read_por"
    encoding = {"encoding": settings.encoding} if overrules else {}

    def load(**options: bool) -> Any:
        read = getattr(pyreadstat, function)
        return read(BytesIO(content), output_format="dict", **encoding, **options)

    try:
        # SPSS's user-missing ranges are reported only on request.
        with_ranges = {"user_missing": True} if is_spss else {}
        _, header = load(metadataonly=True, **with_ranges)
        refuse_expansion(path, path.stat().st_size, header.number_rows or 0, header.number_columns)
        variables, metadata = load(disable_datetime_conversion=True)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
            raise InputError(
                f'{path} has text in another encoding; set encoding, such as encoding = "cp1252"'
            ) from None
        cause = printable(str(error))
        raise InputError(f"{path} is not {description}, or is damaged ({cause})") from None
    rows = max(map(len, variables.values()), default=0)
    raw = RawTable(str(path), [], np.arange(1, rows + 1), "row")
    id_keys = {category_key(name) for name in settings.id}
    for position, (name, values) in enumerate(variables.items()):
        cells = Cells(name or "", _array(values, metadata.readstat_variable_types[name]), position)
        shown_as = metadata.original_variable_types.get(name) or ""
        format_name = shown_as.rstrip("0123456789.")  # Its width and decimals follow the name.
        pattern = next((form for form in clocks if re.fullmatch(form, format_name)), None)
        labels = metadata.variable_value_labels.get(name)
        if pattern and pa.types.is_floating(cells.data.type):
            cells = _times(raw, cells, clocks[pattern])
        elif labels and category_key(cells.name) not in id_keys:
            gaps = header.missing_ranges.get(name, [])
            cells = _labelled(cells, _valid(labels, gaps), metadata.variable_measure.get(name))
        raw.columns.append(cells)
    return raw


def _array(values: Any, stored_as: str) -> pa.Array:
    if stored_as == "string":
        return pa.array(values, pa.large_string(), from_pandas=True)
    # Single precision is kept as such, or else 0.1 would become 0.10000000149.
    numbers = np.array(values, np.float32 if stored_as == "float" else np.float64)
    return pa.array(numbers, from_pandas=True)


def _times(raw: RawTable, cells: Cells, clock: _Clock | None) -> Cells:
    counts = cells.data.to_numpy(zero_copy_only=False).astype(float)
    missing = np.isnan(counts)
    seconds = (clock or _since(0, 1))(np.clip(np.nan_to_num(counts), -1e15, 1e15))
    if (beyond := ~missing & ~((seconds >= START_OF_DATES) & (seconds < END_OF_DATES + 1))).any():
        raw.reject(cells, beyond, "is formatted as a time, and lies outside the years 1 to 9999")
    microseconds = pa.array(np.round(seconds * 1000).astype(np.int64) * 1000, mask=missing)
    kind = pa.timestamp("us") if clock else pa.duration("us")
    return Cells(cells.name, microseconds.cast(kind), cells.position)


def _valid(labels: Mapping[Any, str], gaps: list[dict[str, Any]]) -> dict[Any, str]:
    """Return `labels` without those for SPSS's user-missing ranges."""
    return {
        code: label
        for code, label in labels.items()
        if label.strip() and not any(gap["lo"] <= code <= gap["hi"] for gap in gaps)
    }


def _labelled(cells: Cells, labels: dict[Any, str], measure: str | None) -> Cells:
    """Return `cells` with labels as categories, unless they are a quantity with a few labels."""
    is_text = pa.types.is_large_string(cells.data.type)
    # Among numbers, a code that is text is one of Stata's missing values.
    labels = {code: label for code, label in labels.items() if isinstance(code, str) == is_text}
    present = set(pc.unique(cells.data).drop_null().to_pylist()) - {""}
    unlabelled = present - labels.keys()
    mostly_labelled = measure != "scale" and len(unlabelled) < len(present) / 2
    if not is_text and (len(labels) < 2 or (unlabelled and not mostly_labelled)):
        return cells
    codes = sorted(present | labels.keys())
    spelled = {code: code if is_text else number_text(code) for code in codes}
    names = [" ".join(labels.get(code, spelled[code]).split()) for code in codes]
    uses = Counter(names)
    names = [
        name if uses[name] == 1 else f"{name} ({spelled[code]})"
        for code, name in zip(codes, names, strict=True)
    ]
    indices = pc.index_in(cells.data, pa.array(codes, cells.data.type))
    data = pa.DictionaryArray.from_arrays(indices, pa.array(names, pa.large_string()))
    kind: Literal["ordinal", "category"] = "ordinal" if measure == "ordinal" else "category"
    numbers = None if is_text else cells.data
    return Cells(cells.name, data, cells.position, kind, tuple(names), codes=numbers)

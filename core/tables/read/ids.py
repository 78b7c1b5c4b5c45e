"""IDs are text. This makes different exports of one ID equal, and keeps different IDs apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from os.path import commonprefix

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertree.core.errors import InputError, quoted
from vertree.core.tables.read.arrow import (
    distinct,
    floats,
    from_numpy,
    lengths_of,
    matches,
    strings,
)
from vertree.core.tables.read.cells import Spellings, is_text
from vertree.core.tables.read.raw import MAX_CELL_LENGTH, Cells, RawTable
from vertree.core.tables.read.text_bytes import may_hold, may_repeat
from vertree.core.tables.table import KEY_JOINER

MAX_ID_BYTES = 2**29
"""The limit on all the cells of one ID column, since a dictionary can repeat a long one."""

_LOST_DIGITS = "has lost digits to a number format; export the IDs as text"
_SCIENTIFIC = r"^\d([.,]\d+[eE]\+?|[eE]\+)\d+$"
_AS_R_WRITES = r"^[1-9]([.,]\d{0,3}[1-9])?e\+(0[5-9]|1[0-4])$"


def read_ids(raw: RawTable, key: Sequence[Cells]) -> NDArray[np.object_]:
    """Return each row's ID as (rows,) `str` objects.

    Raises `InputError` at an empty or repeated one.
    """
    parts = [_plain_part(cells.data) or _tidied_part(raw, cells) for cells in key]
    text = parts[0]
    if len(parts) > 1:
        wide = (part.cast(pa.large_string()) for part in parts)
        text = pc.binary_join_element_wise(*wide, strings([KEY_JOINER])[0])
    ids = text.to_pylist()
    if may_repeat(text) and len(set(ids)) < len(ids):
        codes = distinct(text)[1]
        row = int(np.argmax(codes != np.arange(len(codes))))
        raise InputError(
            f"{raw.origin}: duplicate ID {quoted(ids[row].replace(KEY_JOINER, ', '))} "
            f"on {raw.line_word}s {raw.lines[codes[row]]} and {raw.lines[row]}"
        )
    return np.fromiter(ids, object, len(ids))


def _plain_part(data: pa.Array) -> pa.Array | None:
    """Return the cells as text, or None if another export might write one of them otherwise."""
    if data.type == pa.float64():  # A workbook has no other type for numbers.
        values = floats(data)
        if (np.abs(values) < 1e15).all() and (values == np.rint(values)).all():
            data = from_numpy(values.astype(np.int64))
    text = data.cast(pa.string()) if pa.types.is_integer(data.type) else data
    if not is_text(text) or text.null_count or may_hold(text, ".,+' \t\r\n"):
        return None
    lengths = lengths_of(text)
    fit = lengths.min() > 0 and lengths.max() <= MAX_CELL_LENGTH
    return text if fit and pc.all(pc.string_is_ascii(text)).as_py() else None


def _tidied_part(raw: RawTable, cells: Cells) -> pa.Array:
    part = _spellings(raw, cells)
    if lengths_of(part.text) @ part.uses > MAX_ID_BYTES:
        raise InputError(f"{raw.origin}: the IDs pass the limit of {MAX_ID_BYTES >> 20} MiB in all")
    return part.text.take(from_numpy(part.of_row))


def _spellings(raw: RawTable, cells: Cells) -> Spellings:
    if pa.types.is_floating(cells.data.type):
        digits = np.finfo(f"f{cells.data.type.byte_width}").precision
        if (rounded := np.abs(floats(cells.data)) >= 10.0**digits).any():
            raw.reject(cells, rounded, _LOST_DIGITS)
    part = Spellings.of(raw, cells)
    if (empty := ~part.matches("(?s).")).any():
        part.reject(empty, "is empty, and every row needs an ID")
    text = _written_out(part).text
    if not matches(text, r"^\d+([.,]0+)$").all():
        for separator in (",", r"\.", "[ \u00a0\u202f']"):
            if matches(text, rf"^(\d{{1,3}}|[1-9]\d{{0,2}}({separator}\d{{3}})+)$").all():
                return replace(part, text=pc.replace_substring_regex(text, separator, ""))
    if matches(text, r"^-?\d+[.,]0+$").any():
        text = pc.replace_substring_regex(text, r"^(-?\d+)[.,]0+$", r"\1")
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.utf8_normalize(text, "NFC")
    return replace(part, text=text)


def _written_out(part: Spellings) -> Spellings:
    """Write R's 1e+05 out as 100000, and refuse any other ID with an exponent as rounded.

    R uses an exponent only where that is shorter and exact. A format that rounds would have left
    no ID of that length in full.
    """
    if not (scientific := part.matches(_SCIENTIFIC)).any():
        return part
    lengths = lengths_of(part.text)
    longest_in_full = lengths[part.matches(r"^\d+$")].max(initial=0)
    exact = {}
    for text in part.texts(part.matches(_AS_R_WRITES)):
        number = Decimal(text.replace(",", "."))
        digits = f"{number:f}"
        is_round = len(number.as_tuple().digits) <= 2
        if len(text) < len(digits) and (is_round or len(digits) <= longest_in_full):
            exact[text] = digits
    part = part.renamed(exact)
    if (rounded := scientific & part.matches(_SCIENTIFIC)).any():
        part.reject(rounded, _LOST_DIGITS)
    return part


def describe_ids(ids: NDArray[np.object_]) -> str:
    """Describe the pattern of a table's IDs, for an operator who wonders why few matched."""
    sample = [text.replace(KEY_JOINER, "+") for text in ids[:: max(1, len(ids) // 1_000)]]
    if not sample:
        return "there are none"
    shortest = min(map(len, sample))
    longest = max(map(len, sample))
    traits = [f"{shortest}{'' if shortest == longest else f' to {longest}'} characters"]
    prefix = commonprefix(sample).rstrip("0123456789")  # noqa: RUF071
    if prefix:
        traits.append(f"prefix {quoted(prefix)}")
    styles = Counter(map(_style, sample))
    traits.append(" or ".join(style for style, _ in styles.most_common()))
    padded = any(text.startswith(prefix + "0") for text in sample)
    traits.append("leading zeros" if padded else "no leading zeros")
    return ", ".join(traits)


def _style(text: str) -> str:
    if text.isdigit():
        return "digits only"
    if text.isupper() or text.islower():
        return "upper case" if text.isupper() else "lower case"
    return "mixed case" if text.lower() != text else "digits and punctuation"

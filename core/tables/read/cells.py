"""Cells as trimmed text."""

import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.errors import InputError, quoted
from vertree.core.tables.read.raw import MAX_CELL_LENGTH, Cells, RawTable
from vertree.core.tables.table import number_text
from vertree.core.tables.write import FORMULA

_BLANKS = " \t\r\n\u00a0\u202f\u2009\u3000\u200b\ufeff"


def as_text(raw: RawTable, cells: Cells) -> pa.Array:
    data = cells.data
    if pa.types.is_floating(data.type):
        spelled = [None if v is None or v != v else number_text(v) for v in data.to_pylist()]
        return pa.array(spelled, pa.large_string())
    try:
        text = pc.utf8_trim(data.cast(pa.large_string()), _BLANKS)
    except pa.ArrowException:
        raise InputError(
            f"{raw.origin}, column {quoted(cells.name)}: holds {data.type}, not numbers, dates "
            "or text; list it under ignore"
        ) from None
    if pa.types.is_timestamp(data.type):
        return pc.replace_substring_regex(text, r" 00:00:00(\.0+)?$|\.0+$", "")
    if (pc.max(pc.binary_length(text)).as_py() or 0) > MAX_CELL_LENGTH:
        lengths = pc.utf8_length(text).fill_null(0).to_numpy()
        if (long := lengths > MAX_CELL_LENGTH).any():
            raw.reject(cells, long, f"is longer than the limit of {MAX_CELL_LENGTH:,} characters")
    if pc.any(pc.starts_with(text, "'")).as_py():
        return pc.replace_substring_regex(text, f"^'({FORMULA.pattern})", r"\1")
    return text

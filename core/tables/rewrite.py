"""A table's file with some cells copied over others, and every other cell as it was."""

import re
from collections.abc import Mapping
from copy import copy
from io import BytesIO
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.decoding import decode, encode_like
from vertree.core.system.files import read_bytes
from vertree.core.system.packing import packed_like
from vertree.core.tables.read.formats import format_of, read_raw
from vertree.core.tables.read.raw import RawTable
from vertree.core.tables.read.reader import tidied

Copies = Mapping[tuple[int, int], int]
"""For a row and a position in it, the row whose original cell goes there."""

_ARFF_CELL = r"""[\x00-\x20,]*('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[{}]|[^\x00-\x20,%'"{}]+)"""
_QUOTED = '"(?:[^"]|"")*"'


def require_rewritable(path: Path) -> None:
    """Raise `InputError` unless `rewritten` takes the format of `path`."""
    if path.is_dir() or format_of(path) not in ("delimited", "arff", "excel", "parquet"):
        raise InputError(
            f"{path} cannot be edited in its own format; save it as one CSV, ARFF, .xlsx or "
            "Parquet file"
        )


def rewritten(path: Path, settings: ReadSettings, edits: Mapping[tuple[int, str], int]) -> bytes:
    """Return the content of `path` after `edits`, in the same format, encoding and packing.

    `edits` names each cell by its row, counted as the reader counts, and its column's name. It
    maps that to the row whose original cell goes there.
    """
    require_rewritable(path)
    raw = tidied(read_raw(path, settings))
    content = read_bytes(path)
    copies = {(row, raw.find(name).position): donor for (row, name), donor in edits.items()}
    if format_of(path) == "parquet":
        content = _parquet(content, raw, copies)
    elif format_of(path) == "excel":
        content = _excel(content, raw, copies)
    else:
        text, codec = decode(path, content, settings.encoding)
        content = encode_like(content, _text(text, raw, copies), codec)
    return packed_like(path, content)


def _cell_pattern(raw: RawTable) -> str:
    """Return a pattern that matches a row's cells one after another, each as group 1."""
    if raw.delimiter is None:
        return _ARFF_CELL
    if raw.aligned:
        return rf" *((?:{_QUOTED})?[^ \r\n]*)"
    mark = re.escape(raw.delimiter)
    padding = "" if raw.delimiter == " " else " *"
    return rf"({padding}(?:{_QUOTED})?[^{mark}\r\n]*){mark}?"


def _text(text: str, raw: RawTable, copies: Copies) -> str:
    line_starts = [0, *accumulate(map(len, re.findall(r"[^\r\n]*(?:\r\n|\r|\n)", text)))]
    pattern = re.compile(_cell_pattern(raw))

    def span(row: int, position: int) -> tuple[int, int]:
        found = pattern.finditer(text, line_starts[raw.lines[row] - 1])
        cells = list(islice(found, position + 1))
        if raw.delimiter is None and cells[0][1].startswith("{"):
            raise InputError(f"{raw.origin} is sparse ARFF, whose cells cannot be edited in place")
        return cells[-1].span(1)

    pieces = []
    done = 0
    for (row, position), donor in sorted(copies.items()):
        start, end = span(row, position)
        pieces += [text[done:start], text[slice(*span(donor, position))]]
        done = end
    return "".join([*pieces, text[done:]])


def _excel(content: bytes, raw: RawTable, copies: Copies) -> bytes:
    import openpyxl

    # Formulas become their values. Saving would otherwise drop those values.
    try:
        book = openpyxl.load_workbook(BytesIO(content), data_only=True)
        sheet = book[raw.sheet or ""]
    except Exception:  # openpyxl raises errors of many kinds for styles that Excel accepts.
        raise InputError(
            f"{raw.origin} can be read but not edited; open it in a spreadsheet program and "
            "save it again, or save it as CSV"
        ) from None
    for (row, position), donor_row in copies.items():
        _unmerge(sheet, raw.lines[row], position + 1)
        _unmerge(sheet, raw.lines[donor_row], position + 1)
    donors = {cell: copy(sheet.cell(raw.lines[row], cell[1] + 1)) for cell, row in copies.items()}
    for (row, position), donor in donors.items():
        _copy_value(donor, sheet.cell(raw.lines[row], position + 1))
    book.save(output := BytesIO())
    return output.getvalue()


def _copy_value(source: Any, target: Any) -> None:
    target.value = source.value
    target.data_type = source.data_type
    target.number_format = source.number_format


def _unmerge(sheet: Any, row: int, column: int) -> None:
    """If a cell is merged with others, give each of them the value, so that one can change."""
    for area in list(sheet.merged_cells.ranges):
        if area.min_row <= row <= area.max_row and area.min_col <= column <= area.max_col:
            sheet.unmerge_cells(area.coord)
            for place in area.cells:
                _copy_value(sheet.cell(area.min_row, area.min_col), sheet.cell(*place))


def _parquet(content: bytes, raw: RawTable, copies: Copies) -> bytes:
    import pyarrow.parquet as pq

    # In nanoseconds, Spark's INT96 times would wrap around outside the years 1677 to 2262.
    file = pq.ParquetFile(pa.BufferReader(content), coerce_int96_timestamp_unit="us")
    table = file.read(use_threads=False)
    for position in {position for _, position in copies}:
        if position >= table.num_columns:
            raise InputError(
                f"{raw.origin} stores its pandas index as a range, which cannot be edited; "
                "name it as the ID, or list it under ignore"
            )
        order = np.arange(len(table))
        for (row, edited_position), donor in copies.items():
            if edited_position == position:
                order[row] = donor
        table = table.set_column(
            position, table.field(position), table.column(position).take(order)
        )
    pq.write_table(table, output := BytesIO())
    return output.getvalue()

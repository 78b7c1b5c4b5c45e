"""CSV and its relatives."""

import csv
import re
from codecs import BOM_UTF8
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from vertree.core.errors import InputError, quoted
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Ints
from vertree.core.system.decoding import in_utf8
from vertree.core.system.files import read_bytes
from vertree.core.tables.read.arrow import (
    flags,
    from_numpy,
    is_among,
    is_utf8,
    lengths_of,
    matches,
    strings,
)
from vertree.core.tables.read.dialect import Dialect, find_dialect
from vertree.core.tables.read.footers import count_footer_rows
from vertree.core.tables.read.layout import HEAD_ROWS, HeaderLayout, find_layout
from vertree.core.tables.read.raw import MAX_CELL_LENGTH, Cells, RawTable
from vertree.core.tables.read.records import Records, count_cells, find_records
from vertree.core.tables.read.text_bytes import bytes_of, may_hold

_BLOCK_BYTES = 2**20
_MAX_ROW_BYTES = 2**28
_AROUND_A_NAME = ' \t"\ufeff'


def read_delimited(path: Path, settings: ReadSettings) -> RawTable:
    """Read a text file's columns as strings.

    Titles, footers, empty rows and repeated headers are left out.
    """
    origin = str(path)
    content = _content(path, settings)
    dialect = find_dialect(path, content, settings)
    records = find_records(origin, content, dialect)
    del content
    if records and not dialect.head:
        raise InputError(
            f"{path}, line {records.lines[0]}: a cell is longer than the limit of "
            f"{MAX_CELL_LENGTH:,} characters"
        )
    layout = find_layout(origin, dialect.head, settings)
    layout = _with_row_names(origin, layout, dialect, records, settings)
    width = len(layout.names)
    notes = layout.notes(origin)
    body = records[layout.first_row :]
    if count := _footer_length(body, dialect, width):
        notes.append(
            f"{path}: left out {count} footer row(s), from line {body.lines[-count]}: "
            f"{quoted(body.text[-count].as_py().strip())}"
        )
        body = body[:-count]
    if not body:
        raise InputError(f"{path} has no rows")
    chunks = _split(origin, body, dialect, width)
    lines = body.lines
    # The text goes first, and then the chunks one by one, so that little is held twice.
    del records, body
    columns = [chunks.pop(0).combine_chunks() for _ in range(width)]
    if layout.first_row > layout.titles and width > 1:
        # Exports that were joined end to end repeat the header.
        repeats = _rows_equal_to(dialect.head[layout.first_row - 1], columns)
        if len(repeats):
            kept = np.delete(np.arange(len(lines)), repeats)
            columns = [column.take(from_numpy(kept)) for column in columns]
            lines = lines[kept]
    cells = [Cells(name, columns[position], position) for position, name in enumerate(layout.names)]
    return RawTable(
        origin, cells, lines, delimiter=dialect.delimiter, aligned=dialect.aligned, notes=notes
    )


def _content(path: Path, settings: ReadSettings) -> bytes:
    """Return the file's content in UTF-8, with a line feed after each line."""
    content = read_bytes(path)
    if settings.encoding != "utf-8" or content.startswith(BOM_UTF8) or not is_utf8(content):
        content = in_utf8(path, content, settings.encoding)
    if b"\0" in content:
        raise InputError(
            f"{path} is not a text table; save it as CSV in UTF-8, or if it is UTF-16 without a "
            'byte order mark, set encoding = "utf-16le"'
        )
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content if content.endswith(b"\n") else content + b"\n"


def _with_row_names(
    origin: str, layout: HeaderLayout, dialect: Dialect, records: Records, settings: ReadSettings
) -> HeaderLayout:
    """Add the unnamed first column that R's `write.table` leaves out of the header."""
    width = len(layout.names)
    rows = dialect.head[layout.first_row :]
    if not settings.header or settings.columns or dialect.usual_width != width + 1:
        return layout
    full = [row for row in rows if len(row) == width + 1]
    has_last_cells = any(row[-1].strip() for row in full)
    has_distinct_names = len({row[0] for row in full}) == len(full)
    header = dialect.head[layout.titles]
    if len(header) != width or not header[0].strip() or not (has_last_cells and has_distinct_names):
        return layout
    # The missing name could as well be the last. R shows itself by quoting all its names.
    is_quoted = matches(records.text[layout.titles : layout.first_row + 1], '^"').all()
    if not is_quoted and "" not in settings.id:
        line = dialect.lines[dialect.head.index(full[0])]
        raise InputError(
            f"{origin}, line {line}: {width} cells belong here, not {width + 1}; "
            'if each row starts with its name, as R writes it, set id = "" (--id "")'
        )
    return replace(layout, names=["", *layout.names])


def _footer_length(body: Records, dialect: Dialect, width: int) -> int:
    """Return how many of the last records are a footer."""
    tail = body[-HEAD_ROWS:]
    if not tail or lengths_of(tail.text)[-1] > MAX_CELL_LENGTH:
        return 0
    texts = [text.strip("\n") for text in tail.text.to_pylist()]
    # The csv module refuses longer cells, and of a long row only the first cell counts.
    rows = [
        next(csv.reader([text[:MAX_CELL_LENGTH]], delimiter=dialect.delimiter)) for text in texts
    ]
    ends = tail.lines + [text.count("\n") for text in texts]
    gaps = [False, *(tail.lines[1:] > ends[:-1] + 1)]
    return count_footer_rows(rows, gaps, width)


def _split(origin: str, body: Records, dialect: Dialect, width: int) -> list[pa.ChunkedArray]:
    """Return the records' cells, as `width` columns of strings."""
    longest = int(lengths_of(body.text).max())
    if longest > _MAX_ROW_BYTES:
        line = body.lines[lengths_of(body.text).argmax()]
        raise InputError(
            f"{origin}, line {line}: the row is longer than the limit of {_MAX_ROW_BYTES:,} bytes"
        )
    block_bytes = _BLOCK_BYTES + 2 * longest
    try:
        return _parse(body.text, dialect.delimiter, width, block_bytes)
    except pa.ArrowInvalid:
        text = _fitted(origin, body, dialect.delimiter, width)
        return _parse(text, dialect.delimiter, width, block_bytes)


def _parse(text: pa.Array, delimiter: str, width: int, block_bytes: int) -> list[pa.ChunkedArray]:
    """Split rows into `width` columns, or raise `ArrowInvalid` if a row has another width."""
    names = [str(position) for position in range(width)]
    content = bytes_of(text)
    string = pa.string() if len(content) < 2**31 - 1 else pa.large_string()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=names, block_size=block_bytes, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, string), check_utf8=False),
    )
    return list(table.columns)


def _fitted(origin: str, body: Records, delimiter: str, width: int) -> pa.Array:
    """Return the records without the empty cells beyond `width`.

    Any other misfit is an `InputError`.
    """
    blank_cells = rf'(?:{re.escape(delimiter)}\s*(?:" *"\s*)?)*\n*$'
    trimmed = pc.replace_substring_regex(body.text, blank_cells, "", max_replacements=1)
    present = count_cells(body.text, delimiter)
    filled = count_cells(trimmed, delimiter)
    if (misfit := (present < width) | (filled > width)).any():
        row = np.argmax(misfit)
        raise InputError(
            f"{origin}, line {body.lines[row]}: {width} cells belong here, not {present[row]}"
        )
    mark, feed, nothing = strings([delimiter, "\n", ""])
    padding = pc.binary_repeat(mark, from_numpy(width - filled))
    return pc.binary_join_element_wise(trimmed, padding, feed, nothing)


def _rows_equal_to(header: list[str], columns: list[pa.Array]) -> Ints:
    """Return the rows whose cells are those of `header`."""
    names = [name.strip(_AROUND_A_NAME) for name in header]
    if names[0] and not may_hold(columns[0], [names[0]]):
        return np.empty(0, np.int64)
    rows = np.flatnonzero(flags(pc.match_substring(columns[0], names[0])))
    for name, column in zip(names, columns, strict=False):
        cells = pc.utf8_trim(column.take(from_numpy(rows)), _AROUND_A_NAME)
        rows = rows[is_among(cells, [name])]
    return rows

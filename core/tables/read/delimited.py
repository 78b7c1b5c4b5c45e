"""CSV and its relatives."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.files import read_text
from vertree.core.tables.read.raw import (
    HEAD_ROWS,
    MAX_CELL_LENGTH,
    Cells,
    RawTable,
    find_layout,
    holds,
    named_in,
)

# The comma is last because it also occurs inside numbers.
DELIMITERS = "\t;|,"
_CELLS_PER_BLOCK = 500_000

NumberedRow = tuple[int, list[str]]


def read_delimited(path: Path, settings: ReadSettings) -> RawTable:
    content = read_text(path, settings.encoding).encode()
    if b"\0" in content:
        raise InputError(f"{path} is not a text table; save it as CSV in UTF-8")
    delimiter = max(DELIMITERS, key=lambda choice: _fitness(path, content, choice, settings))
    records = _records(path, content, delimiter)
    head = list(islice(records, HEAD_ROWS))
    layout = find_layout(str(path), [row for _, row in head], settings)
    width = len(layout.names)
    header = head[layout.first_row - 1][1] if layout.first_row > layout.titles else None
    body = chain(head[layout.first_row :], records)
    blocks, lines = [pa.array([], pa.large_string())], []
    while block := list(islice(body, _CELLS_PER_BLOCK // width)):
        cells: list[str] = []
        for line, row in block:
            if row == header:  # Exports that were joined end to end repeat it.
                continue
            if len(row) != width and (len(row) < width or "".join(row[width:]).strip()):
                raise InputError(f"{path}, line {line}: {width} cells belong here, not {len(row)}")
            cells += row[:width]
            lines.append(line)
        blocks.append(pa.array(cells, pa.large_string()))
    columns = []
    for position, name in enumerate(layout.names):
        pieces = [block.take(np.arange(position, len(block), width)) for block in blocks]
        columns.append(Cells(name, pa.concat_arrays(pieces), position))
    notes = layout.notes(str(path))
    return RawTable(str(path), columns, np.array(lines, int), delimiter=delimiter, notes=notes)


def _records(path: Path, content: bytes, delimiter: str) -> Iterator[NumberedRow]:
    """The rows that are not empty, each with the line on which it starts."""
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if reader.line_num > line and _swallowed_rows(row, delimiter):
                raise InputError(f"{path}, line {line}: a quotation mark is never closed")
            if any(map(str.strip, row)):
                yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{path}, line {line}: a cell is longer than the limit of {MAX_CELL_LENGTH:,} "
            "characters, or a quotation mark is never closed"
        ) from None


def _swallowed_rows(row: list[str], delimiter: str) -> bool:
    """Whether the later lines of some cell look like the table's own rows."""
    for cell in row:
        later = cell.splitlines()[1:]
        if later and all(line.count(delimiter) >= max(len(row) - 1, 1) for line in later):
            return True
    return False


def _fitness(
    path: Path, content: bytes, delimiter: str, settings: ReadSettings
) -> tuple[bool, bool, float]:
    """How well a delimiter explains the first rows: by the header, then by even widths."""
    head: list[list[str]] = []
    try:
        for _, row in islice(_records(path, content, delimiter), HEAD_ROWS):
            head.append(row)
    except InputError:
        pass  # The rows before a fault still count, and reading proper reports it.
    if not head:
        return False, False, 0
    width, count = Counter(map(len, reversed(head))).most_common(1)[0]
    wanted = named_in(settings)
    evenness = min(count / len(head), 0.75) if width > 1 else 0
    has_header = any(holds(row, wanted) for row in head)
    return has_header, width > 1 and evenness >= 0.5, evenness

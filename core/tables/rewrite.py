"""A table's file with some cells copied over others, and every other cell as it was."""

import re
from collections.abc import Mapping
from copy import copy
from io import BytesIO
from itertools import accumulate, islice
from pathlib import Path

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

_ARFF_CELL = r"""[ \t]*('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^,\s%]*)[ \t]*,?"""


def rewritten(path: Path, settings: ReadSettings, edits: Mapping[tuple[int, str], int]) -> bytes:
    """`edits` names each cell by its row, counted as the reader counts, and its column's name."""
    raw, content = tidied(read_raw(path, settings)), read_bytes(path)
    copies = {(row, raw.find(name).position): donor for (row, name), donor in edits.items()}
    if format_of(path) == "parquet":
        content = _parquet(content, raw, copies)
    elif format_of(path) == "excel":
        content = _excel(content, raw, copies)
    else:
        text, codec = decode(path, content, settings.encoding)
        content = encode_like(content, _text(text, raw, copies), codec)
    return packed_like(path, content)


def _text(text: str, raw: RawTable, copies: Copies) -> str:
    line_starts = [0, *accumulate(map(len, re.findall(r"[^\r\n]*(?:\r\n|\r|\n)", text)))]
    mark = re.escape(raw.delimiter or "")
    pattern = re.compile(rf'( *(?:"(?:[^"]|"")*")?[^{mark}\r\n]*){mark}?' if mark else _ARFF_CELL)

    def span(row: int, position: int) -> tuple[int, int]:
        found = pattern.finditer(text, line_starts[raw.lines[row] - 1])
        cells = list(islice(found, position + 1))
        if not mark and cells[0][1].startswith("{"):
            raise InputError(f"{raw.origin} is sparse ARFF, whose cells cannot be edited in place")
        return cells[-1].span(1)

    pieces, done = [], 0
    for (row, position), donor in sorted(copies.items()):
        start, end = span(row, position)
        pieces += [text[done:start], text[slice(*span(donor, position))]]
        done = end
    return "".join([*pieces, text[done:]])


def _excel(content: bytes, raw: RawTable, copies: Copies) -> bytes:
    import openpyxl

    # Formulas become their values. Saving would otherwise drop those values.
    book = openpyxl.load_workbook(BytesIO(content), data_only=True)
    sheet = book[raw.sheet or ""]
    donors = {cell: copy(sheet.cell(raw.lines[row], cell[1] + 1)) for cell, row in copies.items()}
    for (row, position), donor in donors.items():
        cell = sheet.cell(raw.lines[row], position + 1)
        cell.value = donor.value
        cell.data_type, cell.number_format = donor.data_type, donor.number_format
    book.save(output := BytesIO())
    return output.getvalue()


def _parquet(content: bytes, raw: RawTable, copies: Copies) -> bytes:
    import pyarrow.parquet as pq

    table = pq.read_table(pa.BufferReader(content))
    for position in {position for _, position in copies}:
        order = np.arange(len(table))
        for (row, own), donor in copies.items():
            order[row] = donor if own == position else order[row]
        table = table.set_column(
            position, table.field(position), table.column(position).take(order)
        )
    pq.write_table(table, output := BytesIO())
    return output.getvalue()

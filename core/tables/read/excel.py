"""Excel workbooks."""

import re
import zipfile
from collections.abc import Iterator
from datetime import date, time, timedelta
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.files import read_bytes, refuse_if_huge
from vertree.core.tables.read.raw import HEAD_ROWS, Cells, RawTable, find_layout, holds, named_in
from vertree.core.tables.table import number_text


def read_excel(path: Path, settings: ReadSettings) -> RawTable:
    import openpyxl

    content = BytesIO(read_bytes(path))
    try:
        refuse_if_huge(path, sum(part.file_size for part in zipfile.ZipFile(content).infolist()))
        book = openpyxl.load_workbook(content, read_only=True, data_only=True)
        sheet = _choose_sheet(path, book, settings)
        blanks: set[str] = set()
        records = list(_sheet_rows(sheet, blanks))
        if blanks:
            _refuse_bare_formulas(path, openpyxl.load_workbook(content, True)[sheet.title], blanks)
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError):
        raise InputError(f"{path} is not an Excel workbook, or is damaged or encrypted") from None
    head = [list(map(_cell_text, row)) for _, row in records[:HEAD_ROWS]]
    layout = find_layout(str(path), head, settings)
    body, width = records[layout.first_row :], len(layout.names)
    for line, row in body:
        if any(_cell_text(value).strip() for value in row[width:]):
            raise InputError(f"{path}, row {line}: a cell lies beyond the last column's name")
    columns = [
        Cells(name, _excel_column([row[at] if at < len(row) else None for _, row in body]), at)
        for at, name in enumerate(layout.names)
    ]
    lines = np.array([line for line, _ in body], int)
    notes = layout.notes(str(path))
    return RawTable(str(path), columns, lines, "row", sheet=sheet.title, notes=notes)


def _choose_sheet(path: Path, book: Any, settings: ReadSettings) -> Any:
    if settings.sheet is not None:
        if settings.sheet not in book.sheetnames:
            hint = suggestion(settings.sheet, book.sheetnames)
            raise InputError(f"{path} has no sheet {quoted(settings.sheet)}; {hint}")
        return book[settings.sheet]
    fitting = [
        sheet
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
        and any(
            holds(list(map(_cell_text, row)), named_in(settings))
            for _, row in islice(_sheet_rows(sheet, set()), HEAD_ROWS)
        )
    ]
    if len(fitting) > 1:
        names = ", ".join(quoted(sheet.title) for sheet in fitting)
        raise InputError(f"{path} has a table on several sheets ({names}); set sheet to one")
    return (fitting or book.worksheets)[0]


def _refuse_bare_formulas(path: Path, sheet: Any, blanks: set[str]) -> None:
    """A script writes formulas without their results, which would pass for missing values."""
    sheet.reset_dimensions()
    for cell in (cell for cells in sheet.iter_rows() for cell in cells):
        if cell.data_type == "f" and cell.coordinate in blanks:
            raise InputError(
                f"{path}, cell {cell.coordinate}: the formula has no stored result; "
                "open the workbook in a spreadsheet program and save it"
            )


def _sheet_rows(sheet: Any, blanks: set[str]) -> Iterator[tuple[int, list[object]]]:
    """Adds to `blanks` the cells that the file lists without a value."""
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the table short.
    for line, cells in enumerate(sheet.iter_rows(), 1):
        empty = (cell for cell in cells if cell.value is None and cell.data_type == "n")
        blanks.update(cell.coordinate for cell in empty if hasattr(cell, "coordinate"))
        row = [_cell_value(cell) for cell in cells]
        if any(_cell_text(value).strip() for value in row):
            yield line, row


def _cell_value(cell: Any) -> object:
    if isinstance(cell.value, int) and re.fullmatch("00+", cell.number_format or ""):
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return number_text(value)
    if isinstance(value, date | time | timedelta):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _excel_column(values: list[object]) -> pa.Array:
    if all(value is None or type(value) in (int, float) for value in values):
        return pa.array([None if v is None else float(str(v)) for v in values], pa.float64())
    return pa.array(list(map(_cell_text, values)), pa.large_string())

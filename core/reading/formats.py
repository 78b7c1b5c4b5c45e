"""Each supported format, read into a `Grid` by that format's library."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, time, timedelta
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.files import read_bytes, read_text, refuse_if_huge
from vertree.core.reading.delimited import read_delimited
from vertree.core.reading.grid import HEAD_ROWS, Cells, Grid, find_layout, holds, named_in
from vertree.core.settings import ReadSettings
from vertree.core.table import number_text

_ARFF_ATTRIBUTE = re.compile(
    r"""\s*@attribute\s+('(?:\\.|[^'])*'|"(?:\\.|[^"])*"|[^\s{]+)\s*(\{.*\}|\w+)""", re.IGNORECASE
)
_ARFF_KINDS: dict[str, Any] = {
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "date": "date",
    "string": None,
}


def format_of(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path}: this kind of workbook is not supported; save it as .xlsx")
    known = {".xlsx": "excel", ".xlsm": "excel", ".parquet": "parquet", ".pq": "parquet"}
    return {**known, ".arff": "arff"}.get(suffix, "delimited")


def read_grid(path: Path, settings: ReadSettings) -> Grid:
    readers = {
        "delimited": read_delimited,
        "excel": _read_excel,
        "parquet": _read_parquet,
        "arff": _read_arff,
    }
    return readers[format_of(path)](path, settings)


def grid_of_arrow(origin: str, table: pa.Table) -> Grid:
    columns = []
    for position, (name, chunks) in enumerate(zip(table.column_names, table.columns, strict=True)):
        data = chunks.combine_chunks()
        if pa.types.is_dictionary(data.type):
            categories = tuple(data.dictionary.cast(pa.string()).to_pylist())
            text = data.dictionary_decode().cast(pa.large_string())
            # Writers also use a dictionary just to save space; only an ordered one is a list.
            declared = categories if data.type.ordered else ()
            columns.append(Cells(name, text, position, "category", declared))
        else:
            columns.append(Cells(name, data, position))
    return Grid(origin, columns, np.arange(1, table.num_rows + 1), "row")


def _read_parquet(path: Path, settings: ReadSettings) -> Grid:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(read_bytes(path)))
        shape = file.metadata
        groups = map(shape.row_group, range(shape.num_row_groups))
        stored = sum(group.total_byte_size for group in groups)
        refuse_if_huge(path, max(stored, 8 * shape.num_rows * shape.num_columns))
        table = file.read()
    except (pa.ArrowException, OSError):
        raise InputError(f"{path} is not a Parquet file, or is damaged") from None
    grid = grid_of_arrow(str(path), table)
    return replace(
        grid, columns=[it for it in grid.columns if not it.name.startswith("__index_lev")]
    )


def _read_arff(path: Path, settings: ReadSettings) -> Grid:
    import arff

    lines = re.split(r"\r\n|\r|\n", read_text(path))
    kinds, numbers, in_data = [], [], False
    for index, line in enumerate(lines):
        if in_data:
            if line.strip() and not line.lstrip().startswith("%"):
                numbers.append(index + 1)
        elif attribute := _ARFF_ATTRIBUTE.match(line):
            # The library would cut 1.5 to 1 in an integer column and round long IDs, so it is
            # asked for text, and the declared type is applied with every other format's.
            name, declared = attribute.groups()
            kinds.append(_ARFF_KINDS.get(declared.lower(), "category"))
            as_text = "string" if declared.lower() in _ARFF_KINDS else declared
            lines[index] = f"@attribute {name} {as_text}"
        else:
            lines[index] = " ".join(line.split())
            in_data = lines[index].lower().startswith("@data")
    try:
        content = arff.load(lines)
    except arff.ArffException as error:
        fault = {
            "BadNominalValue": "a value that its attribute does not declare",
            "BadDataFormat": "the wrong number of values",
            "BadAttributeName": "an attribute declared twice",
        }.get(type(error).__name__, "not valid ARFF")
        raise InputError(f"{path}, line {error.line}: {fault}") from None
    columns = [
        Cells(
            name,
            pa.array([row[position] for row in content["data"]], pa.large_string()),
            position,
            kind,
            tuple(filter(None, values)) if kind == "category" else (),
        )
        for position, ((name, values), kind) in enumerate(
            zip(content["attributes"], kinds, strict=True)
        )
    ]
    return Grid(str(path), columns, np.array(numbers, int))


def _read_excel(path: Path, settings: ReadSettings) -> Grid:
    import openpyxl

    content = BytesIO(read_bytes(path))
    try:
        refuse_if_huge(path, sum(part.file_size for part in zipfile.ZipFile(content).infolist()))
        book = openpyxl.load_workbook(content, read_only=True, data_only=True)
        sheet = _choose_sheet(path, book, settings)
        records = list(_sheet_rows(sheet))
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
    return Grid(str(path), columns, lines, "row", sheet=sheet.title, notes=notes)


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
            for _, row in islice(_sheet_rows(sheet), HEAD_ROWS)
        )
    ]
    if len(fitting) > 1:
        names = ", ".join(quoted(sheet.title) for sheet in fitting)
        raise InputError(f"{path} has a table on several sheets ({names}); set sheet to one")
    return (fitting or book.worksheets)[0]


def _sheet_rows(sheet: Any) -> Iterator[tuple[int, list[object]]]:
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the table short.
    for line, cells in enumerate(sheet.iter_rows(), 1):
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

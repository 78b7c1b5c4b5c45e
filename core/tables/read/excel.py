"""The table in a workbook: which sheet it is on, where it starts, and what merged cells mean."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tables.read.arrow import distinct, floats, from_numpy, lengths_of, strings
from vertree.core.tables.read.footers import count_footer_rows
from vertree.core.tables.read.layout import HEAD_ROWS, find_layout, holds, named_in
from vertree.core.tables.read.raw import Cells, RawTable
from vertree.core.tables.read.workbook import Sheet, load_workbook
from vertree.core.tables.read.workbook_process import EMPTY, NUMBER
from vertree.core.tables.read.workbook_xml import Area
from vertree.core.tables.table import number_text


def read_excel(path: Path, settings: ReadSettings) -> RawTable:
    """Read the table in an .xlsx, .xlsm, .xls, .xlsb or .ods file.

    A column of numbers is float64, with NaN for gaps. Any other is text, with dates as 2024-01-31
    and errors as #DIV/0!. `lines` and each `position` are the sheet's own rows and columns.
    """
    sheet = _choose_sheet(path, settings)
    if sheet.bare_formula:
        raise InputError(
            f"{path}, {sheet.bare_formula}: the formula has no stored result; "
            "open the workbook in a spreadsheet program and save it"
        )
    filled = _filled(sheet)
    rows = np.flatnonzero(filled.any(axis=1))
    # Merged cells are filled only after this, or a title across the table would pass for a header.
    layout = find_layout(str(path), _head(sheet), settings)
    names = layout.names
    body = rows[layout.first_row :]
    notes = layout.notes(str(path))
    areas = _merged_areas(path, sheet)
    if settings.header and not settings.columns:
        last_row, names = _header(sheet, areas, rows[layout.first_row - 1], names)
        body = body[body > last_row]
    width = len(names) - sheet.left
    if (beyond := filled[body, width:].any(axis=1)).any():
        line = sheet.top + body[beyond][0] + 1
        raise InputError(f"{path}, row {line}: a cell lies beyond the last column's name")
    if len(captions := np.intersect1d(body, _captions(sheet, areas, filled))):
        body = np.setdiff1d(body, captions)
        notes.append(
            f"{path}: left out {len(captions):,} row(s) with only a text merged across columns, "
            f"such as row {sheet.top + captions[0] + 1}"
        )
    for top, left, bottom, right in areas:
        for grid in (sheet.codes, sheet.numbers):
            grid[top : bottom + 1, left : right + 1] = grid[top, left]
    tail = body[-HEAD_ROWS:]
    gaps = [False, *(np.diff(tail) > 1)]
    if count := count_footer_rows([row[:width] for row in _texts(sheet, tail)], gaps, width):
        line = sheet.top + body[-count] + 1
        notes.append(f"{path}: left out {count} footer row(s), from row {line}")
        body = body[:-count]
    columns = [
        Cells(name, _column(sheet, body, position - sheet.left), position)
        for position, name in enumerate(names)
        if position >= sheet.left
    ]
    return RawTable(str(path), columns, sheet.top + body + 1, "row", sheet=sheet.name, notes=notes)


def _choose_sheet(path: Path, settings: ReadSettings) -> Sheet:
    book = load_workbook(path, settings.sheet)
    wanted = named_in(settings)
    if settings.sheet is not None and settings.sheet not in book.visible + book.hidden:
        hint = suggestion(settings.sheet, book.visible + book.hidden)
        raise InputError(f"{path} has no sheet {quoted(settings.sheet)}; {hint}")
    fitting = [sheet for sheet in book.sheets if any(holds(row, wanted) for row in _head(sheet))]
    if len(fitting) > 1:
        names = ", ".join(quoted(sheet.name) for sheet in fitting)
        raise InputError(f"{path} has a table on several sheets ({names}); set sheet to one")
    if not fitting and book.hidden and settings.sheet is None:
        columns = " and ".join(quoted(name) for name in (*settings.id, settings.label) if name)
        raise InputError(
            f"{path} has no visible sheet with {columns if wanted else 'a table'}; to read a "
            f"hidden one, such as {quoted(book.hidden[0])}, set sheet to its name"
        )
    if not book.sheets:
        raise InputError(f"{path} is empty")
    return (fitting or book.sheets)[0]


def _filled(sheet: Sheet) -> Flags:
    """Return (rows, columns) bool that tells which cells hold more than white space."""
    has_text = lengths_of(pc.utf8_trim_whitespace(sheet.texts)) > 0
    # The code `NUMBER` is -1, and so picks the last flag.
    return np.asarray(np.append(has_text, True)[sheet.codes])


def _head(sheet: Sheet) -> list[list[str]]:
    """Return the first rows that are not empty, as text, from the sheet's column A."""
    rows = np.flatnonzero(_filled(sheet).any(axis=1))[:HEAD_ROWS]
    return [[""] * sheet.left + row for row in _texts(sheet, rows)]


def _texts(sheet: Sheet, rows: Ints) -> list[list[str]]:
    """Return the cells in the given `rows` of the sheet's grids, as text."""
    codes = sheet.codes[rows]
    used = np.unique(codes[codes != NUMBER])
    text_of = dict(zip(used.tolist(), sheet.texts.take(from_numpy(used)).to_pylist(), strict=True))
    return [
        [
            number_text(number) if code == NUMBER else text_of[code]
            for code, number in zip(row_codes.tolist(), row_numbers.tolist(), strict=True)
        ]
        for row_codes, row_numbers in zip(codes, sheet.numbers[rows], strict=True)
    ]


def _merged_areas(path: Path, sheet: Sheet) -> list[Area]:
    """Return the merged areas that hold a value, in the coordinates of the sheet's grids."""
    height, width = sheet.codes.shape
    areas = []
    for top, left, bottom, right in sheet.merged:
        top = top - sheet.top
        bottom = min(bottom - sheet.top, height - 1)
        left = left - sheet.left
        right = min(right - sheet.left, width - 1)
        if 0 <= top <= bottom and 0 <= left <= right and sheet.codes[top, left] != EMPTY:
            areas.append((top, left, bottom, right))
    areas = sorted(set(areas))
    covered = sum((bottom - top + 1) * (right - left + 1) for top, left, bottom, right in areas)
    if covered > 2 * sheet.codes.size:
        raise InputError(f"{path} is damaged: its merged cells overlap")
    return areas


def _header(sheet: Sheet, areas: list[Area], row: int, names: list[str]) -> tuple[int, list[str]]:
    """Return the last row and the names of a header that merged cells may spread over several rows.

    `row` is one of its rows, with `names` in it. Each column is called by its lowest text.
    """
    spanning = [area for area in areas if area[0] <= row <= area[2] and area[0] < area[2]]
    if not spanning:
        return row, names
    first = min(area[0] for area in spanning)
    last = max(area[2] for area in spanning)
    names = [""] * (sheet.left + sheet.codes.shape[1])
    for row_offset, column in np.argwhere(sheet.codes[first : last + 1] != EMPTY).tolist():
        code = sheet.codes[first + row_offset, column]
        number = sheet.numbers[first + row_offset, column]
        names[sheet.left + column] = (
            number_text(number) if code == NUMBER else sheet.texts[int(code)].as_py()
        )
    while not names[-1]:
        names.pop()
    return last, names


def _captions(sheet: Sheet, areas: list[Area], filled: Flags) -> Ints:
    """Return the rows that hold only one text merged across columns, as a section's title does."""
    counts = filled.sum(axis=1)
    return np.array(
        [
            top
            for top, left, _, right in areas
            if left < right and counts[top] == 1 and sheet.codes[top, left] != NUMBER
        ],
        int,
    )


def _column(sheet: Sheet, rows: Ints, column: int) -> pa.Array:
    codes = sheet.codes[rows, column]
    numbers = sheet.numbers[rows, column]
    is_number = codes == NUMBER
    if (is_number | (codes == EMPTY)).all():
        return from_numpy(numbers)
    used_texts, text_places = distinct(from_numpy(codes[~is_number]))
    used_numbers, number_places = distinct(from_numpy(numbers[is_number]))
    codes[~is_number] = text_places
    codes[is_number] = number_places + len(used_texts)
    spelled = strings(map(number_text, floats(used_numbers).tolist()))
    # The number 7 and the text 7 become one entry.
    entries = pa.concat_arrays([sheet.texts.take(used_texts), spelled]).dictionary_encode()
    return entries.take(from_numpy(codes))

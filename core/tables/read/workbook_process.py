"""The program that runs python-calamine, in a process of its own with limits.

calamine allocates the whole rectangle around a sheet's cells, and copies a shared string into each
cell that uses it. A file of a few kilobytes can so make it abort its process, and a damaged one
can make it panic. Only this process is lost then. It imports little, so that it starts quickly.

Arguments: the path, the bytes of memory and CPU-seconds allowed, and as JSON the sheet or null.
Standard input: the content. Standard output: a line of JSON with the names of the `visible` and
`hidden` sheets; then, for the sheet asked for or else for each visible one, a line of JSON, an
int32 code for each cell, row by row, and a float64 for each cell whose code is `NUMBER`. Any other
code is a position in the sheet's `texts`. Failure is told by the exit status.
"""

import json
import re
import resource
import struct
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from itertools import chain, count, islice
from typing import Any, BinaryIO

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
    load_workbook,
)

from vertree.core.tables.read.workbook_xml import examine

NUMBER = -1
EMPTY = 0
"""The code of an empty cell."""
DAMAGED, ENCRYPTED, TOO_LARGE = 3, 4, 5
"""The exit statuses that tell why a workbook could not be loaded."""

_BLOCK_CELLS = 8192
_SIGNS_OF_SIZE = "Cell limit exceeded|number overflow|PyObject pointer is null"


def _main(path: str, memory: str, seconds: str, asked: str) -> int:
    # A core dump would hold the user's data.
    limits = {resource.RLIMIT_CORE: "0", resource.RLIMIT_AS: memory, resource.RLIMIT_CPU: seconds}
    for kind, limit in limits.items():
        with suppress(ValueError):  # A lower limit is in force already.
            resource.setrlimit(kind, (int(limit), int(limit)))
    try:
        _write_workbook(path, sys.stdin.buffer.read(), json.loads(asked), sys.stdout.buffer)
    except PasswordError:
        return ENCRYPTED
    except BaseException as error:  # A panic in Rust is not an `Exception`.
        too_large = isinstance(error, MemoryError) or re.search(_SIGNS_OF_SIZE, str(error))
        return TOO_LARGE if too_large else DAMAGED
    return 0


def _write_workbook(path: str, content: bytes, asked: str | None, output: BinaryIO) -> None:
    try:
        book = load_workbook(BytesIO(content))
    except CalamineError:
        load_workbook(path)  # Given a name, calamine tells the cause, such as a password.
        raise
    sheets = [entry for entry in book.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
    visible = [entry.name for entry in sheets if entry.visible == SheetVisibleEnum.Visible]
    hidden = [entry.name for entry in sheets if entry.visible != SheetVisibleEnum.Visible]
    _write_json({"visible": visible, "hidden": hidden}, output)
    names = visible if asked is None else [entry.name for entry in sheets if entry.name == asked]
    findings = examine(content, names)
    if findings and findings.mended_copy:
        book = load_workbook(BytesIO(findings.mended_copy))
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=findings is None)
        if not sheet.start:
            continue
        if findings:
            merged = findings.merged.get(name, [])
            bare_formula = findings.bare_formulas.get(name)
        else:
            merged = [first + last for first, last in sheet.merged_cell_ranges]
            bare_formula = None
        texts, codes, numbers = _encoded(sheet, sheet.start[0])
        description = {
            "name": name,
            "corner": sheet.start,
            "shape": (sheet.height, sheet.width),
            "texts": texts,
            "merged": merged,
            "bare_formula": bare_formula,
        }
        _write_json(description, output)
        output.writelines([*codes, *numbers])
        del sheet


def _write_json(value: object, output: BinaryIO) -> None:
    output.write(json.dumps(value, ensure_ascii=False).encode() + b"\n")


def _encoded(sheet: CalamineSheet, top: int) -> tuple[list[str], list[bytes], list[bytes]]:
    """Return a sheet's distinct texts, and its codes and numbers in blocks."""
    code_of: dict[Any, int] = defaultdict(count(EMPTY + 1).__next__, {"": EMPTY})
    codes = []
    numbers = []
    # The rows start at the top of the sheet, but the columns at the first that is used.
    rows: Iterator[Any] = islice(sheet.iter_rows(preserve_errors=True), top, None)
    while cells := list(chain.from_iterable(islice(rows, _BLOCK_CELLS // sheet.width + 1))):
        block_codes = []
        block_numbers = []
        for cell in cells:
            kind = type(cell)
            if kind is float or kind is int:
                block_codes.append(NUMBER)
                block_numbers.append(cell)
            else:
                block_codes.append(code_of[cell.value if kind is CellError else cell])
        codes.append(struct.pack(f"{len(block_codes)}i", *block_codes))
        numbers.append(struct.pack(f"{len(block_numbers)}d", *block_numbers))
    texts = [
        value if type(value) is str else str(value).removesuffix(" 00:00:00") for value in code_of
    ]
    return texts, codes, numbers


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))

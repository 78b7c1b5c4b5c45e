"""Loading a workbook's sheets as grids, by way of `workbook_process`."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertree.core.errors import InputError, VertreeError, printable
from vertree.core.system.arrays import Floats
from vertree.core.system.files import read_bytes
from vertree.core.system.memory import available_memory
from vertree.core.tables.read import workbook_process
from vertree.core.tables.read.arrow import strings
from vertree.core.tables.read.expansion import allowed_bytes
from vertree.core.tables.read.workbook_process import DAMAGED, ENCRYPTED, NUMBER, TOO_LARGE
from vertree.core.tables.read.workbook_xml import Area

_WORKING_MEMORY = 2
"""What calamine may take, as a multiple of what the finished cells may."""
_BYTES_PER_CPU_SECOND = 80e6
"""With this, a megabyte of file gets 5 seconds, where an ordinary one needs about 0.1."""


@dataclass(frozen=True)
class Sheet:
    """The smallest rectangle around a sheet's values."""

    name: str
    top: int
    """The number of empty rows above the rectangle."""
    left: int
    """The number of empty columns to the left of the rectangle."""
    codes: NDArray[np.int32]
    """(rows, columns): `NUMBER`, or else a position in `texts`."""
    numbers: Floats
    """(rows, columns), and NaN where the code is not `NUMBER`."""
    texts: pa.Array
    merged: list[Area]
    bare_formula: str | None
    """Words that point to the first formula without a stored result."""


@dataclass(frozen=True)
class Workbook:
    """The names of a workbook's worksheets, and the ones that were loaded and are not empty."""

    visible: list[str]
    hidden: list[str]
    sheets: list[Sheet]


def load_workbook(path: Path, sheet: str | None) -> Workbook:
    """Load the sheet of this name if there is one, or for None every visible sheet."""
    output = BytesIO(_run_process(path, sheet))
    book = Workbook(**json.loads(output.readline()), sheets=[])
    while line := output.readline():
        about = json.loads(line)
        height, width = about["shape"]
        codes = np.empty((height, width), np.int32)
        output.readinto(codes.data)
        is_number = codes == NUMBER
        numbers = np.full(codes.shape, np.nan)
        numbers[is_number] = np.frombuffer(output.read(8 * int(is_number.sum())))
        texts = strings(about["texts"])
        top, left = about["corner"]
        merged = about["merged"]
        bare_formula = about["bare_formula"]
        book.sheets.append(
            Sheet(about["name"], top, left, codes, numbers, texts, merged, bare_formula)
        )
    return book


def _run_process(path: Path, sheet: str | None) -> bytes:
    content = read_bytes(path)
    allowed = allowed_bytes(path.stat().st_size)
    memory = min(_WORKING_MEMORY * allowed, available_memory())
    seconds = round(allowed / _BYTES_PER_CPU_SECOND)
    arguments = [str(path), str(memory), str(seconds), json.dumps(sheet)]
    # The process finds modules where this one does, and not in the working directory.
    search_path = os.pathsep.join(filter(None, sys.path))
    done = subprocess.run(
        [sys.executable, "-P", "-m", workbook_process.__name__, *arguments],
        input=content,
        capture_output=True,
        env=os.environ | {"PYTHONPATH": search_path, "RUST_BACKTRACE": "0"},
    )
    if done.returncode == ENCRYPTED:
        raise InputError(f"{path} has a password; save a copy without one")
    if done.returncode == DAMAGED:
        raise InputError(
            f"{path} is not a workbook, or is damaged; if a spreadsheet program opens it, "
            "save it from there as .xlsx"
        )
    if done.returncode == TOO_LARGE or done.returncode < 0:
        raise InputError(
            f"{path} needs more than the limit of {memory / 1e6:,.0f} MB and {seconds:,} seconds "
            "to load; delete any cells far from the table and long texts that repeat, "
            "or save the table as Parquet"
        )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise VertreeError(f"the process that loads {path} failed: {printable(cause)}")
    return done.stdout

"""Reading and typing a workbook, beside python-calamine alone. Ratios come from one run.

python benchmarks/workbooks.py [ROWS]

Times are CPU-seconds, with those of child processes, and the least of five turns.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
from python_calamine import load_workbook

from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.reader import read_table

TURNS = 5


def write_workbook(path: Path, rows: int) -> None:
    """An ID, 18 columns of numbers with gaps, 9 of categories, a date and a label."""
    random = np.random.default_rng(0)
    numbers = random.normal(50, 20, (18, rows)).round(3)
    columns = [
        range(1, rows + 1),
        *np.where(random.random(numbers.shape) < 0.02, None, numbers).tolist(),
        *random.choice(["north", "south", "east", "west"], (9, rows)).tolist(),
        [date(2020, 1, 1) + timedelta(day) for day in random.integers(1500, size=rows).tolist()],
        random.choice(["yes", "no"], rows).tolist(),
    ]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["id", *(f"x{number}" for number in range(28)), "y"])
    for row in zip(*columns, strict=True):
        sheet.append(row)
    book.save(path)


def calamine(path: Path, merged: bool) -> object:
    """The first sheet as lists of Python values, with or without its merged ranges."""
    return load_workbook(path).get_sheet_by_index(0, load_merged_cells=merged).to_python()


def cpu_seconds(work: Callable[[], object]) -> float:
    """The user and system time of one call."""
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def main(rows: int) -> None:
    """Print vertree's time, and its ratio to each way of calling python-calamine."""
    with tempfile.TemporaryDirectory() as folder:
        write_workbook(path := Path(folder, "table.xlsx"), rows)
        readers = {
            "vertree": partial(read_table, path, ReadSettings(id=("id",), label="y")),
            "python-calamine, values and merged ranges": partial(calamine, path, True),
            "python-calamine, values only": partial(calamine, path, False),
        }
        turns = [[cpu_seconds(work) for work in readers.values()] for _ in range(TURNS)]
    ours, *theirs = np.min(turns, axis=0)
    print(f"{rows:,} × 30 cells: vertree {ours:.2f} s")
    for name, seconds in zip(list(readers)[1:], theirs, strict=True):
        print(f"{name}: {seconds:.2f} s, vertree takes {ours / seconds:.2f}×")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)

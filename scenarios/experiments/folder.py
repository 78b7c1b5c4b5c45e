"""An experiment's folder: its saved cells, and the results of earlier runs."""

import csv
from collections.abc import Collection, Iterable
from itertools import count
from pathlib import Path

from vertree.core.errors import InputError
from vertree.core.model.storage import load_record
from vertree.core.system.files import write_private
from vertree.core.system.folders import writing
from vertree.scenarios.experiments.cells import Cell, CellResult
from vertree.scenarios.reports.html import REPORT_FILE

RESULTS_FILE = "results.csv"
SUMMARY_CSV = "summary.csv"
SUMMARY_LATEX = "summary.tex"
PLOTS = "plots"
_CELLS = "cells"
_EARLIER = "earlier"


def check_folder(out: Path) -> None:
    """Raise `InputError` unless `out` is absent, empty or an experiment's."""
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not (out / _CELLS).is_dir()):
        raise InputError(f"{out} holds other files; choose a new folder, or an experiment's")


def save_cell(out: Path, cell: Cell, outcome: CellResult) -> None:
    """Store a cell's result, under a name that depends on the code that made it."""
    write_private(_path(out, cell, outcome.code), outcome.model_dump_json())


def saved_cell(out: Path, cell: Cell, digests: Iterable[str]) -> CellResult | None:
    """Return the cell's saved result, if it succeeded under code with one of these digests."""
    for digest in digests:
        path = _path(out, cell, digest)
        if path.exists():
            outcome = load_record(path, CellResult)
            if not outcome.error:
                return outcome
    return None


def set_aside(out: Path, reused: Collection[str]) -> Path | None:
    """Move the results and the report to a new folder, if they show a cell that is not `reused`.

    Only results.csv says what each file in `cells/` ran, so it is never simply replaced. Returns
    the new folder, or None if nothing had to move.
    """
    if not (out / RESULTS_FILE).is_file():
        return None
    with (out / RESULTS_FILE).open(encoding="utf-8", errors="replace", newline="") as file:
        listed = {row.get("cell") for row in csv.DictReader(file) if row.get("status") != "failed"}
    if listed <= set(reused):
        return None
    folders = (out / _EARLIER / str(number) for number in count(1))
    folder = next(path for path in folders if not path.exists())
    with writing(folder):
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(mode=0o700)
        for name in (REPORT_FILE, PLOTS, SUMMARY_CSV, SUMMARY_LATEX, RESULTS_FILE):
            if (out / name).exists():
                (out / name).rename(folder / name)
    return folder


def _path(out: Path, cell: Cell, code: str) -> Path:
    return out / _CELLS / f"{cell.key(code)}.json"

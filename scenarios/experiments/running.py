"""Running the cells of a plan that are not yet done, and keeping each as it finishes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from vertree.core.errors import InputError
from vertree.core.model.storage import load_record
from vertree.core.render.summary import Json
from vertree.core.system.files import write_private
from vertree.core.system.progress import Progress
from vertree.core.tables.write import csv_text
from vertree.scenarios.audit.findings import flat_scores
from vertree.scenarios.experiments.cells import MAIN_SETTINGS, Cell, CellResult, cells_of
from vertree.scenarios.experiments.plan import Plan
from vertree.scenarios.experiments.workers import workers_at

RESULTS_FILE = "results.csv"
_CELLS = "cells"
_COSTS = ("network_seconds", "cpu_seconds", "bytes", "rounds", "trips")
_SCORES = ("accuracy", "auc", "kappa", "r2", "rmse")


@dataclass(frozen=True)
class Finished:
    """A cell that has run, whether or not it failed."""

    cell: Cell
    outcome: CellResult
    further_axes: Sequence[str]
    """The settings that the plan's results list beside the main ones."""

    def column(self, key: str) -> str:
        """The column of a setting. A plug-in's option may have the name of another column."""
        taken = key not in MAIN_SETTINGS and key in self.cell.axes() | self._measured
        return f"option_{key}" if taken else key

    @cached_property
    def axes(self) -> Json:
        """What ran, by column of results.csv."""
        further = {self.column(key): self.cell.setting(key) for key in self.further_axes}
        return self.cell.axes() | further

    def row(self) -> Json:
        """The cell's row of results.csv, by column."""
        return self.axes | self._measured

    @cached_property
    def _measured(self) -> Json:
        outcome = self.outcome
        result = self.outcome.result
        cost = result.get("cost", {"seconds": {}, "parties": {}})
        parties = cost["parties"]
        metrics = result.get("metrics", {})
        row = {
            "status": "failed" if outcome.error else "done",
            "seconds": cost["seconds"].get("total"),
            "fit_seconds": cost["seconds"].get("fit"),
            **{key: cost.get(key) for key in _COSTS},
            "peak_memory": max((party["peak_memory"] for party in parties.values()), default=None),
            "equals_pooled": outcome.equals_pooled,
        }
        scores_by_prefix = {
            "": metrics.get("test", {}),
            "alone_": result.get("label_owner_alone", {}).get("test", {}),
            "pooled_": outcome.pooled_metrics,
        }
        if "folds" in self.further_axes:
            scores_by_prefix["cv_"] = metrics.get("cv", {})
        for prefix, scores in scores_by_prefix.items():
            row |= {prefix + key: scores.get(key) for key in _SCORES}
        row |= {key: cost.get(key) for key in ("arithmetic", "matrix_product")}
        row |= flat_scores(outcome.audit) if outcome.audit else {}
        row["error"] = outcome.error
        row["cell"] = self.cell.key(outcome.code)
        row |= {f"{name}_version": version for name, version in outcome.versions.items()}
        row |= {f"cpu_seconds_{name}": party["cpu_seconds"] for name, party in parties.items()}
        return row


def run_plan(
    plan: Plan, out: Path, scheduler: str | None, progress: Progress, rerun: bool = False
) -> tuple[list[Finished], int]:
    """Every cell of the plan, and how many of them were saved in `out` before.

    A saved cell is run again if it failed, if other code made it, or with `rerun`.
    """
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not (out / _CELLS).is_dir()):
        raise InputError(f"{out} holds other files; choose a new folder, or an experiment's")
    tables = {}
    cells: dict[str, Cell] = {}
    for name, source in plan.named_tables.items():
        tables[name], table_cells = cells_of(plan, name, source)
        cells |= {cell.key(): cell for cell in table_cells}
    further_axes = _further_axes(plan, list(cells.values()))
    outcomes: dict[str, CellResult] = {}

    def write_results() -> list[Finished]:
        finished = [
            Finished(cell, outcomes[key], further_axes)
            for key, cell in cells.items()
            if key in outcomes
        ]
        rows = [run.row() for run in finished]
        header = list(dict.fromkeys(column for row in rows for column in row))
        lines = ([row.get(column) for column in header] for row in rows)
        write_private(out / RESULTS_FILE, csv_text(header, lines))
        return finished

    with workers_at(scheduler) as workers:
        digests = workers.digests(sorted({cell.uses for cell in cells.values()}))
        for key, cell in cells.items():
            if not rerun and (saved := _saved(out, cell, digests[cell.uses])):
                outcomes[key] = saved
        waiting = [cell for key, cell in cells.items() if key not in outcomes]
        for count, (cell, text) in enumerate(workers.run(waiting, tables), 1):
            outcome = CellResult.model_validate_json(text)
            outcomes[cell.key()] = outcome
            write_private(_path(out, cell, outcome.code), text)
            write_results()
            what = f"{cell.taking_part} owners, {cell.settings.protocol}"
            progress(f"cell {count} of {len(waiting)} ({what}): {outcome.error or 'done'}")
    return write_results(), len(cells) - len(waiting)


def _further_axes(plan: Plan, cells: Sequence[Cell]) -> list[str]:
    """The grid's settings and the options in effect, unless every results.csv lists them."""
    keys = [*plan.grid.setting_axes, *(["overlap"] if plan.grid.overlap else [])]
    for cell in cells:
        keys += [*dict(cell.settings.options), *dict(cell.settings.tree.options)]
    return [key for key in dict.fromkeys(keys) if key not in (*MAIN_SETTINGS, "seed")]


def _path(out: Path, cell: Cell, code: str) -> Path:
    return out / _CELLS / f"{cell.key(code)}.json"


def _saved(out: Path, cell: Cell, digests: Iterable[str]) -> CellResult | None:
    """The cell's saved result, if it succeeded under code with one of these digests."""
    for digest in digests:
        path = _path(out, cell, digest)
        if path.exists():
            outcome = load_record(path, CellResult)
            if not outcome.error:
                return outcome
    return None

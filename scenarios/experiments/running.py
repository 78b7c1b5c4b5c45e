"""Running a plan's cells, here or on a Dask cluster, and keeping each as it finishes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from vertree.core.errors import InputError, VertreeError
from vertree.core.model.storage import load_record
from vertree.core.render.summary import Json
from vertree.core.system.files import write_private
from vertree.core.system.progress import Progress
from vertree.core.tables.write import csv_text
from vertree.scenarios.experiments.cells import Cell, CellResult, cells_of, run_cell
from vertree.scenarios.experiments.plan import Plan

RESULTS_FILE = "results.csv"
_CELLS = "cells"
_SCORES = ("accuracy", "auc", "kappa", "r2", "rmse")


@dataclass(frozen=True)
class Finished:
    cell: Cell
    outcome: CellResult

    def row(self) -> Json:
        outcome, result = self.outcome, self.outcome.result
        cost = result.get("cost", {"seconds": {}, "parties": {}})
        row = self.cell.axes() | {
            "status": "failed" if outcome.error else "done",
            "seconds": cost["seconds"].get("total"),
            "fit_seconds": cost["seconds"].get("fit"),
            **{key: cost.get(key) for key in ("network_seconds", "cpu_seconds", "bytes", "rounds")},
            "peak_memory": max(
                (it["peak_memory"] for it in cost["parties"].values()), default=None
            ),
            "equals_pooled": outcome.equals_pooled,
        }
        sides = {
            "": result.get("metrics", {}).get("test", {}),
            "alone_": result.get("label_owner_alone", {}).get("test", {}),
            "pooled_": outcome.pooled_metrics,
        }
        row |= {side + key: scores.get(key) for side, scores in sides.items() for key in _SCORES}
        row |= {"arithmetic": cost.get("arithmetic"), "error": outcome.error, "cell": self.cell.key}
        row |= {f"{name}_version": version for name, version in outcome.versions.items()}
        return row | {
            f"cpu_seconds_{name}": it["cpu_seconds"] for name, it in cost["parties"].items()
        }


def run_plan(
    plan: Plan, out: Path, scheduler: str | None, progress: Progress
) -> tuple[list[Finished], int]:
    """Every cell of the plan, and how many had been done before. Failed cells are tried again."""
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not (out / _CELLS).is_dir()):
        raise InputError(f"{out} holds other files; choose a new folder, or an experiment's")
    tables, cells = {}, dict[str, Cell]()
    for name, source in plan.named_tables.items():
        tables[name], own = cells_of(plan, name, source)
        cells |= {cell.key: cell for cell in own}
    paths = {key: out / _CELLS / f"{key}.json" for key in cells}
    stored = {
        key: load_record(it, lambda _: CellResult) for key, it in paths.items() if it.exists()
    }
    waiting = [cell for key, cell in cells.items() if key not in stored or stored[key].error]

    def save() -> list[Finished]:
        finished = [Finished(cell, stored[key]) for key, cell in cells.items() if key in stored]
        rows = [it.row() for it in finished]
        header = list(dict.fromkeys(key for row in rows for key in row))
        write_private(out / RESULTS_FILE, csv_text(header, ([*map(it.get, header)] for it in rows)))
        return finished

    outcomes = _on_cluster(scheduler, waiting, tables) if scheduler else _here(waiting, tables)
    for count, (cell, outcome) in enumerate(outcomes, 1):
        write_private(paths[cell.key], outcome)
        stored[cell.key] = CellResult.model_validate_json(outcome)
        save()
        what = f"{cell.taking_part} owners, {cell.settings.protocol}"
        progress(f"cell {count} of {len(waiting)} ({what}): {stored[cell.key].error or 'done'}")
    return save(), len(cells) - len(waiting)


def _here(cells: Sequence[Cell], tables: Mapping[str, bytes]) -> Iterator[tuple[Cell, str]]:
    for cell in cells:
        yield cell, run_cell(cell.model_dump_json(), tables[cell.table])


def _on_cluster(
    address: str, cells: Sequence[Cell], tables: Mapping[str, bytes]
) -> Iterator[tuple[Cell, str]]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError("--scheduler needs Dask; install vertree with its dask extra") from None
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError):
        raise VertreeError(f"no Dask scheduler answers at {address}") from None
    with client:
        sent = {name: client.scatter(data, hash=False) for name, data in tables.items()}
        futures = {
            client.submit(run_cell, cell.model_dump_json(), sent[cell.table], pure=False): cell
            for cell in cells
        }
        for future in as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except Exception as error:
                outcome = CellResult(
                    error=f"the cluster lost this cell: {error!r}"
                ).model_dump_json()
            yield futures[future], outcome

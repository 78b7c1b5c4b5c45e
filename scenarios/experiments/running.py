"""Running the cells of a plan that are not yet done, and keeping each as it finishes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vertree.core.errors import InputError, printable, quoted
from vertree.core.system.files import write_private
from vertree.core.system.progress import Progress
from vertree.scenarios.experiments import folder
from vertree.scenarios.experiments.cells import MAIN_SETTINGS, Cell, CellResult, cells_of
from vertree.scenarios.experiments.naming import full_titles, numeric_axes
from vertree.scenarios.experiments.plan import Plan
from vertree.scenarios.experiments.results import Finished, Runs, rows_csv
from vertree.scenarios.experiments.workers import workers_at


@dataclass(frozen=True)
class Experiment:
    """A plan that has run."""

    finished: Runs
    skipped: int
    """How many of the cells were saved before."""
    x_axis: str | None
    """The column of results.csv over which the plan asks for its plots."""
    earlier: Path | None
    """Where the folder's earlier results were moved, if this run would have replaced them."""


def run_plan(
    plan: Plan, out: Path, scheduler: str | None, progress: Progress, rerun: bool = False
) -> Experiment:
    """Run a plan's cells, and keep them and results.csv in `out`.

    A saved cell is run again if it failed, if other code made it, or with `rerun`.
    """
    folder.check_folder(out)
    tables = {}
    cells: dict[str, Cell] = {}
    for name, source in plan.named_tables.items():
        tables[name], table_cells = cells_of(plan, name, source)
        cells |= {cell.key(): cell for cell in table_cells}
    further_axes = _further_axes(plan, list(cells.values()))
    planned = [Finished(cell, CellResult(), further_axes) for cell in cells.values()]
    titles = dict(zip(cells, full_titles(planned), strict=True))
    x_axis = _checked_axis(plan.plot_over, planned) if plan.plot_over else None
    runs: dict[str, Finished] = {}

    def write_results() -> list[Finished]:
        finished = [runs[key] for key in cells if key in runs]
        write_private(out / folder.RESULTS_FILE, rows_csv([run.row() for run in finished]))
        return finished

    with workers_at(scheduler) as workers:
        digests = workers.digests(sorted({cell.uses for cell in cells.values()}))
        for key, cell in cells.items():
            if not rerun and (saved := folder.saved_cell(out, cell, digests[cell.uses])):
                runs[key] = Finished(cell, saved, further_axes)
        earlier = folder.set_aside(out, [run.row()["cell"] for run in runs.values()])
        waiting = [cell for key, cell in cells.items() if key not in runs]
        for count, (cell, text) in enumerate(workers.run(waiting, tables), 1):
            outcome = CellResult.model_validate_json(text)
            runs[cell.key()] = Finished(cell, outcome, further_axes)
            folder.save_cell(out, cell, outcome)
            write_results()
            title = printable(titles[cell.key()])
            progress(f"cell {count} of {len(waiting)} ({title}): {outcome.error or 'done'}")
    return Experiment(write_results(), len(cells) - len(waiting), x_axis, earlier)


def _further_axes(plan: Plan, cells: Sequence[Cell]) -> list[str]:
    """The grid's settings and the options in effect, unless every results.csv lists them."""
    keys = [*plan.grid.setting_axes, *plan.grid.optional_axes]
    for cell in cells:
        keys += [*dict(cell.settings.options), *dict(cell.settings.tree.options)]
    return [key for key in dict.fromkeys(keys) if key not in (*MAIN_SETTINGS, "seed")]


def _checked_axis(axis: str, planned: Runs) -> str:
    """Return the column of a plan's `plot_over`, or raise `InputError` if it cannot be drawn."""
    numeric = numeric_axes(planned)
    column = "taking_part" if axis == "owners" and axis not in numeric else axis
    if column not in numeric:
        raise InputError(f"plot_over: {quoted(axis)} is not an axis with several numbers")
    return column

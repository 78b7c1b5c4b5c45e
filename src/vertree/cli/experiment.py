"""The command that runs a grid of jobs."""

from pathlib import Path
from typing import Annotated

import typer

from vertree.cli.assignments import Assignments, assigned, take_attack_options
from vertree.cli.flags import TREE, AsJson, Given, flags
from vertree.cli.output import print_json, print_table, say, say_notes, showing_progress
from vertree.core.errors import VertreeError
from vertree.core.settings.toml import load


@flags(tree=TREE)
def experiment(
    plan: Annotated[Path, typer.Argument(metavar="PLAN", help="A plan's TOML file.")],
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Cells already done there are skipped.")],
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the cells on this Dask cluster.")
    ] = None,
    rerun: Annotated[bool, typer.Option("--rerun", help="Run the saved cells again too.")] = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    tree: Given,
) -> None:
    """Run a grid of real jobs, and write results.csv and report.html. Run it again to resume.

    --set replaces an axis of the grid, with a value or a [list].

    Example: vertree experiment scenarios/plans/parties.toml --out parties
    """
    from vertree.scenarios.experiments import report
    from vertree.scenarios.experiments.plan import Plan
    from vertree.scenarios.experiments.running import RESULTS_FILE, run_plan
    from vertree.scenarios.reports.html import REPORT_FILE

    axes = assigned(assignments, tree)
    attack_options = take_attack_options(axes)
    loaded = load(Plan, plan).overridden(tree, axes, attack_options)
    with showing_progress("reading the tables") as progress:
        finished, skipped = run_plan(loaded, out, scheduler, progress, rerun)
        report.write_report(out, finished)
    say_notes(loaded.notes())
    done = [run for run in finished if not run.outcome.error]
    if as_json:
        paths = {"results": str(out / RESULTS_FILE), "report": str(out / REPORT_FILE)}
        print_json(paths | {"skipped": skipped, "runs": [run.row() for run in finished]})
    else:
        print_table(report.means(done))
        print(report.overview(finished))
        say(f"skipped {skipped} done before; see {out / REPORT_FILE} and {out / RESULTS_FILE}")
    if failed := [run.outcome.error for run in finished if run.outcome.error]:
        raise VertreeError(f"{len(failed)} of {len(finished)} cells failed; the first: {failed[0]}")

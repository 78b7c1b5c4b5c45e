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
    """Run a grid of real jobs, and write tables, plots and a report. Run it again to resume.

    --set replaces an axis of the grid, with a value or a [list].

    Example: vertree experiment scenarios/plans/parties.toml --out parties
    """
    from vertree.scenarios.experiments import report, summary
    from vertree.scenarios.experiments.folder import RESULTS_FILE, SUMMARY_CSV
    from vertree.scenarios.experiments.plan import Plan
    from vertree.scenarios.experiments.running import run_plan
    from vertree.scenarios.reports.html import REPORT_FILE

    axes = assigned(assignments, tree)
    attack_options = take_attack_options(axes)
    loaded = load(Plan, plan).overridden(tree, axes, attack_options)
    with showing_progress("reading the tables") as progress:
        ran = run_plan(loaded, out, scheduler, progress, rerun)
        report.write_report(out, ran.finished, ran.x_axis)
    say_notes(loaded.notes())
    if ran.earlier:
        say_notes([f"the results that were in {out} are now in {ran.earlier}"])
    finished = ran.finished
    done = [run for run in finished if not run.outcome.error]
    if as_json:
        paths = {"results": str(out / RESULTS_FILE), "report": str(out / REPORT_FILE)}
        paths |= {"summary": str(out / SUMMARY_CSV)} if done else {}
        print_json(paths | {"skipped": ran.skipped, "runs": [run.row() for run in finished]})
    else:
        print_table(summary.means(done))
        print(report.overview(finished))
        say(f"skipped {ran.skipped} done before; see {out / REPORT_FILE} and {out / RESULTS_FILE}")
    if failed := [run.outcome.error for run in finished if run.outcome.error]:
        raise VertreeError(f"{len(failed)} of {len(finished)} cells failed; the first: {failed[0]}")

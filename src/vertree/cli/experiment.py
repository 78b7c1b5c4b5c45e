"""Commands that measure what the protocols cost and give away."""

from pathlib import Path
from typing import Annotated

import typer

from vertree.cli.flags import TREE, AsJson, Given, flags
from vertree.cli.output import print_json, print_table, say, showing_progress
from vertree.core.errors import VertreeError
from vertree.core.settings.base import load


@flags(tree=TREE)
def experiment(
    plan: Annotated[Path, typer.Argument(metavar="PLAN", help="A plan's TOML file.")],
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Cells already done there are skipped.")],
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the cells on this Dask cluster.")
    ] = None,
    as_json: AsJson = False,
    tree: Given,
) -> None:
    """Run a grid of real jobs, and write results.csv and report.html. Run it again to resume.

    Example: vertree experiment scenarios/plans/parties.toml --out parties
    """
    from vertree.scenarios.experiments import report
    from vertree.scenarios.experiments.plan import Plan
    from vertree.scenarios.experiments.running import RESULTS_FILE, run_plan
    from vertree.scenarios.reports.html import REPORT_FILE

    loaded = load(Plan, plan).changed(tree=tree)
    with showing_progress("reading the tables") as progress:
        finished, skipped = run_plan(loaded, out, scheduler, progress)
        report.write_report(out, finished)
    done = [it for it in finished if not it.outcome.error]
    if as_json:
        paths = {"results": str(out / RESULTS_FILE), "report": str(out / REPORT_FILE)}
        print_json(paths | {"skipped": skipped, "runs": [it.row() for it in finished]})
    else:
        print_table(report.means(done))
        print(report.overview(finished))
        say(f"skipped {skipped} done before; see {out / REPORT_FILE} and {out / RESULTS_FILE}")
    if failed := [it.outcome.error for it in finished if it.outcome.error]:
        raise VertreeError(f"{len(failed)} of {len(finished)} cells failed; the first: {failed[0]}")

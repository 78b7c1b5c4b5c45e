"""Commands that measure what the protocols cost and give away."""

from pathlib import Path
from typing import Annotated

import typer

from vertree.cli.flags import JOB, TREE, AsJson, Given, ScenarioPath, flags
from vertree.cli.output import print_json, print_table, say, showing_progress
from vertree.core.errors import VertreeError
from vertree.core.settings import load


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
    from vertree.scenarios.pages import REPORT_FILE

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


@flags(job=JOB, tree=TREE)
def audit(scenario: ScenarioPath, *, as_json: AsJson = False, job: Given, tree: Given) -> None:
    """Attack what each party receives in a run, and score the attacks against the truth.

    Example: vertree audit demo/scenario.toml --protocol paillier
    """
    from vertree.scenarios import figures, runs
    from vertree.scenarios.audit import findings
    from vertree.scenarios.scenario import Scenario

    loaded = load(Scenario, scenario).changed(**job, tree=tree)
    with showing_progress("recording a run, and attacking it"):
        found = findings.audit(loaded.settings, runs.briefs_of(loaded))
    if as_json:
        print_json(found)
        return
    rows = found["rows"]
    print(f"{found['protocol']}: knowing {rows['known']:,} rows, scored on {rows['scored']:,}\n")
    print_table(figures.audit(found), text_columns=2)
    print(figures.AUDIT_TEXT)

"""The command that attacks a recorded run."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from vertree.cli.assignments import Assignments, assigned, job_and_tree, take_attack_options
from vertree.cli.flags import (
    JOB,
    OWNERS,
    TREE,
    AsJson,
    Given,
    Overwrite,
    ScenarioPath,
    flags,
    without,
)
from vertree.cli.output import print_json, print_table, say_notes, showing_progress

_COALITION_TEXT = (
    "Decimals are AUC, where 0.5 is a blind guess, and per cents are of the cells or the splits.\n"
    "The baseline is what luck or the members' own columns reach. A stronger attack may reach more."
)


@flags(job=JOB, tree=TREE, owners=without(OWNERS, "positive", "reasons"))
def audit(
    scenario: ScenarioPath,
    *,
    coalition: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PARTY,PARTY", help="Attack as these parties together. May be repeated."
        ),
    ] = None,
    jobs: Annotated[
        int, typer.Option(min=1, help="Pool the views of this many jobs, each with the next seed.")
    ] = 1,
    export: Annotated[
        Path | None, typer.Option(help="Save the first job's views in this folder, unsealed.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    job: Given,
    tree: Given,
    owners: Given,
) -> None:
    """Attack what each party receives in a run, and score the attacks against the truth.

    An attack's option is given as --set ATTACK.KEY=VALUE.

    Example: vertree audit demo/scenario.toml --protocol paillier
    """
    from vertree.core.errors import VertreeError
    from vertree.core.system.folders import new_folder
    from vertree.scenarios.audit import findings
    from vertree.scenarios.audit.export import INDEX_FILE, VIEW_FILES, write_views
    from vertree.scenarios.reports import tables
    from vertree.scenarios.scenario import load_scenario
    from vertree.scenarios.train import setups_of

    settings = assigned(assignments, job | tree)
    attack_options = take_attack_options(settings)
    job, tree = job_and_tree(settings, job, tree)
    loaded = load_scenario(scenario, **job, **owners, tree=tree).for_run()
    coalitions = [[name.strip() for name in text.split(",")] for text in coalition or ()]
    planned = findings.Audit(loaded.settings, setups_of(loaded), attack_options, jobs, coalitions)
    saving = new_folder(export, overwrite, INDEX_FILE, VIEW_FILES) if export else nullcontext()
    with saving as folder, showing_progress("recording a run, and attacking it"):
        recording, found = planned.run()
        if folder:
            write_views(recording.views, folder)
    say_notes(recording.result.notes)
    if as_json:
        print_json(found)
    else:
        known = found["rows"]["known"]
        scored = found["rows"]["scored"]
        pooled = f", {jobs} jobs together" if jobs > 1 else ""
        print(f"{found['protocol']}{pooled}: knowing {known:,} rows, scored on {scored:,}\n")
        print_table(tables.audit(found), text_columns=2)
        print(_COALITION_TEXT if coalitions else tables.AUDIT_TEXT)
    if found["faults"]:
        failed = {fault["attack"]: fault["error"] for fault in found["faults"]}
        raise VertreeError(
            "; ".join(f"attack {name} failed: {why}" for name, why in failed.items())
        )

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


@flags(job=JOB, tree=TREE, owners=without(OWNERS, "positive", "reasons"))
def audit(
    scenario: ScenarioPath,
    *,
    export: Annotated[
        Path | None, typer.Option(help="Save each party's view in this folder, unsealed.")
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
    from vertree.scenarios.audit.recording import record
    from vertree.scenarios.reports import tables
    from vertree.scenarios.scenario import load_scenario
    from vertree.scenarios.train import setups_of

    settings = assigned(assignments, job | tree)
    attack_options = take_attack_options(settings)
    job, tree = job_and_tree(settings, job, tree)
    loaded = load_scenario(scenario, **job, **owners, tree=tree).for_run()
    attacks = findings.configured(attack_options)
    saving = new_folder(export, overwrite, INDEX_FILE, VIEW_FILES) if export else nullcontext()
    with saving as folder, showing_progress("recording a run, and attacking it"):
        recording = record(loaded.settings, setups_of(loaded))
        found = findings.findings(recording, attacks)
        if folder:
            write_views(recording.views, folder)
    say_notes(recording.result.notes)
    if as_json:
        print_json(found)
    else:
        known = found["rows"]["known"]
        scored = found["rows"]["scored"]
        print(f"{found['protocol']}: knowing {known:,} rows, scored on {scored:,}\n")
        print_table(tables.audit(found), text_columns=2)
        print(tables.AUDIT_TEXT)
    if found["faults"]:
        failed = {fault["attack"]: fault["error"] for fault in found["faults"]}
        raise VertreeError(
            "; ".join(f"attack {name} failed: {why}" for name, why in failed.items())
        )

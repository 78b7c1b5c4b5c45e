"""The command that attacks a recorded run."""

from vertree.cli.assignments import Assignments, assigned, job_and_tree, take_attack_options
from vertree.cli.flags import JOB, OWNERS, TREE, AsJson, Given, ScenarioPath, flags
from vertree.cli.output import print_json, print_table, showing_progress


@flags(job=JOB, tree=TREE, owners=OWNERS)
def audit(
    scenario: ScenarioPath,
    *,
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
    from vertree.scenarios.audit import findings
    from vertree.scenarios.reports import tables
    from vertree.scenarios.scenario import load_scenario
    from vertree.scenarios.train import setups_of

    settings = assigned(assignments, job | tree)
    attack_options = take_attack_options(settings)
    job, tree = job_and_tree(settings, job, tree)
    loaded = load_scenario(scenario, **job, **owners, tree=tree).for_run()
    with showing_progress("recording a run, and attacking it"):
        found = findings.audit(loaded.settings, setups_of(loaded), attack_options)
    if as_json:
        print_json(found)
        return
    rows = found["rows"]
    print(f"{found['protocol']}: knowing {rows['known']:,} rows, scored on {rows['scored']:,}\n")
    print_table(tables.audit(found), text_columns=2)
    print(tables.AUDIT_TEXT)

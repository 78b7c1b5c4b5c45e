"""The command that shows every protocol at work on made-up owners."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from vertree.cli.assignments import Assignments, assigned, job_and_tree, refuse
from vertree.cli.flags import TREE, AsJson, Given, Overwrite, flags, without
from vertree.cli.output import print_json, print_table, showing_progress
from vertree.cli.train import STARTING, print_findings
from vertree.core.errors import VertreeError
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.system.folders import new_folder

_DEMO_BOOSTING = {"learner": "boost", "trees": 6, "learning_rate": 0.7, "max_depth": 3}


@flags(tree=without(TREE, "task", "target_bins"))
def demo(
    *,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the scenario here.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    tree: Given,
) -> None:
    """Grow one tree across three owners under each protocol, and then boost under mpc.

    Example: vertree demo --out demo
    """
    from vertree.core.render.kinds import kind_of
    from vertree.scenarios import train
    from vertree.scenarios.data.demo import write_demo
    from vertree.scenarios.data.split import SCENARIO_FILE
    from vertree.scenarios.reports import tables
    from vertree.scenarios.scenario import load_scenario

    job, tree = job_and_tree(assigned(assignments, tree), {}, tree)
    refuse(job.keys() & {"protocol"}, "demo, which runs each of vertree's own protocols")
    results = {}
    boosted = None
    with ExitStack() as stack:
        if out:
            folder = stack.enter_context(new_folder(out, overwrite, SCENARIO_FILE))
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        path = write_demo(folder)
        scenario = load_scenario(path, **job, tree=tree)
        progress = stack.enter_context(showing_progress(STARTING))
        for protocol in PROTOCOLS.builtin:
            if scenario.objection_of(protocol):
                continue
            progress(f"starting three owners and a coordinator: {protocol}")
            settings = scenario.changed(protocol=protocol).for_run().settings
            results[protocol] = train.train(settings, train.setups_of(scenario))
        if scenario.tree.learner != _DEMO_BOOSTING["learner"]:
            progress("starting three owners and a coordinator: boosting under mpc")
            boosting = load_scenario(path, **job, protocol="mpc", tree=_DEMO_BOOSTING).for_run()
            boosted = train.train(boosting.settings, train.setups_of(boosting))
    first = next(iter(results.values()))
    if any(result.trees != first.trees for result in results.values()):
        raise VertreeError("the protocols grew different trees, which is a bug in vertree")
    costs = {name: result.cost for name, result in results.items()}
    if as_json:
        print_json(first.as_json() | {"protocols": costs, "boosted": boosted and boosted.as_json()})
        return
    print_findings(first)
    able = "" if len(results) == len(PROTOCOLS.builtin) else " that serves these settings"
    print(f"Every protocol{able} grew {kind_of(first.model).same_model}.\n")
    print_table(tables.costs(costs))
    for protocol in results:
        print_table(tables.disclosures(protocol, scenario.join), text_columns=2)
    if boosted:
        print(f"The same owners then boosted under mpc.\n{boosted.verdict['text']}\n\n{boosted}\n")
        print_table(tables.metrics(boosted.as_json()))
        print_table(tables.costs({"mpc": boosted.cost}))

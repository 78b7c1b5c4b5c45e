"""Commands that grow a tree, and those that make scenarios to grow one from."""

import shlex
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vertree.cli.assignments import Assignments, assigned, job_and_tree, refuse
from vertree.cli.flags import (
    JOB,
    OWNERS,
    READING,
    SAMPLING,
    TREE,
    AsJson,
    Given,
    Overwrite,
    ScenarioPath,
    TablePath,
    flag_of,
    flags,
    unlisted,
    without,
)
from vertree.cli.output import print_json, print_table, say, say_notes, showing_progress
from vertree.core.errors import InputError, VertreeError, printable
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.settings.base import parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.files import new_folder
from vertree.core.system.progress import Progress

if TYPE_CHECKING:
    from vertree.scenarios.results import Result

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Save the model and result here.")]
STARTING = "starting the parties and aligning their rows"
_MOST_TREE_LINES = 40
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
    results, boosted = {}, None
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


@flags(reading=without(READING, "accept_drift"))
def split(
    table: TablePath,
    *,
    owners: Annotated[int, typer.Option(metavar="N", help="How many owners.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")],
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Shuffles each file's rows.")] = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    reading: Given,
) -> None:
    """Cut one table into owners' files and a scenario.

    Example: vertree split iris.arff --label class --owners 3 --out iris
    """
    from vertree.core.prepare.special_columns import read_for_training
    from vertree.scenarios.data.split import SCENARIO_FILE, blocks, cut, write_scenario

    settings = labelled_reading(reading)
    with new_folder(out, overwrite, SCENARIO_FILE) as folder:
        whole, held = read_for_training(table, settings)
        shares = cut(whole, settings, blocks(range(len(whole.columns)), owners), held)
        write_scenario(folder, shares, seed)
    say_notes(whole.notes)
    columns = {
        name: [column.name for column in share.table.columns] for name, share in shares.items()
    }
    if as_json:
        print_json({"scenario": str(out / SCENARIO_FILE), "rows": len(whole), "owners": columns})
    else:
        print(out / SCENARIO_FILE)


@flags(job=JOB, tree=TREE, owners=OWNERS)
def run(
    scenario: ScenarioPath,
    *,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    job: Given,
    tree: Given,
    owners: Given,
) -> None:
    """Start a scenario's parties as processes, and grow its model.

    --encoding is for every owner's file, and --weight, --hold-out and --positive for the label
    owner's.

    Example: vertree run iris/scenario.toml --protocol paillier --test-fraction 0.25 --out model
    """
    from vertree.scenarios import train
    from vertree.scenarios.scenario import load_scenario

    job, tree = job_and_tree(assigned(assignments, job | tree), job, tree)
    loaded = load_scenario(scenario, **job, **owners, tree=tree).for_run()
    with train.saving(out, overwrite) as save, showing_progress(STARTING) as progress:
        result = save(train.train(loaded.settings, train.setups_of(loaded), progress=progress))
    print_result(result, out, as_json)


@flags(reading=READING, job=unlisted(JOB, "key_bits"), tree=TREE)
def fit(
    table: Annotated[
        Path | None,
        typer.Argument(metavar="TABLE|SCENARIO", help="The pooled table, or a scenario's TOML."),
    ] = None,
    *,
    unrealized: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Use the output of unrealize as the table.")
    ] = None,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    reading: Given,
    job: Given,
    tree: Given,
) -> None:
    """Grow the same model in one process, from one table or from a scenario's files pooled.

    With a scenario it takes the flags of run, and is the reference that run must equal.

    Example: vertree fit iris.arff --label class --learner c45 --folds 10
    """
    from vertree.scenarios import train

    if (table is None) == (unrealized is None):
        raise InputError("name either a TABLE, a SCENARIO or --unrealized DIR")
    flagged = [*job]
    job, tree = job_and_tree(assigned(assignments, job | tree), job, tree)
    with train.saving(out, overwrite) as save, showing_progress("reading") as progress:
        if table and is_scenario(table):
            result = save(_fit_scenario(table, reading, job | {"tree": tree}, progress))
        elif table:
            if for_owners := [name for name in flagged if name not in SAMPLING]:
                raise InputError(f"{flag_of(for_owners[0])} needs a scenario, not one table")
            refuse(job.keys() - SAMPLING.keys(), "fit of one table, which has no owners")
            settings = parse(TrainingSettings, job | {"tree": tree})
            result = save(train.fit(table, labelled_reading(reading), settings, progress))
        elif reading or job:
            flag = flag_of(next(iter(reading | job)))
            raise InputError(f"{flag} needs the rows, which --unrealized does not have")
        else:
            from vertree.scenarios.studies import unrealizing

            assert unrealized is not None
            result = save(unrealizing.fit(unrealized, parse(TrainingSettings, {"tree": tree}).tree))
    print_result(result, out, as_json)


def _fit_scenario(path: Path, reading: Given, settings: Given, progress: Progress) -> "Result":
    from vertree.scenarios import train
    from vertree.scenarios.scenario import load_scenario

    if per_owner := [name for name in reading if name not in OWNERS]:
        raise InputError(f"with a scenario, set {per_owner[0]} under [owners.NAME], not as a flag")
    scenario = load_scenario(path, **settings, **reading).for_fit()
    return train.fit_scenario(scenario.settings, train.setups_of(scenario), progress)


def is_scenario(path: Path) -> bool:
    """For a command that takes either a table or a scenario."""
    return path.suffix.lower() == ".toml"


def labelled_reading(reading: Given) -> ReadSettings:
    """The reading settings that these flags give, which must name a label."""
    if "label" not in reading:
        raise InputError("name the column to predict with --label")
    return parse(ReadSettings, reading)


def print_findings(result: "Result", saved_in: Path | None = None) -> None:
    """Print the verdict, the metrics, the columns' importance and the model, cut short if long."""
    from vertree.scenarios.reports import tables

    described = result.as_json()
    print(f"{described['verdict']['text']}\n")
    for table in tables.folds(described):
        print_table(table)
    print(f"{tables.headline(described)}\n\n{_outline(result, saved_in)}\n")
    for table in tables.scores(described):
        print_table(table)
    if note := tables.importance_note(described):
        print(f"{note}\n")
    for table in tables.importance(described):
        print_table(table)


def _outline(result: "Result", saved_in: Path | None) -> str:
    from vertree.core.render.kinds import kind_of

    if saved_in:
        how_to_see_all = f"run: vertree show {printable(shlex.quote(str(saved_in)))}"
    else:
        how_to_see_all = "add --out DIR, and then run: vertree show DIR"
    return kind_of(result.model).short_overview(_MOST_TREE_LINES, how_to_see_all)


def print_result(result: "Result", out: Path | None, as_json: bool) -> None:
    """Print all of a result, as JSON or for a reader, and say where it was saved."""
    from vertree.scenarios.reports import tables

    say_notes(result.notes)
    if as_json:
        print_json(result.as_json())
        return
    print_findings(result, out)
    described = result.as_json()
    protocol = described["protocol"]
    print_table(tables.costs({protocol or "pooled": result.cost}))
    if protocol:
        print_table(tables.disclosures(protocol, described["settings"]["join"]), text_columns=2)
    if out:
        say(f"saved in {out}")

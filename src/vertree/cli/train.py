"""The commands that grow a model, and how they print their result."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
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
    flag_of,
    flags,
    is_scenario,
    labelled_reading,
    unlisted,
)
from vertree.cli.output import print_json, print_table, say, say_notes, showing_progress
from vertree.core.errors import InputError, VertreeError, printable
from vertree.core.settings.base import parse
from vertree.core.settings.sources import check_query, source_of
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.progress import Progress

if TYPE_CHECKING:
    from vertree.scenarios.results import Result

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Save the model and result here.")]
Resume = Annotated[bool, typer.Option("--resume", help="Carry on with an interrupted job.")]
STARTING = "starting the parties and aligning their rows"
_MOST_TREE_LINES = 40


@contextmanager
def offering_resume() -> Iterator[None]:
    """If Ctrl-C stops a job that can be resumed, say so. A traceback would have shown that note."""
    try:
        yield
    except KeyboardInterrupt as stop:
        if notes := getattr(stop, "__notes__", None):
            raise VertreeError("; ".join(["interrupted", *notes])) from None
        raise


@flags(job=JOB, tree=TREE, owners=OWNERS)
def run(
    scenario: ScenarioPath,
    *,
    out: Out = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    job: Given,
    tree: Given,
    owners: Given,
) -> None:
    """Start a scenario's parties as processes, and grow its model.

    --encoding, --id-kind and --region are for every owner's file. --monotone, --noise and
    --reasons go to the owners that have their columns, and the other reading flags to the label
    owner.

    Example: vertree run iris/scenario.toml --protocol paillier --test-fraction 0.25 --out model
    """
    from vertree.scenarios import train
    from vertree.scenarios.scenario import load_scenario

    job, tree = job_and_tree(assigned(assignments, job | tree), job, tree)
    loaded = load_scenario(scenario, **job, **owners, tree=tree).for_run()
    owner_setups = train.setups_of(loaded)
    with offering_resume(), showing_progress(STARTING) as progress:
        result = train.train_into(
            out, loaded.settings, owner_setups, overwrite, resume, progress=progress
        )
    print_result(result, out, as_json)


@flags(reading=READING | OWNERS, job=unlisted(JOB, "key_bits"), tree=TREE)
def fit(
    table: Annotated[
        str | None,
        typer.Argument(
            metavar="TABLE|SCENARIO",
            help="The pooled table's file or database URL, or a scenario's TOML.",
        ),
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
    source = None if table is None else source_of(table)
    flagged = [*job]
    job, tree = job_and_tree(assigned(assignments, job | tree), job, tree)
    with train.saving(out, overwrite) as save, showing_progress("reading") as progress:
        if isinstance(source, Path) and is_scenario(source):
            result = save(_fit_scenario(source, reading, job | {"tree": tree}, progress))
        elif source:
            if for_owners := [name for name in flagged if name not in SAMPLING]:
                raise InputError(f"{flag_of(for_owners[0])} needs a scenario, not one table")
            refuse(job.keys() - SAMPLING.keys(), "fit of one table, which has no owners")
            settings = parse(TrainingSettings, job | {"tree": tree})
            check_query(source, reading.get("query"))
            result = save(train.fit(source, labelled_reading(reading), settings, progress))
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

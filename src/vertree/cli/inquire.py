"""The commands that come before a training, for a scenario and for a deployment's coordinator."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vertree.cli.assignments import Assignments, assigned, job_and_tree
from vertree.cli.configs import WAITING, Config, DatasetName, coordinator_config
from vertree.cli.coordinator import coordinator
from vertree.cli.flags import (
    JOB,
    OWNERS,
    TREE,
    AsJson,
    Given,
    Overwrite,
    ScenarioPath,
    flags,
    pair,
    without,
)
from vertree.cli.output import print_json, print_table, say, say_notes, showing_progress
from vertree.cli.train import STARTING
from vertree.core.errors import InputError, printable
from vertree.core.system.folders import new_folder
from vertree.core.system.progress import Progress

if TYPE_CHECKING:
    from vertree.coordinator.deployed import CoordinatorConfig
    from vertree.core.protocols.terms import AnyWork
    from vertree.scenarios.inquiries import Inquiry
    from vertree.scenarios.local.messages import Backend

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Save a page and the JSON here.")]
Pooled = Annotated[
    bool, typer.Option("--pooled", help="Pool the files in one process, as fit does.")
]
Partners = Annotated[bool, typer.Option("--partners", help="Say what each partner is worth.")]
Tries = Annotated[
    list[str] | None,
    typer.Option(
        "--try",
        metavar="KEY=A,B,C",
        help="Rank these values of a setting. Repeat it for every combination.",
    ),
]
UNDER_MPC = without(JOB, "key_bits")


@flags(owners={name: OWNERS[name] for name in ("encoding", "id_kind", "region")})
def match(
    scenario: ScenarioPath,
    *,
    pooled: Pooled = False,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    owners: Given,
) -> None:
    """Count the label owner's rows that each partner has. Only the IDs are read.

    Example: vertree match demo/scenario.toml
    """
    from vertree.scenarios import inquiries
    from vertree.scenarios.scenario import load_scenario
    from vertree.scenarios.train import setups_of

    setups = setups_of(load_scenario(scenario, **owners))
    run_inquiry(
        lambda progress: inquiries.match(setups, backend_for(pooled)), out, overwrite, as_json
    )


@flags(job=UNDER_MPC, tree=TREE, owners=OWNERS)
def profile(
    scenario: ScenarioPath,
    *,
    pooled: Pooled = False,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    job: Given,
    tree: Given,
    owners: Given,
) -> None:
    """Rank the columns by information value and gain. Nobody sees a table.

    Example: vertree profile demo/scenario.toml --max-bins 10
    """
    from vertree.scenarios import inquiries
    from vertree.scenarios.scenario import load_scenario
    from vertree.scenarios.train import setups_of

    job, tree = job_and_tree(assigned(assignments, job | tree), job, tree)
    loaded = load_scenario(scenario, **job, **owners, tree=tree).for_inquiry("profile")

    def find(progress: Progress) -> "Inquiry":
        return inquiries.profile(loaded.settings, setups_of(loaded), backend_for(pooled), progress)

    run_inquiry(find, out, overwrite, as_json)


@flags(job=UNDER_MPC, tree=TREE, owners=OWNERS)
def compare(
    scenario: ScenarioPath,
    *,
    partners: Partners = False,
    tries: Tries = None,
    pooled: Pooled = False,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    job: Given,
    tree: Given,
    owners: Given,
) -> None:
    """Say what each partner is worth, or rank settings. No model is stored.

    Example: vertree compare demo/scenario.toml --partners --learner boost
    """
    from vertree.scenarios import inquiries
    from vertree.scenarios.scenario import load_scenario
    from vertree.scenarios.train import setups_of

    choices = _choices(partners, tries)
    job, tree = job_and_tree(assigned(assignments, job | tree), job, tree)
    loaded = load_scenario(scenario, **job, **owners, tree=tree).for_inquiry("compare")

    def find(progress: Progress) -> "Inquiry":
        return inquiries.compare(
            loaded.settings, setups_of(loaded), choices, backend_for(pooled), progress
        )

    run_inquiry(find, out, overwrite, as_json)


@coordinator.command("match")
def match_deployed(
    config: Config,
    *,
    dataset: DatasetName = None,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Count the label owner's rows that each partner has. It is told them in tens.

    Example: vertree coordinator match notary/config.toml
    """
    from vertree.core.protocols.jobs.match import Match

    run_deployed(coordinator_config(config, dataset, None), Match(), out, overwrite, as_json)


@coordinator.command("profile")
@flags(job=UNDER_MPC, tree=TREE)
def profile_deployed(
    config: Config,
    *,
    dataset: DatasetName = None,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    job: Given,
    tree: Given,
) -> None:
    """Rank the columns, by number. The label owner hears of the strongest. It counts as 3 jobs.

    Example: vertree coordinator profile notary/config.toml
    """
    from vertree.core.protocols.job_settings import JobSettings
    from vertree.core.settings.base import only
    from vertree.scenarios.inquiries import profile_of

    job, tree = job_and_tree(assigned(assignments, job | tree), job, tree)
    settings = coordinator_config(config, dataset, None).changed(**job, tree=tree)
    run_deployed(settings, profile_of(only(JobSettings, settings)), out, overwrite, as_json)


@coordinator.command("compare")
@flags(job=UNDER_MPC, tree=TREE)
def compare_deployed(
    config: Config,
    *,
    partners: Partners = False,
    tries: Tries = None,
    dataset: DatasetName = None,
    out: Out = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    job: Given,
    tree: Given,
) -> None:
    """Say what each partner is worth, or rank settings. Each model counts as a training.

    Example: vertree coordinator compare notary/config.toml --partners --test-fraction 0.25
    """
    from vertree.core.protocols.job_settings import JobSettings
    from vertree.core.settings.base import only
    from vertree.scenarios.inquiries import comparison_of

    choices = _choices(partners, tries)
    job, tree = job_and_tree(assigned(assignments, job | tree), job, tree)
    settings = coordinator_config(config, dataset, None).changed(**job, tree=tree)
    run_deployed(
        settings, comparison_of(only(JobSettings, settings), choices), out, overwrite, as_json
    )


def backend_for(pooled: bool) -> "Backend | None":
    """Return what starts the parties, or None if the files are to be pooled."""
    from vertree.scenarios.local.launcher import as_processes

    return None if pooled else as_processes


def run_deployed(
    config: "CoordinatorConfig", work: "AnyWork", out: Path | None, overwrite: bool, as_json: bool
) -> None:
    """Do this work with a deployment's owners, and print what the coordinator found."""
    from vertree.coordinator.deployed import inquire
    from vertree.scenarios.inquiries import Inquiry
    from vertree.scenarios.results import local_cost

    def find(progress: Progress) -> Inquiry:
        start = time.perf_counter()
        cpu_start = time.process_time()
        finding, traffic, notes = inquire(config, work, progress)
        cost = local_cost(start, cpu_start, fit_seconds=0.0, traffic=traffic)
        return Inquiry(finding, cost, tuple(notes))

    run_inquiry(find, out, overwrite, as_json, WAITING)


def run_inquiry(
    find: Callable[[Progress], "Inquiry"],
    out: Path | None,
    overwrite: bool,
    as_json: bool,
    at_first: str = STARTING,
) -> None:
    """Check `out`, call `find`, and save and print what it returns."""
    from vertree.core.model.storage import RESULT_FILE
    from vertree.scenarios.reports.findings import finding_sections

    saving = new_folder(out, overwrite, RESULT_FILE) if out else nullcontext()
    with saving as folder, showing_progress(at_first) as progress:
        inquiry = find(progress)
        if folder:
            inquiry.written_into(folder)
    say_notes(inquiry.notes)
    if as_json:
        print_json(inquiry.as_json())
        return
    for section in finding_sections(inquiry.finding):
        print(*map(printable, section.text.splitlines()), "", sep="\n")
        for table in section.tables:
            print_table(table, section.text_columns)
    if out:
        say(f"saved in {out}")


def _choices(partners: bool, tries: list[str] | None) -> dict[str, list[str]]:
    """Return the values to try by setting, which are none with --partners."""
    if partners == bool(tries):
        raise InputError("give either --partners or --try, such as --try max_depth=3,4,6")
    choices: dict[str, list[str]] = {}
    for text in tries or ():
        key, values = pair(text, "--try", "KEY=A,B,C")
        choices.setdefault(key.strip().replace("-", "_"), []).extend(
            map(str.strip, values.split(","))
        )
    return choices

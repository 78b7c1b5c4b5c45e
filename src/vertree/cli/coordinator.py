"""The commands by which a deployed coordinator trains a model and uses it."""

import shlex
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from vertree.cli.assignments import Assignments, assigned, job_and_tree
from vertree.cli.configs import (
    WAITING,
    Config,
    DatasetName,
    ModelName,
    coordinator_config,
    named_config,
    warn,
)
from vertree.cli.flags import (
    JOB,
    TREE,
    AsJson,
    Given,
    flags,
)
from vertree.cli.output import print_json, say, say_notes, showing_progress
from vertree.cli.predict import By, Explain, Probabilities, Threshold, Without, print_evaluation
from vertree.cli.train import Resume, offering_resume, print_result
from vertree.cli.trainings import list_trainings
from vertree.core.errors import InputError, RefusalError
from vertree.core.settings.base import parse

if TYPE_CHECKING:
    from vertree.coordinator.deployed import CoordinatorConfig, FinishedJob
    from vertree.core.protocols.jobs.open import Reporting, Unsealing

Released = Annotated[
    str | None,
    typer.Option("--job", metavar="JOB", help="Default: the latest training."),
]
_DEPLOYED_SEGMENTS = 5

coordinator = typer.Typer(
    help="Run a job or a service with owners on other hosts, or pick the training in use.\n\n"
    "Example: vertree coordinator predict notary/config.toml --dataset march"
)


@coordinator.command()
@flags(job=JOB, tree=TREE)
def train(
    config: Config,
    *,
    dataset: DatasetName = None,
    model: ModelName = None,
    resume: Resume = False,
    use: Annotated[
        bool, typer.Option("--use", help="Put it in use, in place of an earlier training.")
    ] = False,
    as_json: AsJson = False,
    assignments: Assignments = None,
    job: Given,
    tree: Given,
) -> None:
    """Train a model with the owners. Only its first training goes into use by itself.

    Example: vertree coordinator train notary/config.toml --learner boost
    """
    from vertree.coordinator.deployed import could_resume, train_model
    from vertree.coordinator.models import job_in_use
    from vertree.core.model.storage import Model
    from vertree.scenarios.results import Result, local_cost, row_counts

    job, tree = job_and_tree(assigned(assignments, job | tree), job, tree)
    settings = coordinator_config(config, dataset, model).changed(**job, tree=tree)
    start = time.perf_counter()
    cpu_start = time.process_time()
    if not resume and could_resume(settings):
        say_notes(
            ["this training was interrupted before, and starts again; --resume would carry on"]
        )
    with offering_resume(), showing_progress(WAITING) as progress:
        try:
            outcome = train_model(settings, progress, resume=resume, use=use)
        except RefusalError as refusal:
            hint = "vertree coordinator check, with the same flags, lists all that policies lack"
            raise RefusalError(f"{refusal} ({hint})") from None
    held = Model(outcome.part, {})
    rows = row_counts(held, outcome.alignment)
    cost = local_cost(start, cpu_start, outcome.fit_seconds, outcome.traffic)
    result = Result(held, rows, cost, tuple(outcome.notes))
    in_use = job_in_use(settings.models)
    if as_json:
        say_notes(result.notes)
        print_json(result.as_json() | {"in_use": in_use == outcome.job})
    else:
        print_result(result, settings.models / outcome.job, as_json=False)
    if in_use != outcome.job:
        words = ["use", str(config), "--model", settings.model, "--job", outcome.job]
        say(f"this training is not in use, and {in_use} still is; to switch, run")
        say(f"  vertree coordinator {shlex.join(words)}")


@coordinator.command()
def predict(
    config: Config,
    *,
    dataset: DatasetName = None,
    model: ModelName = None,
    probabilities: Probabilities = False,
    explain: Explain = False,
    threshold: Threshold = None,
    without: Without = None,
    as_json: AsJson = False,
) -> None:
    """Predict a dataset's rows. Only the label owner gets the results.

    Example: vertree coordinator predict notary/config.toml --dataset march
    """
    from vertree.coordinator.deployed import use_model
    from vertree.core.model.predictions import Question
    from vertree.core.protocols.jobs.predict import Prediction

    question = parse(
        Question, {"probabilities": probabilities, "threshold": threshold, "explain": explain}
    )
    settings = coordinator_config(config, dataset, model)
    with showing_progress(WAITING) as progress:
        outcome = use_model(settings, Prediction, question, progress, without or ())
    _print_prediction_job(outcome, as_json)


@coordinator.command()
def evaluate(
    config: Config,
    *,
    dataset: DatasetName = None,
    model: ModelName = None,
    job: Annotated[
        str | None, typer.Option("--job", metavar="JOB", help="Another than the one in use.")
    ] = None,
    by: By = None,
    segments: Annotated[
        int | None,
        typer.Option(metavar="N", help="The most segments, each charged as a job. Default: 5."),
    ] = None,
    without: Without = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on a labelled dataset.

    Example: vertree coordinator evaluate notary/config.toml --dataset march
    """
    from vertree.coordinator.deployed import use_model
    from vertree.core.model.predictions import Question, segmenting_of
    from vertree.core.protocols.jobs.evaluate import Evaluation

    if by is not None and segments is None:
        segments = _DEPLOYED_SEGMENTS
    question = Question(segmenting=segmenting_of(by, segments))
    settings = coordinator_config(config, dataset, model)
    with showing_progress(WAITING) as progress:
        outcome = use_model(settings, Evaluation, question, progress, without or (), job)
    _print_prediction_job(outcome, as_json, by)


@coordinator.command()
def serve(
    config: Config,
    *,
    dataset: DatasetName = None,
    model: ModelName = None,
    threshold: Threshold = None,
    without: Without = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only ask the running service for its health.")
    ] = False,
) -> None:
    """Let the label owner answer requests over HTTP, until stopped.

    Example: vertree coordinator serve notary/config.toml --dataset customers
    """
    from vertree.coordinator.deployed import listening
    from vertree.coordinator.metrics import check_serving, monitored
    from vertree.coordinator.service import serve_model
    from vertree.core.model.predictions import Question

    if check:
        check_serving(coordinator_config(config, dataset, model).metrics)
        print("serving")
        return
    question = parse(Question, {"threshold": threshold})
    settings = named_config(config, dataset, model)
    with (
        suppress(KeyboardInterrupt),
        monitored(settings.metrics, settings.expiries, warn),
        listening(settings),  # Or the port would change hands whenever a join is replaced.
    ):
        serve_model(settings, question, say, without=without or ())


@coordinator.command()
def report(
    config: Config,
    *,
    dataset: DatasetName = None,
    model: ModelName = None,
    job: Released = None,
    as_json: AsJson = False,
) -> None:
    """Give the label owner a training's details, once every partner has approved it.

    Example: vertree coordinator report notary/config.toml --model main
    """
    from vertree.core.protocols.jobs.open import Reporting

    news = "{owner} has the details in its folder, as {folder}/report.html."
    _release(coordinator_config(config, dataset, model), Reporting, job, "models", news, as_json)


@coordinator.command("open")
def unseal(
    config: Config,
    *,
    dataset: DatasetName = None,
    model: ModelName = None,
    job: Released = None,
    as_json: AsJson = False,
) -> None:
    """Give the label owner a model to read, once every partner has approved with --open.

    Example: vertree coordinator open notary/config.toml --model main
    """
    from vertree.core.protocols.jobs.open import Unsealing

    news = "{owner} has a copy to read in its folder, as {folder}."
    _release(coordinator_config(config, dataset, model), Unsealing, job, "readable", news, as_json)


def _release(
    settings: "CoordinatorConfig",
    kind: "type[Reporting | Unsealing]",
    job: str | None,
    shelf: str,
    news: str,
    as_json: bool,
) -> None:
    """Hand the label owner more of a model, and say where under its `shelf` that now lies."""
    from vertree.coordinator.deployed import release_model
    from vertree.coordinator.models import job_in_use, jobs_of

    latest = jobs_of(settings.models)[-1]
    in_use = job_in_use(settings.models)
    hint = f"this is the latest training; for the one in use, add --job {in_use}"
    needs_hint = job is None and latest != in_use
    try:
        with showing_progress(WAITING):
            part, notes = release_model(settings, kind, job or latest)
    except InputError as error:
        if needs_hint:
            raise InputError(f"{error} ({hint})") from None
        raise
    say_notes([hint, *notes] if needs_hint else notes)
    owner = part.owners[part.label_owner]
    folder = f"{shelf}/{settings.model}/{part.job}"
    if as_json:
        print_json({"model": part.job, "owner": owner, "folder": folder})
    else:
        print(news.format(owner=owner, folder=folder))


@coordinator.command()
def jobs(config: Config, *, model: ModelName = None, as_json: AsJson = False) -> None:
    """List a model's trainings, each with its settings, its score and its partners' approvals.

    Example: vertree coordinator jobs notary/config.toml --model main
    """
    list_trainings(coordinator_config(config, None, model), as_json)


@coordinator.command()
def use(
    config: Config,
    *,
    job: Annotated[str, typer.Option("--job", metavar="JOB", help="One that jobs lists.")],
    model: ModelName = None,
    as_json: AsJson = False,
) -> None:
    """Put one of a model's trainings in use.

    Example: vertree coordinator use notary/config.toml --job JOB
    """
    from vertree.coordinator.models import put_in_use

    settings = coordinator_config(config, None, model)
    put_in_use(settings.models, job)
    list_trainings(settings, as_json)


def _print_prediction_job(outcome: "FinishedJob", as_json: bool, by: str | None = None) -> None:
    from vertree.core.model.storage import Model
    from vertree.core.render.labels import class_names
    from vertree.core.render.measurement import beyond_metrics
    from vertree.core.render.summary import metrics
    from vertree.scenarios.reports import tables
    from vertree.scenarios.results import match_counts

    alignment = outcome.alignment
    part = outcome.part
    rows = {"aligned": alignment.common} | match_counts(alignment, part.settings.join)
    described = {"job": outcome.job, "model": part.job, "rows": rows}
    sets = {}
    found = {}
    if measured := outcome.measured:
        classes = class_names(Model(part, {}))
        sets["test"] = metrics(measured.metrics, classes)
        found = beyond_metrics(measured, classes, by)
    say_notes(outcome.notes)
    if as_json:
        print_json(described | {"metrics": sets} | found)
        return
    print(*tables.matched_rows(rows), sep="\n")
    if sets:
        print_evaluation(sets["test"], found, part.protocol)
        if not part.target.classes:
            print(tables.WITHOUT_UNITS)
    else:
        print(f"{part.owners[part.label_owner]} has the results of job {outcome.job}.")

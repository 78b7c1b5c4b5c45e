"""Commands for one party on its own host, and for the bundles that run them."""

import shlex
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vertree.cli.assignments import Assignments, assigned, job_and_tree
from vertree.cli.flags import (
    JOB,
    TREE,
    AsJson,
    Given,
    Overwrite,
    ScenarioPath,
    flags,
    pair,
)
from vertree.cli.output import print_json, print_table, say, say_notes, showing_progress
from vertree.cli.predict import By, Explain, Probabilities, Threshold, Without, print_evaluation
from vertree.cli.train import Resume, offering_resume, print_result
from vertree.cli.trainings import list_trainings
from vertree.core.errors import InputError, RefusalError
from vertree.core.settings.base import parse
from vertree.core.settings.toml import load
from vertree.core.system.folders import new_folder

if TYPE_CHECKING:
    from vertree.coordinator.deployed import CoordinatorConfig, FinishedJob
    from vertree.core.protocols.jobs.open import Reporting, Unsealing
    from vertree.parties.config import OwnerConfig

Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="This party's TOML file.")]
DatasetName = Annotated[
    str | None, typer.Option(metavar="NAME", help="As the owners call it. Default: training.")
]
ModelName = Annotated[str | None, typer.Option(metavar="NAME", help="Default: main.")]
Released = Annotated[
    str | None,
    typer.Option("--job", metavar="JOB", help="Default: the latest training."),
]
WAITING = "waiting for the owners"
_DEPLOYED_SEGMENTS = 5


def identity(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")] = Path("identity"),
    days: Annotated[
        int, typer.Option(metavar="N", min=1, max=3650, help="How long it lasts.")
    ] = 365,
    as_json: AsJson = False,
) -> None:
    """Make a key that stays on this host, and a certificate to hand to the other parties.

    Example: vertree identity --out bank/identity
    """
    from vertree.core.crypto.identity import CERTIFICATE_FILE, KEY_FILE, Identity

    if (out / KEY_FILE).exists():
        raise InputError(f"{out} already holds a key; to renew, name a new folder with --out")
    made = Identity.create(days)
    with new_folder(out, overwrite=False, marker=KEY_FILE) as folder:
        made.save(folder)
    facts = {
        "certificate": str(out / CERTIFICATE_FILE),
        "fingerprint": made.certificate.fingerprint,
        "expires": f"{made.certificate.parsed.not_valid_after_utc:%Y-%m-%d}",
    }
    if as_json:
        print_json(facts)
    else:
        print_table([*map(list, facts.items())], text_columns=2)


def owner(
    config: Config,
    check: Annotated[
        bool, typer.Option("--check", help="Only ask the running owner for its health.")
    ] = False,
) -> None:
    """Serve one organisation's data to its pinned coordinator, until stopped.

    Example: vertree owner bank/config.toml
    """
    from vertree.core.crypto.expiry import expiry_warnings
    from vertree.parties.config import OwnerConfig

    if check:
        settings = load(OwnerConfig, config)
        _warn(*expiry_warnings(settings.expiries()))
        _check_owner(settings)
        print("serving")
        return
    from vertree.parties.deployed import DeployedSite
    from vertree.parties.hosting import hosting
    from vertree.scenarios.reports.model_report import write_report_in

    site = DeployedSite(config, say, write_report_in)
    with suppress(KeyboardInterrupt), hosting(site, say) as (address, url):
        if url:
            say(f"{site.name} answers its applications at {url}")
        say(f"{site.name} is {'dialling' if site.config.dial else 'listening on'} {address}")
        while True:
            time.sleep(1)  # A signal may land on any thread, and is handled when this one wakes.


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
    settings = _named_config(config, dataset, model)
    with (
        suppress(KeyboardInterrupt),
        monitored(settings.metrics, settings.expiries, _warn),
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


def deploy(
    scenario: ScenarioPath,
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the bundle goes.")],
    party: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this party, for its own host.")
    ] = None,
    address: Annotated[
        list[str] | None,
        typer.Option(metavar="OWNER=HOST:PORT", help="With --party: where an owner is reached."),
    ] = None,
    rootless: Annotated[
        bool, typer.Option("--rootless", help="For rootless Docker or Podman.")
    ] = False,
    serve: Annotated[bool, typer.Option("--serve", help="Also score on request.")] = False,
    service_host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST", help="With --serve: a name that applications call it by."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write a Docker Compose bundle for a scenario.

    Example: vertree deploy demo/scenario.toml --out bundle
    """
    from vertree.scenarios.deploy.bundles import COMPOSE_FILE, Bundle
    from vertree.scenarios.deploy.edits import UNEDITED_COPIES
    from vertree.scenarios.scenario import Scenario

    addresses = dict(pair(text, "--address", "OWNER=HOST:PORT") for text in address or ())
    bundle = Bundle(load(Scenario, scenario), party, addresses, rootless, serve, service_host or ())
    with new_folder(out, overwrite, COMPOSE_FILE, UNEDITED_COPIES) as folder:
        fingerprints, notes = bundle.write(folder, earlier=out)
    say_notes(notes)
    if as_json:
        print_json({"compose": str(out / COMPOSE_FILE), "fingerprints": fingerprints})
        return
    print_table([["party", "fingerprint"], *map(list, fingerprints.items())], text_columns=2)
    if party:
        others = ", ".join(f"{name}.pem" for name in bundle.everyone if name != party)
        say(f"hand {out / party / 'identity' / 'certificate.pem'} to the other parties")
        say(f"put theirs in {out / party / 'peers'} as {others}")
    if party != "coordinator":
        say_notes(["each party is set down as its own organisation; correct config.toml if not so"])
    if answering := bundle.answering_owner:
        say(f"applications need the token and certificate.pem in {out / answering / 'service'}")
    if not serve:
        say(f"then, in {out}: docker compose up --build")
    elif "coordinator" in bundle.parties:
        say(f"then, in {out}: docker compose run --build --rm coordinator, which trains")
        say("and then, to serve: docker compose up --build --detach")
    else:
        say(f"then, in {out}: docker compose up --build --detach")


def coordinator_config(path: Path, dataset: str | None, model: str | None) -> "CoordinatorConfig":
    """Read the coordinator's config with any names that flags give, and warn of expiry."""
    from vertree.core.crypto.expiry import expiry_warnings

    config = _named_config(path, dataset, model)
    _warn(*expiry_warnings(config.expiries()))
    return config


def _warn(*warnings: str) -> None:
    for warning in warnings:
        say(f"warning: {warning}")


def _named_config(path: Path, dataset: str | None, model: str | None) -> "CoordinatorConfig":
    """Read the coordinator's config, with any names that flags give."""
    from vertree.coordinator.deployed import CoordinatorConfig

    names = {key: name for key, name in (("dataset", dataset), ("model", model)) if name}
    return load(CoordinatorConfig, path).changed(**names)


def _check_owner(settings: "OwnerConfig") -> None:
    """Raise unless this owner is running. If it dials, say how that goes."""
    from vertree.core.crypto.identity import Certificate, Identity
    from vertree.wire.transport import check_health

    identity = Identity.load(settings.identity)
    if settings.dial:
        from vertree.parties.dialling import check_dialling

        pin = Certificate.load(settings.coordinator.certificate)
        say(check_dialling(settings.dial, identity, pin))
    else:
        assert settings.listen is not None
        host, _, port = settings.listen.rpartition(":")
        host = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
        check_health(f"{host}:{port}", identity)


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

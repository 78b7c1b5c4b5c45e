"""Commands for one party on its own host, and for the bundles that run them."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from vertree.cli.assignments import Assignments, assigned, job_and_tree
from vertree.cli.flags import (
    JOB,
    TREE,
    AsJson,
    Given,
    Overwrite,
    ScenarioPath,
    flag_of,
    flags,
    pair,
)
from vertree.cli.output import print_json, print_table, say, say_notes, showing_progress
from vertree.cli.predict import Explain, Probabilities, Threshold
from vertree.cli.train import print_result
from vertree.core.errors import InputError
from vertree.core.settings.base import parse
from vertree.core.settings.toml import load
from vertree.core.system.files import new_folder

if TYPE_CHECKING:
    from vertree.coordinator.deployed import FinishedJob

Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="This party's TOML file.")]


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
    from vertree.core.crypto.identity import Identity
    from vertree.parties.config import OwnerConfig
    from vertree.wire.transport import check_health

    if check:
        own = load(OwnerConfig, config)
        host, _, port = own.listen.rpartition(":")
        host = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
        check_health(f"{host}:{port}", Identity.load(own.identity))
        print("serving")
        return
    from vertree.parties.deployed import DeployedSite
    from vertree.parties.hosting import hosting

    site = DeployedSite(config, say)
    with suppress(KeyboardInterrupt), hosting(site) as (address, url):
        if url:
            say(f"{site.name} answers its applications at {url}")
        say(f"{site.name} is listening on {address}")
        while True:
            time.sleep(1)  # A signal may land on any thread, and is handled when this one wakes.


@flags(job=JOB, tree=TREE)
def coordinator(
    action: Annotated[
        Literal["train", "predict", "evaluate", "serve", "jobs", "use"],
        typer.Argument(metavar="train|predict|evaluate|serve|jobs|use"),
    ],
    config: Config,
    *,
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="As the owners call it. Default: training.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Default: main.")] = None,
    use: Annotated[
        str | None, typer.Option("--job", metavar="JOB", help="For use: one that jobs lists.")
    ] = None,
    probabilities: Probabilities = False,
    explain: Explain = False,
    threshold: Threshold = None,
    as_json: AsJson = False,
    assignments: Assignments = None,
    job: Given,
    tree: Given,
) -> None:
    """Run a job or a service with owners on other hosts, or pick the training in use.

    Example: vertree coordinator predict notary/config.toml --dataset march
    """
    from vertree.coordinator.deployed import CoordinatorConfig, apply_model, train_model
    from vertree.core.model.predictions import Question

    question = parse(
        Question, {"probabilities": probabilities, "threshold": threshold, "explain": explain}
    )
    if action != "predict" and question != Question(
        threshold=threshold if action == "serve" else None
    ):
        raise InputError("--probabilities, --explain and --threshold are for predict")
    if (action == "use") != (use is not None):
        raise InputError("use takes --job JOB, and nothing else does")
    if action != "train" and (job or tree):
        raise InputError(f"{flag_of(next(iter(job | tree)))} is for train")
    if action != "train" and assignments:
        raise InputError("--set is for train")
    job, tree = job_and_tree(assigned(assignments, job | tree), job, tree)
    names = {key: name for key, name in (("dataset", dataset), ("model", model)) if name}
    own = load(CoordinatorConfig, config).changed(**names, **job, tree=tree)
    if action == "serve":
        from vertree.coordinator.service import serve_model

        with suppress(KeyboardInterrupt):
            serve_model(own, question, say)
        return
    if action in ("jobs", "use"):
        _list_jobs(own.models, use, as_json)
        return
    start, cpu_start = time.perf_counter(), time.process_time()
    with showing_progress("waiting for the owners") as progress:
        if action == "train":
            outcome = train_model(own, progress)
        else:
            outcome = apply_model(own, question, evaluate=action == "evaluate")
    if action == "train":
        from vertree.core.model.storage import Model
        from vertree.scenarios.results import Result, local_cost, row_counts

        held, alignment = Model(outcome.part, {}), outcome.alignment
        rows = row_counts(held, alignment)
        cost = local_cost(start, cpu_start, outcome.fit_seconds)
        traffic = outcome.traffic
        cost |= {"bytes": traffic.bytes, "rounds": traffic.rounds, "trips": traffic.one_way_trips}
        print_result(
            Result(held, rows, cost, tuple(outcome.notes)), own.models / outcome.job, as_json
        )
    else:
        _print_prediction_job(outcome, as_json)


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
    serve: Annotated[bool, typer.Option("--serve", help="Also allow scoring on request.")] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write a Docker Compose bundle for a scenario.

    Example: vertree deploy demo/scenario.toml --out bundle
    """
    from vertree.scenarios.deploy.bundles import COMPOSE_FILE, Bundle
    from vertree.scenarios.scenario import Scenario

    addresses = dict(pair(text, "--address", "OWNER=HOST:PORT") for text in address or ())
    bundle = Bundle(load(Scenario, scenario), party, addresses, rootless, serve)
    with new_folder(out, overwrite, COMPOSE_FILE) as folder:
        fingerprints = bundle.write(folder, earlier=out)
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
    say(f"then, in {out}: docker compose up --build")


def _list_jobs(folder: Path, use: str | None, as_json: bool) -> None:
    from vertree.coordinator import models

    if use is not None:
        models.put_in_use(folder, use)
    parts, in_use = (
        [models.load_job(folder, job) for job in models.jobs_of(folder)],
        models.job_in_use(folder),
    )
    jobs = [
        {
            "job": own.job,
            "protocol": own.protocol,
            "learner": own.settings.tree.learner,
            "in_use": own.job == in_use,
        }
        for own in parts
    ]
    if as_json:
        print_json({"jobs": jobs})
        return
    lines = [[*map(str, [*own.values()][:3]), "in use" if own["in_use"] else ""] for own in jobs]
    print_table([["job", "protocol", "learner", ""], *lines], text_columns=4)


def _print_prediction_job(outcome: "FinishedJob", as_json: bool) -> None:
    from vertree.core.model.storage import Model
    from vertree.core.render.naming import class_names
    from vertree.core.render.summary import metrics
    from vertree.scenarios.reports import tables

    alignment, part = outcome.alignment, outcome.part
    rows = {"aligned": alignment.common, "owners": alignment.owners_rows}
    if part.settings.join == "left":
        rows["matched"] = alignment.matched
    described = {"job": outcome.job, "model": part.job, "rows": rows}
    found = (
        {"test": metrics(outcome.metrics, class_names(Model(part, {})))} if outcome.metrics else {}
    )
    say_notes(outcome.notes)
    if as_json:
        print_json(described | {"metrics": found})
        return
    print(tables.matched_rows(rows))
    for table in tables.findings({"metrics": {"evaluated": found["test"]}}) if found else ():
        print_table(table)
    if not found:
        print(f"{part.owners[part.label_owner]} has the results of job {outcome.job}.")

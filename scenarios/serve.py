"""Serving a local run: a throw-away deployment on this host, whose policies allow anything."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import tomli_w

from vertree.coordinator.deployed import CoordinatorConfig
from vertree.coordinator.service import serve_model
from vertree.core.crypto.identity import CERTIFICATE_FILE, Identity
from vertree.core.errors import InputError, VertreeError
from vertree.core.model.match_rates import rates_to_keep
from vertree.core.model.predictions import Question
from vertree.core.model.rereading import read_later
from vertree.core.model.sealed import with_used_columns
from vertree.core.model.storage import Model, save_part
from vertree.core.prepare.labels import MAX_CLASSES
from vertree.core.prepare.noise import Noise
from vertree.core.protocols.jobs.serve import Service
from vertree.core.settings.base import COORDINATOR, parse
from vertree.core.settings.sources import PASSWORD_VARIABLE, Database, PostgresDatabase, anchored
from vertree.core.system.files import write_private
from vertree.parties.deployed import DeployedSite
from vertree.parties.hosting import hosting
from vertree.parties.state import NOISE_KEY
from vertree.scenarios.predict import Files, check_matches, check_owners
from vertree.scenarios.stand_in import with_stand_in

ANSWERS_PER_PERSON: int | str = "unlimited"
"""Without a limit no counts are kept. benchmarks/serving.py sets one, so as to time them."""
_CONSENTS = dict.fromkeys(("serving", "probabilities", "values", "explanations", "matches"), True)


def serve(
    model: Model,
    files: Files,
    question: Question,
    positive: str | None,
    port: int,
    say: Callable[[str], None],
) -> None:
    """Answer on this port of 127.0.0.1 until interrupted. Each owner is a process."""
    whole, _ = model.whole()
    Service.of(whole, question)  # Refuse a model that cannot be served before any owner starts.
    check_owners(model, files)
    parts = {name: with_used_columns(part, whole) for name, part in model.owners.items()}
    # Check the files here, since an owner would write any fault only to its own log.
    tables = {name: read_later(part, *files[name], labelled=False) for name, part in parts.items()}
    for note in check_matches(model, tables):
        say(f"note: {note}")
    del tables
    whole = whole.model_copy(update={"match_rates": rates_to_keep(whole)})
    if has_stand_in := len(parts) == 1:
        parts, files = with_stand_in(whole, parts, files)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        processes = {}
        for name in (*parts, COORDINATOR):
            Identity.create().save(folder / name)
        save_part(folder / COORDINATOR / "models" / "main" / whole.job, whole)
        for name, part in parts.items():
            data, reading = files[name]
            save_part(folder / name / "models" / "main" / whole.job, part)
            # With the local job's key, the service answers as `predict` does.
            write_private(folder / name / NOISE_KEY, Noise(part.seed).key().reveal())
            dataset = reading.model_dump(mode="json", exclude_unset=True, exclude_none=True)
            dataset["data"] = str(anchored(data, Path.cwd()))
            dataset.pop("query", None)
            if isinstance(data, Database):
                dataset["query"] = reading.query or part.reading.query
            environment = dict(os.environ)
            if isinstance(data, PostgresDatabase) and data.password:
                environment[PASSWORD_VARIABLE] = data.password  # It stays out of the config file.
            if positive and part.label:
                dataset["positive"] = positive
            config = _owner_config(name, tuple(parts), dataset)
            config["policy"]["without"] = model.departed
            if part.label:
                config["service"] = {"listen": f"127.0.0.1:{port}"}
            write_private(folder / name / "config.toml", tomli_w.dumps(config))
            command = [sys.executable, "-P", "-m", __name__, str(folder / name / "config.toml")]
            processes[name] = stack.enter_context(
                subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=environment,
                    start_new_session=True,
                )
            )
        endpoints = {name: _endpoints_of(name, process) for name, process in processes.items()}
        owners = {
            name: {"address": endpoint["address"], "certificate": folder / name / CERTIFICATE_FILE}
            for name, endpoint in endpoints.items()
        }
        home = folder / COORDINATOR
        url = endpoints[whole.owners[whole.label_owner]]["url"]
        coordinator = parse(CoordinatorConfig, {"identity": home, "folder": home, "owners": owners})

        def is_over() -> bool:
            for name, process in processes.items():
                if process.poll() is not None:
                    raise VertreeError(f"the process of {name} died")
            return False

        serve_model(
            coordinator,
            question,
            lambda text: say(f"{url}: {text}"),
            is_over,
            model.departed,
            has_stand_in,
        )


def _owner_config(name: str, owners: tuple[str, ...], dataset: dict[str, Any]) -> dict[str, Any]:
    def peer(other: str) -> dict[str, str]:
        return {"certificate": f"../{other}/{CERTIFICATE_FILE}", "organisation": other}

    unbounded = {
        "approval": "automatic",
        "answers_per_person": ANSWERS_PER_PERSON,
        "predicted_rows": 2**62,
        "max_classes": MAX_CLASSES,
        "evaluators": owners,
    }
    return {
        "name": name,
        "organisation": name,
        "listen": "127.0.0.1:0",
        "identity": ".",
        "folder": ".",
        "coordinator": peer(COORDINATOR),
        "peers": {other: peer(other) for other in owners if other != name},
        "policy": _CONSENTS | unbounded,
        "datasets": {"training": dataset},
    }


def _endpoints_of(name: str, process: "subprocess.Popen[bytes]") -> dict[str, str]:
    """Wait for an owner to start, and return its gRPC `address` and its service's `url`."""
    assert process.stdout is not None
    endpoints: dict[str, str] = json.loads(process.stdout.readline() or "{}")
    if "address" not in endpoints:
        raise (
            InputError(endpoints["error"])
            if endpoints
            else VertreeError(f"the process of {name} died")
        )
    return endpoints


def _host(config: Path) -> None:
    """Run one owner, until its parent closes its input or dies."""
    try:
        with hosting(DeployedSite(config, say=lambda text: None)) as (address, url):
            print(json.dumps({"address": address, "url": url}), flush=True)
            sys.stdin.read()
    except InputError as error:
        print(json.dumps({"error": str(error)}), flush=True)


if __name__ == "__main__":
    _host(Path(sys.argv[1]))

"""Docker Compose bundles: a folder for each party, and a context to build their one image from."""

import math
import os
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w
import yaml

from vertree.core.crypto.identity import KEY_FILE, Identity
from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.prepare.dataset import ABSENT, Dataset
from vertree.core.prepare.join import fewest_matched, joined_rows
from vertree.core.prepare.keys import paired_ids
from vertree.core.prepare.labels import ClassLabels, NumberLabels
from vertree.core.protocols.job_settings import check_served
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.settings.base import COORDINATOR, Address, Settings, parse
from vertree.core.settings.sources import PASSWORD_VARIABLE, PostgresDatabase
from vertree.core.settings.training import LEARNERS
from vertree.core.system.files import read_text, reading, write_private
from vertree.core.tables.read.databases import QueryResult, fetched
from vertree.core.tables.read.parquet import parquet_files
from vertree.core.tables.spelling import category_key
from vertree.core.tree.layout import first_other_owner
from vertree.parties.policy import Policy
from vertree.parties.site import LabelUse
from vertree.scenarios.deploy.build_context import write_build_context
from vertree.scenarios.deploy.edits import keep_edits
from vertree.scenarios.deploy.service import (
    SERVICE_FOLDER,
    SERVICE_PORT,
    SERVICE_TABLE,
    check_hosts,
    write_credentials,
)
from vertree.scenarios.scenario import Scenario

COMPOSE_FILE = "compose.yaml"
PORT = 7700
SERVING = "coordinator-serve"
"""The Compose service that keeps a model's service up."""

_CONFIG = "/party/config.toml"
_METRICS = "127.0.0.1:9464"
_NON_ROOT = 10_001


class _Addresses(Settings):
    address: dict[str, Address]


@dataclass(frozen=True)
class Bundle:
    """A scenario as Compose services. Raises `InputError` if they could not run."""

    scenario: Scenario
    party: str | None
    """The one party of a bundle for its own host."""
    addresses: Mapping[str, str]
    """Where the coordinator finds owners that are on other hosts."""
    rootless: bool = False
    """Whether the engine runs as the bundle's user, whom its containers then see as root."""
    allows_serving: bool = False
    """Whether the bundle scores on request."""
    service_hosts: Sequence[str] = ()
    """The names or addresses under which applications on other hosts reach the label owner."""

    def __post_init__(self) -> None:
        parse(_Addresses, {"address": self.addresses})
        chosen = ((PROTOCOLS, self.scenario.protocol), (LEARNERS, self.scenario.tree.learner))
        for registry, name in chosen:
            if name not in registry.builtin:
                raise InputError(
                    f"the {registry.kind} {name} is a plug-in, and a bundle's image holds only "
                    "vertree; install both on each host, and run vertree owner and coordinator"
                )
        for name in filter(None, (self.party, *self.addresses)):
            if name not in self.everyone:
                raise InputError(
                    f"there is no party {quoted(name)}; {suggestion(name, self.everyone)}"
                )
        for name in self.scenario.owners:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name) or name.lower() == "build":
                raise InputError(
                    f"{quoted(name)} cannot name a service; use ASCII letters, digits, - and _, "
                    "and not the word build"
                )
            if self.party == COORDINATOR and name not in self.addresses:
                raise InputError(
                    f"the coordinator dials each owner; add --address {name}=HOST:PORT"
                )
        if self.allows_serving and self.scenario.protocol != "mpc":
            raise InputError(f"--serve needs protocol mpc, not {self.scenario.protocol}")
        if self.allows_serving and SERVING in map(str.lower, self.scenario.owners):
            raise InputError(f"--serve needs the name {SERVING} for itself; rename that owner")
        if self.service_hosts and not self.answering_owner:
            raise InputError("--service-host needs --serve, and a bundle with the label owner")
        check_hosts(self.service_hosts)
        if self.addresses and self.party is None:
            raise InputError("--address needs --party; in one bundle, services find each other")
        for dataset in self._datasets.values():
            check_served(self.scenario.settings.spelled_out(), dataset)

    @property
    def everyone(self) -> list[str]:
        """The names of the scenario's owners, and the coordinator's."""
        return [*self.scenario.owners, COORDINATOR]

    @property
    def parties(self) -> list[str]:
        """The names of the parties that this bundle holds."""
        return [self.party] if self.party else self.everyone

    @property
    def answering_owner(self) -> str | None:
        """The label owner's name, if this bundle holds it and it answers applications."""
        name = next(name for name, file in self.scenario.owners.items() if file.label)
        return name if self.allows_serving and name in self.parties else None

    def write(self, folder: Path, earlier: Path) -> tuple[dict[str, str], list[str]]:
        """Write the bundle into `folder`. Return each of its parties' fingerprints, and any notes.

        An `earlier` bundle's identities are kept, because other parties pin them, and so is all
        that its operators have changed.
        """
        identities = {}
        for name in self.parties:
            kept = earlier / name / "identity"
            identities[name] = (
                Identity.load(kept) if (kept / KEY_FILE).exists() else Identity.create()
            )
        for name, identity in identities.items():
            identity.save(folder / name / "identity")
            (folder / name / "peers").mkdir()
            for other in identities.keys() - {name}:
                write_private(
                    folder / name / "peers" / f"{other}.pem", identities[other].certificate.pem
                )
            if name == COORDINATOR:
                config = tomli_w.dumps(self._coordinator())
            else:
                policy = self._policy(name).as_toml()
                config = f"{tomli_w.dumps(self._owner(name, folder))}\n{policy}"
            write_private(folder / name / "config.toml", config)
        # The files are private to their user, so the containers must run as that user.
        if self.rootless:
            user = (0, 0)
        elif os.getuid():
            user = (os.getuid(), os.getgid())
        else:
            user = (_NON_ROOT, _NON_ROOT)
        write_build_context(folder / "build")
        compose = _project_name(earlier / COMPOSE_FILE) | self._compose(user)
        write_private(folder / COMPOSE_FILE, yaml.safe_dump(compose, sort_keys=False))
        notes = keep_edits(folder, earlier)
        if owner := self.answering_owner:
            inner = Path(owner, SERVICE_FOLDER)
            notes += write_credentials(folder / inner, earlier / inner, owner, self.service_hosts)
        if user == (_NON_ROOT, _NON_ROOT):
            for name in self.parties:
                _hand_over(folder / name, earlier / name)
        fingerprints = {name: made.certificate.fingerprint for name, made in identities.items()}
        return fingerprints, notes

    def _owner(self, name: str, folder: Path) -> dict[str, Any]:
        """Copy this owner's data into the bundle's `folder`. Return its config but the policy."""
        scenario = self.scenario
        file = self.scenario.owners[name]
        dataset = file.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        if not self._reads_server(name):
            dataset["data"] = f"data/{_copy(self._contents[name], folder / name / 'data')}"
            dataset.pop("query", None)
        if file.label is not None:
            dataset["task"] = scenario.tree.task
        if file.label is not None and isinstance(scenario.tree.class_weight, dict):
            dataset["class_weight"] = scenario.tree.class_weight

        def peer(other: str) -> dict[str, str]:
            return {"certificate": f"peers/{other}.pem", "organisation": other}

        config = {
            "name": name,
            "organisation": name,
            "listen": f"0.0.0.0:{PORT}",
            "identity": "identity",
            "folder": "/state/results",
            "coordinator": peer(COORDINATOR),
            "peers": {other: peer(other) for other in scenario.owners if other != name},
            "datasets": {"training": dataset},
        }
        if name == self.answering_owner:
            config["service"] = SERVICE_TABLE
        return config

    def _reads_server(self, name: str) -> bool:
        """Whether this owner's container queries a database, and so gets no copy of the rows.

        A bundle of all parties has no route to a server. A SQLite file may hold other tables too.
        """
        return bool(self.party) and isinstance(self.scenario.owners[name].data, PostgresDatabase)

    def _policy(self, name: str) -> Policy:
        """The policy with which this owner allows the scenario's job, and little else."""
        scenario = self.scenario
        owners = list(self.scenario.owners)
        labelled = next(place for place, file in enumerate(scenario.owners.values()) if file.label)
        settings = scenario.settings
        file = scenario.label_owner
        by_name = isinstance(settings.tree.class_weight, dict)
        if by_name:  # They stay in the label owner's dataset.
            settings = settings.changed(tree={"class_weight": "none"})
        # Another host's bundle cannot see weights that are in the file itself, nor its label.
        dataset = self._datasets.get(owners[labelled])
        key = map(category_key, file.id)
        groups_freely = isinstance(file.group, str) and category_key(file.group) not in key
        use = (
            LabelUse.of(dataset)
            if dataset
            else LabelUse(
                bool(file.weight), by_name, bool(file.hold_out), groups_freely, bool(file.exposure)
            )
        )
        is_number = (
            isinstance(dataset.labels, NumberLabels)
            if dataset
            else settings.tree.task == "regression" or settings.tree.is_poisson
        )
        policy = Policy.for_job(settings, use).changed(
            values=is_number, serving=self.allows_serving
        )
        evaluator = owners[first_other_owner(labelled)]
        if scenario.protocol == "mpc" and name not in (owners[labelled], evaluator):
            policy = policy.changed(evaluators=(evaluator,))
        if dataset and isinstance(dataset.labels, ClassLabels):
            policy = policy.changed(max_classes=max(policy.max_classes, len(dataset.labels.names)))
        if self.party:
            return policy
        # Under mpc, min_rows counts the rows that train. The label owner's secret decides which
        # are held out, so their number is not known yet, and half the expected one is safe.
        is_divided = scenario.protocol == "mpc" and (scenario.test_fraction or file.hold_out)
        most = self._common_rows * ((1 - scenario.test_fraction) / 2 if is_divided else 1)
        return policy.changed(
            approval="automatic",
            min_rows=min(policy.min_rows, max(1, int(most))),
            min_class_rows=min(policy.min_class_rows, self._rows_of_rarest_class()),
        )

    def _rows_of_rarest_class(self) -> float:
        """The most that `min_class_rows` can be for the scenario to run."""
        scenario = self.scenario
        datasets = list(self._datasets.values())
        labelled = next(place for place, dataset in enumerate(datasets) if dataset.labels)
        labels = datasets[labelled].labels
        if not isinstance(labels, ClassLabels):
            return math.inf
        ids = paired_ids([dataset.table for dataset in datasets], labelled)
        rows = joined_rows(ids, labelled, datasets[labelled].usable, scenario.join)
        classes = labels.classes[rows[labelled]]
        fewest = min(
            int(np.bincount(classes[of_owner != ABSENT], minlength=len(labels.names)).min())
            for of_owner in rows
        )
        if scenario.protocol == "mpc":
            return fewest
        # The older protocols count a class's training rows, of which half those expected is safe.
        is_divided = scenario.test_fraction or scenario.label_owner.hold_out
        return int(fewest * (1 - scenario.test_fraction) / 2) if is_divided else fewest

    @cached_property
    def _common_rows(self) -> int:
        if not (common := fewest_matched(list(self._datasets.values()), self.scenario.join)):
            raise InputError("no row with a label is common to all files")
        return common

    @cached_property
    def _datasets(self) -> dict[str, Dataset]:
        """The datasets of the owners in this bundle, by name."""
        settings = self.scenario.settings.spelled_out()
        return {
            name: Dataset.read(content, settings, self.scenario.owners[name].reading)
            for name, content in self._contents.items()
        }

    @cached_property
    def _contents(self) -> dict[str, Path | QueryResult]:
        """The file, or the query's rows, of each owner in this bundle."""
        return {
            name: fetched(file.data, file.query)
            for name, file in self.scenario.owners.items()
            if name in self.parties
        }

    def _coordinator(self) -> dict[str, Any]:
        # A scenario may keep options for a plug-in that it does not choose, and the image lacks.
        settings = self.scenario.settings.spelled_out().model_dump(exclude_none=True)
        if isinstance(settings["tree"]["class_weight"], dict):
            settings["tree"]["class_weight"] = "none"
        owners = {
            name: {
                "address": self.addresses.get(name, f"{name.lower()}:{PORT}"),
                "certificate": f"peers/{name}.pem",
            }
            for name in self.scenario.owners
        }
        config = {"identity": "identity", "folder": "/state/results", **settings, "owners": owners}
        # The serving container's health check reads the metrics.
        return config | {"metrics": {"listen": _METRICS}} if self.allows_serving else config

    def _compose(self, user: tuple[int, int]) -> dict[str, Any]:
        services = {name.lower(): self._service(name, user) for name in self.parties}
        compose = {"services": services, "volumes": {f"{name}-state": {} for name in services}}
        if self.allows_serving and COORDINATOR in self.parties:
            # Each training is charged to the budgets, so `docker compose up` must not start one.
            services[COORDINATOR]["profiles"] = ["jobs"]
            command = ["vertree", "coordinator", "serve", _CONFIG]
            services[SERVING] = self._service(COORDINATOR, user) | {
                "command": command,
                "healthcheck": _health_check(command),
                "restart": "unless-stopped",
            }
        if self.party:
            return compose
        networks: dict[str, Any] = {"default": {"internal": True}}
        if owner := self.answering_owner:
            # No port of an internal network is published, so this owner alone joins another.
            networks["applications"] = {}
            services[owner.lower()]["networks"] = list(networks)
        return compose | {"networks": networks}

    def _service(self, name: str, user: tuple[int, int]) -> dict[str, Any]:
        service: dict[str, Any] = {
            "build": "./build",
            "user": "{}:{}".format(*user),
            "read_only": True,
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges:true"],
            "volumes": [f"./{name}:/party:ro", f"{name.lower()}-state:/state"],
        }
        if name == COORDINATOR:
            service["command"] = ["vertree", "coordinator", "train", _CONFIG, "--use"]
            if not self.party:
                healthy = (owner.lower() for owner in self.scenario.owners)
                service["depends_on"] = {
                    owner: {"condition": "service_healthy"} for owner in healthy
                }
            return service
        service["command"] = ["vertree", "owner", _CONFIG]
        if self._reads_server(name):
            service["environment"] = [PASSWORD_VARIABLE]  # Compose passes on its own value.
        service["healthcheck"] = _health_check(service["command"])
        if self.party:
            published = self.addresses.get(name, f":{PORT}").rpartition(":")[2]
            service["ports"] = [f"{published}:{PORT}"]
        if name == self.answering_owner:
            service.setdefault("ports", []).append(f"{SERVICE_PORT}:{SERVICE_PORT}")
        if self.party or self.allows_serving:
            service["restart"] = "unless-stopped"
        return service


def _hand_over(folder: Path, earlier: Path) -> None:
    """As root, give a party's files to its container's user, whom an operator may have changed."""
    user = (_NON_ROOT, _NON_ROOT)
    if earlier.exists() and (facts := earlier.stat()).st_uid:
        user = (facts.st_uid, facts.st_gid)
    for path in (folder, *folder.rglob("*")):
        os.chown(path, *user)


def _health_check(command: list[str]) -> dict[str, Any]:
    """Return the health check of a service that runs this `command`, which takes `--check`."""
    return {
        "test": ["CMD", *command, "--check"],
        "interval": "10s",
        "timeout": "20s",
        "start_period": "60s",
    }


def _copy(content: Path | QueryResult, folder: Path) -> str:
    """Copy a file or a folder, or a query's rows as Parquet, into `folder`, and return its name."""
    if isinstance(content, QueryResult):
        name = "query.parquet"
        sink = pa.BufferOutputStream()
        pq.write_table(content.table, sink)
        write_private(folder / name, bytes(sink.getvalue()))
        return name
    name = content.resolve().name if content.is_dir() else content.name
    for source in parquet_files(content) if content.is_dir() else [content]:
        with reading(source):
            write_private(folder / name / source.relative_to(content), source.read_bytes())
    return name


def _project_name(earlier: Path) -> dict[str, Any]:
    """The `name:` that volumes are filed under. Without one, Compose takes the folder's name.

    An `earlier` Compose file's name, or its lack of one, is kept, or its models would be lost.
    """
    if not earlier.exists():
        return {"name": f"vertree-{secrets.token_hex(6)}"}
    try:
        compose = dict(yaml.safe_load(read_text(earlier)))
    except (yaml.YAMLError, TypeError, ValueError):
        raise InputError(f"{earlier} is damaged; mend it, since it names the volumes") from None
    return {"name": compose["name"]} if "name" in compose else {}

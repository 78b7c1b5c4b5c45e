"""Deployed parties on loopback: their folders, and owners served from this process."""

import json
from contextlib import ExitStack, contextmanager

import tomli_w

from support.tables import random_table
from vertree.coordinator.deployed import CoordinatorConfig
from vertree.core.crypto.identity import Identity
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.toml import load
from vertree.core.tables.write import table_csv
from vertree.parties.deployed import DeployedSite
from vertree.parties.owner import Owner
from vertree.parties.server import serving
from vertree.parties.state import LOG_FILE
from vertree.scenarios.data.split import cut

TABLE = random_table(5, rows=300, columns=6)
OWNERS = ("bank", "shop")
LENIENT = {"protocols": PROTOCOLS.names, "min_class_rows": 0, "approval": "automatic"}


class Sites:
    def __init__(self, folder, organisations=None, hands=None, **policy):
        """`hands` gives each owner's columns of `TABLE`."""
        hands = hands or {"bank": range(3), "shop": range(3, 6)}
        self.hands = hands
        self.folder = folder
        self.ports = {}
        self.owners = {}
        self.identities = {name: Identity.create() for name in (*hands, "notary")}
        organisations = {name: name for name in self.identities} | (organisations or {})
        self.configs = {}
        for name, identity in self.identities.items():
            identity.save(folder / name / "identity")

        def peer(name):
            pin = f"../{name}/identity/certificate.pem"
            return {"certificate": pin, "organisation": organisations[name]}

        for name, piece in cut(TABLE, ReadSettings(), hands).items():
            (folder / name / "data.csv").write_text(table_csv(piece.table))
            dataset = {"data": "data.csv", **piece.reading.model_dump(exclude_defaults=True)}
            self.configs[name] = {
                "name": name,
                "organisation": organisations[name],
                "listen": "127.0.0.1:0",
                "identity": "identity",
                "folder": "state",
                "coordinator": peer("notary"),
                "peers": {other: peer(other) for other in hands if other != name},
                "policy": LENIENT | policy,
                "datasets": {"training": dataset},
            }
            self.write(name)

    def path(self, name):
        return self.folder / name / "config.toml"

    def write(self, name):
        self.path(name).write_text(tomli_w.dumps(self.configs[name]))

    def coordinator(self, **settings):
        owners = {
            name: {
                "address": f"127.0.0.1:{self.ports[name]}",
                "certificate": f"../{name}/identity/certificate.pem",
            }
            for name in self.hands
        }
        self.configs["notary"] = {
            "identity": "identity",
            "folder": "state",
            "owners": owners,
            **PROTOCOLS[settings.get("protocol", "shuffle")].exact_with,
        } | settings
        self.write("notary")
        return load(CoordinatorConfig, self.path("notary"))

    def log(self, name):
        text = (self.folder / name / "state" / LOG_FILE).read_text()
        return [json.loads(line) for line in text.split("\n")[:-1]]

    @contextmanager
    def serving(self, *names):
        with ExitStack() as stack:
            for name in names or self.hands:
                self.owners[name] = Owner(DeployedSite(self.path(name), say=lambda text: None))
                address = f"127.0.0.1:{self.ports.get(name, 0)}"
                self.ports[name] = stack.enter_context(serving(self.owners[name], address))
            yield self

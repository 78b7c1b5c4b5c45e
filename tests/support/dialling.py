"""Deployed parties on loopback, of which some owners dial the coordinator."""

import socket
from collections import defaultdict
from contextlib import ExitStack, contextmanager

from support.sites import Sites
from vertree.coordinator.deployed import CoordinatorConfig
from vertree.core.settings.toml import load
from vertree.parties.deployed import DeployedSite
from vertree.parties.hosting import hosting


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class DiallingSites(Sites):
    def __init__(self, folder, diallers, **options):
        super().__init__(folder, **options)
        self.port = free_port()
        self.listen = f"127.0.0.1:{self.port}"
        self.said = defaultdict(list)
        for name in diallers:
            self.dial(name, self.listen)

    def dial(self, name, address):
        self.configs[name].pop("listen", None)
        self.configs[name]["dial"] = address
        self.ports[name] = 0
        self.write(name)

    def coordinator(self, **settings):
        super().coordinator(listen=self.listen, **settings)
        for name, owner in self.configs["notary"]["owners"].items():
            if "dial" in self.configs[name]:
                owner.pop("address", None)
        self.write("notary")
        return load(CoordinatorConfig, self.path("notary"))

    @contextmanager
    def serving(self, *names):
        with ExitStack() as stack:
            for name in names or self.hands:
                say = self.said[name].append
                address, _ = stack.enter_context(hosting(DeployedSite(self.path(name), say), say))
                self.ports[name] = int(address.rpartition(":")[2])
            yield self

"""A service of deployed owners on loopback, and a client for it."""

import json
import threading
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager

import numpy as np
import pandas as pd

from support.sites import OWNERS, Sites
from vertree.coordinator.service import serve_model
from vertree.core.model.predictions import Question
from vertree.parties.deployed import DeployedSite
from vertree.parties.hosting import hosting

CONSENT = {"serving": True, "probabilities": True, "explanations": True, "answers_per_person": 999}


def write_shop(sites, spend, ids=range(200)):
    path = sites.folder / "shop" / "data.csv"
    pd.DataFrame({"id": ids, "spend": spend[ids]}).to_csv(path.with_name("next.csv"), index=False)
    path.with_name("next.csv").replace(path)


def bank_and_shop(folder, **policy):
    """The shop lacks the last 100 of the bank's 300 customers."""
    sites = Sites(folder, **CONSENT | policy, allow={"join": ["left"]})
    rng = np.random.default_rng(0)
    income = rng.integers(0, 99, 300)
    spend = rng.integers(0, 99, 300)
    town = rng.choice([*"abc"], 300)
    label = np.where(income + 2 * spend + 60 * (town == "a") > 170, "yes", "no")
    sites.bank = pd.DataFrame({"id": range(300), "income": income, "town": town, "y": label})
    sites.bank.to_csv(folder / "bank" / "data.csv", index=False)
    write_shop(sites, spend)
    sites.spend = spend
    for name in OWNERS:
        sites.configs[name]["datasets"]["training"] = {"data": "data.csv", "id": "id"}
    sites.configs["bank"]["datasets"]["training"]["label"] = "y"
    return sites


def call(url, body=None, headers=(), context=None):
    """The status and the JSON. A body is sent as it is if it is bytes."""
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    request = urllib.request.Request(
        url, data, {"Content-Type": "application/json", **dict(headers)}
    )
    handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    try:
        with urllib.request.build_opener(*handlers).open(request, timeout=20) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        with error:
            return error.code, json.load(error)


def eventually(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Service:
    """Its owners can be stopped and started one by one."""

    def __init__(self, sites):
        self.sites = sites
        self.news = []
        self.running = {}
        self._stacks = {name: ExitStack() for name in OWNERS}

    def start(self, name):
        sites = self.sites
        sites.configs[name]["listen"] = f"127.0.0.1:{sites.ports.get(name, 0)}"
        sites.write(name)
        site = DeployedSite(sites.path(name), say=lambda text: None)
        self.running[name] = site
        address, url = self._stacks[name].enter_context(hosting(site))
        sites.ports[name] = int(address.rpartition(":")[2])
        if url:
            self.url = url

    def stop(self, name):
        self._stacks[name].close()

    def ask(self, *rows, **flags):
        return call(f"{self.url}/predict", {"rows": rows, **flags})

    @contextmanager
    def owners(self):
        self.sites.configs["bank"].setdefault("service", {"listen": "127.0.0.1:0"})
        with ExitStack() as stack:
            for name in OWNERS:
                self.start(name)
                stack.callback(self.stop, name)
            yield self

    @contextmanager
    def coordinator(self):
        over = threading.Event()
        given = self.sites.coordinator(), Question(), self.news.append, over.is_set
        thread = threading.Thread(target=serve_model, args=given, daemon=True)
        thread.start()
        try:
            eventually(lambda: self.news or not thread.is_alive())
            eventually(lambda: call(f"{self.url}/health")[0] == 200, seconds=10)
            yield self
        finally:
            over.set()
            thread.join(10)

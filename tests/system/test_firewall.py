"""Owners that dial out from behind a real firewall, in network namespaces."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from support import VERTREE, need_namespaces, tool
from support.service import bank_and_shop, eventually

INSIDE = "10.98.0.1"
OUTSIDE = "10.98.0.2"
FIREWALL = """
table inet wall {
    chain incoming {
        type filter hook input priority 0; policy drop;
        iif lo accept
        ct state established,related accept
    }
}
"""
ASK = """
import json, urllib.request
body = json.dumps({"rows": [{"id": 1, "income": 5, "town": "a"}]}).encode()
request = urllib.request.Request(
    "http://127.0.0.1:8700/predict", body, {"Content-Type": "application/json"}
)
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=20)
"""


class Host:
    """A network namespace, whose processes end with the stack."""

    def __init__(self, stack, name):
        self.stack = stack
        self.name = f"vertree{os.getpid()}{name}"
        self.prefix = ["ip", "netns", "exec", self.name]
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "delete", self.name], check=True)
        self.ip("link set lo up")

    def ip(self, words):
        subprocess.run(["ip", "-n", self.name, *words.split()], check=True)

    def run(self, *command, **options):
        return subprocess.run([*self.prefix, *command], capture_output=True, text=True, **options)

    def start(self, *arguments):
        process = subprocess.Popen([*self.prefix, *VERTREE, *arguments])
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process


@pytest.mark.wide
def test_owners_behind_a_firewall_train_and_serve_at_once(tmp_path):
    need_namespaces()
    sites = bank_and_shop(tmp_path)
    listen = f"{OUTSIDE}:7700"
    sites.configs["bank"]["service"] = {"listen": "127.0.0.1:8700"}
    sites.configs["shop"]["listen"] = "0.0.0.0:7700"
    del sites.configs["bank"]["listen"]
    sites.configs["bank"]["dial"] = listen
    sites.ports = {"bank": 7700, "shop": 7700}
    sites.coordinator(protocol="mpc", tree={"max_depth": 2}, listen=listen, wait_seconds=2)
    notary = sites.configs["notary"]
    del notary["owners"]["bank"]["address"]
    notary["owners"]["shop"]["address"] = f"{INSIDE}:7700"
    for name in sites.configs:
        sites.write(name)
    train = *VERTREE, "coordinator", "train", sites.path("notary")

    with ExitStack() as stack:
        inside = Host(stack, "in")
        outside = Host(stack, "out")
        inside.ip(f"link add eth0 type veth peer name eth0 netns {outside.name}")
        for host, address in ((inside, INSIDE), (outside, OUTSIDE)):
            host.ip(f"address add {address}/24 dev eth0")
            host.ip("link set eth0 up")
        inside.run(tool("nft"), "-f", "-", input=FIREWALL, check=True)

        def is_up(name):
            return inside.run(*VERTREE, "owner", sites.path(name), "--check").returncode == 0

        def is_answered():
            return inside.run(sys.executable, "-c", ASK).returncode == 0

        # The firewall is real: an owner that listens behind it is healthy, and out of reach.
        inside.start("owner", sites.path("bank"))
        shop = inside.start("owner", sites.path("shop"))
        eventually(lambda: is_up("shop") and is_up("bank"))
        assert f"shop does not answer at {INSIDE}:7700" in outside.run(*train).stderr

        shop.kill()
        sites.configs["shop"]["dial"] = listen
        del sites.configs["shop"]["listen"], notary["owners"]["shop"]["address"]
        notary["wait_seconds"] = 60
        for name in ("shop", "notary"):
            sites.write(name)
        inside.start("owner", sites.path("shop"))
        outside.run(*train, check=True)
        assert inside.run("ss", "-Hltun").stdout.split()[4::6] == ["127.0.0.1:8700"]

        service = outside.start("coordinator", "serve", sites.path("notary"))
        eventually(is_answered)
        outside.run(*train, "--model", "second", check=True)
        assert is_answered()

        # A command that is killed leaves nothing behind that would hinder the next.
        service.kill()
        outside.run(*train, "--model", "third", check=True)
    assert len(list((tmp_path / "shop" / "state" / "models").glob("*/*/model.json"))) == 3

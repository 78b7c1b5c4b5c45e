"""Connections that are cut or damaged during a job under `mpc`."""

import math
import socket
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

import pytest

from support.failures import HANDS, stored_model, three_sites
from support.relays import relaying
from support.sites import TABLE, Sites
from support.tables import assert_same, fit
from vertree.coordinator.deployed import train_model
from vertree.core.system.progress import quiet

BOOSTED = {"learner": "boost", "trees": 3, "max_depth": 2}
ALLOWANCES = (5_000, 60_000, 100_000, 150_000, 200_000)
"""The bytes that each connection in turn carries either way. The first ends among the tokens."""


@contextmanager
def cutting(port):
    """A relay that cuts connections by `ALLOWANCES`. Yields its port, and a list of the cuts."""
    listener, cuts = socket.create_server(("127.0.0.1", 0)), []

    def carry(source, target):
        left = ALLOWANCES[len(cuts)] if len(cuts) < len(ALLOWANCES) else math.inf
        with suppress(OSError):
            while left and (data := source.recv(min(left, 65_536))):
                target.sendall(data)
                left -= len(data)
        if not left:
            cuts.append(source)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for way in (pair, pair[::-1]):
                    way[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=carry, args=way, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        yield listener.getsockname()[1], cuts
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("tree", [BOOSTED, {"max_depth": 3}], ids=["boosted", "tree"])
def test_cut_connections_resume_and_give_the_same_model(tmp_path, tree):
    cuts = {}
    with three_sites(tmp_path).serving() as sites, ExitStack() as stack:
        for name in HANDS:
            sites.ports[name], cuts[name] = stack.enter_context(cutting(sites.ports[name]))
        job = train_model(sites.coordinator(protocol="mpc", tree=tree), quiet)
    assert len(cuts["bank"]) > 3 and len(cuts["shop"]) > 3 and cuts["clinic"]
    assert_same(stored_model(tmp_path, job.job), fit(TABLE, protocol="mpc", **tree))


def test_a_damaged_tls_record_costs_only_its_connection(tmp_path):
    carried = Counter()
    damaged = {"to the owner": 0, "from the owner": 0}

    def flip(source, data):
        way = "from the owner" if source.getpeername()[1] == owners_port else "to the owner"
        carried[source] += len(data)
        if carried[source] < 5_000 or damaged[way] == 3:
            return data
        carried[source] = -math.inf
        damaged[way] += 1
        return data[:-1] + bytes([data[-1] ^ 1])

    tree = {"max_depth": 2}
    with Sites(tmp_path).serving() as sites:
        owners_port = sites.ports["shop"]
        with relaying(owners_port, flip) as sites.ports["shop"]:
            job = train_model(sites.coordinator(protocol="mpc", tree=tree), quiet)
    assert min(damaged.values()) == 3
    assert job.part.same_tree(fit(TABLE, protocol="mpc", **tree).coordinator)

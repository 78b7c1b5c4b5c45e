"""Connections that are cut during a job under `mpc`."""

import math
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest

from support.failures import HANDS, stored_model, three_sites
from support.sites import TABLE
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

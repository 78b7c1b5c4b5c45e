"""Parties that die or freeze under `mpc`, and connections that are cut."""

import math
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from support import need
from support.mpc_failures import HANDS, PARTIES, TREE, assert_pooled_model, survive, three_sites
from vertree.coordinator.deployed import train_model
from vertree.core.system.progress import quiet

ALLOWANCES = (5_000, 60_000, 100_000, 150_000, 200_000)
"""The bytes that each connection in turn carries either way. The first ends among the tokens."""


def test_each_role_may_die_or_freeze_and_leaves_no_matrix(tmp_path):
    need(Path("/proc/self/maps").exists(), "mapped files are listed only on Linux")
    cases = [
        (party, step, signal_number)
        for party in PARTIES
        for step, signal_number in (
            (("Columns", 1), signal.SIGKILL),
            (("Uniform", 100), signal.SIGKILL),
            (("Uniform", 100), signal.SIGSTOP),
        )
    ]
    with ThreadPoolExecutor(len(cases)) as pool:
        outcomes = {
            case: pool.submit(survive, tmp_path / f"case-{number}", *case)
            for number, case in enumerate(cases)
        }
    assert {case: own.exception() for case, own in outcomes.items() if own.exception()} == {}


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


@pytest.mark.parametrize("tree", [TREE, {"max_depth": 3}], ids=["boosted", "tree"])
def test_cut_connections_resume_and_give_the_same_model(tmp_path, tree):
    cuts = {}
    with three_sites(tmp_path).serving() as sites, ExitStack() as stack:
        for name in HANDS:
            sites.ports[name], cuts[name] = stack.enter_context(cutting(sites.ports[name]))
        job = train_model(sites.coordinator(protocol="mpc", tree=tree), quiet)
    assert len(cuts["bank"]) > 3 and len(cuts["shop"]) > 3 and cuts["clinic"]
    assert_pooled_model(tmp_path, job.job, tree)

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import numpy as np
import psutil
import pytest

from support import ROOT, VERTREE, need_namespaces, wide
from support.sites import Sites
from support.tables import assert_same, fit, joint, numbers, random_table
from vertree.coordinator import client
from vertree.core.model.parts import new_job_id
from vertree.core.settings.reading import ReadSettings
from vertree.parties.owner import Owner
from vertree.scenarios.data.split import blocks, cut, write_scenario
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.network import Network, relay
from vertree.wire.timeouts import Timeouts


def gaussian(rows, columns=16):
    values = np.random.default_rng(0).normal(size=(rows, columns))
    return numbers(values, values.sum(axis=1) > 0)


IMPATIENT = [
    *(sys.executable, "-P", "-c"),
    "from vertree.wire import timeouts; timeouts.use(timeouts.Timeouts(patience=2));"
    "from vertree.__main__ import main; main()",
]
"""The command line, with a launcher that soon gives up on a frozen party."""


def read_until(word, stream):
    lines = []
    for line in stream:
        if word in line:
            return
        lines.append(line)
    pytest.fail(f"the run ended without saying {word!r}:\n{''.join(lines)}")


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def interruptible_children():
    """Tests that run in the background ignore SIGINT, and their children would inherit that.

    A `preexec_fn` could undo it too, but is unsafe while gRPC has threads in this process.
    """
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible_children")
@pytest.mark.parametrize(
    ("program", "victim", "signal_number", "message"),
    [
        (VERTREE, 0, signal.SIGINT, "interrupted"),
        (VERTREE, 0, signal.SIGKILL, None),
        wide(VERTREE, 1, signal.SIGKILL, "the parties' parent died"),
        (VERTREE, 3, signal.SIGKILL, "owner2 died"),
        wide(VERTREE, 4, signal.SIGKILL, "coordinator died"),
        (IMPATIENT, 2, signal.SIGSTOP, "owner1 stopped answering"),
        wide(VERTREE, 2, signal.SIGSTOP, "owner1 stopped answering"),
        wide(VERTREE, 4, signal.SIGSTOP, "the coordinator stopped answering"),
    ],
)
def test_a_run_ends_and_leaves_nothing_behind(tmp_path, program, victim, signal_number, message):
    shares = cut(random_table(5, rows=2000, columns=4), ReadSettings(), blocks(range(4), 2))
    write_scenario(tmp_path, shares, 0, folds=1000)
    command = [*program, "run", tmp_path / "scenario.toml", "--out", tmp_path / "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        read_until("growing", run.stderr)
        launcher = psutil.Process(run.pid)
        family = [
            launcher,
            *launcher.children(),
            *sorted(launcher.children()[0].children(), key=lambda party: party.pid),
        ]
        assert len(family) == 5 and family[1].num_threads() == 1
        family[victim].send_signal(signal_number)
        errors = run.communicate(timeout=40 if signal_number == signal.SIGSTOP else 10)[1]
    if message:
        assert run.returncode == 1 and message in errors.splitlines()[-1]
        assert "Traceback" not in errors and not list(tmp_path.glob("[o.][ud]*"))
    deadline = time.monotonic() + 20
    while any(map(is_alive, family)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_sixteen_owners():
    result = joint(gaussian(500), 16, as_processes)
    assert_same(result.model, fit(gaussian(500)))
    assert len(result.cost["parties"]) == 17


@pytest.mark.parametrize("network", [Network(latency_ms=200), Network(mbit_per_s=0.25)])
def test_a_slow_network_holds_the_traffic_back(network):
    """Only the lower bound can hold on a busy machine. The benchmarks measure the agreement."""
    backend = partial(as_processes, network=network)
    cost = joint(gaussian(10_000), 2, backend, protocol="plain", max_depth=3).cost
    # Links and directions overlap, but one direction carries at least half of a link's bytes.
    one_way = sum(phase["owner1"] for phase in cost["bytes_by_phase"].values()) // 2
    assert cost["seconds"]["total"] > network.delay(cost["trips"], one_way) > 2


def test_a_message_that_takes_longer_than_the_patience_still_arrives(
    tmp_path, monkeypatch, use_timeouts
):
    """Progress is a sign of life, so a healthy owner is not blamed."""
    impatient = Timeouts(heartbeat=0.25, patience=4)
    use_timeouts(impatient)
    sites, message, network = Sites(tmp_path), os.urandom(1_250_000), Network(mbit_per_s=2)
    arrived = []

    def take_part(owner, job, link):
        arrived.append(link.receive())
        link.send(b"thanks")

    monkeypatch.setattr(Owner, "_take_part", take_part)
    with sites.serving("bank"), relay(sites.ports["bank"], network) as port:
        pin, identity = sites.identities["bank"].certificate, sites.identities["notary"]
        link = client.GrpcLink("bank", f"127.0.0.1:{port}", pin, identity, new_job_id())
        try:
            link.send(message)
            assert link.receive() == b"thanks" and arrived == [message]
        finally:
            link.close(None)
    assert network.delay(0, len(message)) > impatient.patience


def test_each_trip_of_mpc_takes_a_one_way_latency():
    network = Network(latency_ms=150)
    cost = joint(gaussian(100), 2, partial(as_processes, network=network), max_depth=1).cost
    assert cost["seconds"]["total"] > network.delay(cost["trips"], 0) > 2


COUNT_ON_LOOPBACK = """
import subprocess, sys, psutil
from scenarios.local.test_launcher import as_processes, gaussian, joint
subprocess.run("ip link set lo up".split(), check=True)
table = gaussian(int(sys.argv[2]))
before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
counted = joint(table, 3, as_processes, protocol=sys.argv[1], max_depth=3).cost["bytes"]
print(counted / (psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before))
"""


@pytest.mark.parametrize(
    ("protocol", "rows"),
    [("mpc", 3_000), wide("shuffle", 50_000), wide("plain", 50_000), wide("paillier", 3_000)],
)
def test_byte_counts_agree_with_the_loopback_interface(protocol, rows):
    need_namespaces()
    command = [
        "unshare",
        "--net",
        sys.executable,
        "-P",
        "-c",
        COUNT_ON_LOOPBACK,
        protocol,
        str(rows),
    ]
    environment = os.environ | {"PYTHONPATH": f"{ROOT / 'tests'}:{ROOT / 'src'}"}
    ratio = float(subprocess.check_output(command, env=environment))
    assert ratio == pytest.approx(1, abs=0.1)

"""Owners that dial the coordinator, on loopback."""

import os
import socket
import ssl
import threading
from contextlib import ExitStack, closing
from hashlib import sha256

import grpc
import psutil
import pytest

from support import one_line_error, vertree
from support.dialling import DiallingSites
from support.failures import SHORT
from support.relays import relaying
from support.service import eventually
from support.sites import OWNERS, TABLE
from support.tables import fit
from vertree.coordinator import switchboard
from vertree.coordinator.client import GrpcLink
from vertree.coordinator.deployed import listening, train_model, within_reach
from vertree.core.crypto.identity import Identity
from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.system.progress import quiet
from vertree.parties.owner import Owner
from vertree.wire import lines, transport

TREE = {"max_depth": 2}


def assert_trains(sites, progress=quiet):
    outcome = train_model(sites.coordinator(tree=TREE, wait_seconds=20), progress)
    assert outcome.part.same_tree(fit(TABLE, **TREE).coordinator)


def has_said(sites, name, words):
    eventually(lambda: any(words in text for text in sites.said[name]), seconds=15)


def open_ports():
    return {end.laddr.port for end in psutil.Process().net_connections() if end.status == "LISTEN"}


def test_one_owner_dials_and_one_listens_under_the_same_policy(tmp_path):
    ports = open_ports()
    with DiallingSites(tmp_path, ["shop"]).serving() as sites:
        assert open_ports() - ports == {sites.ports["bank"]}
        assert_trains(sites)
        assert open_ports() - ports == {sites.ports["bank"]}
        with pytest.raises(RefusalError, match=r"refused the job.*max_depth"):
            train_model(sites.coordinator(tree={"max_depth": 9}), quiet)
    assert "finished" in [entry["event"] for entry in sites.log("shop")]


def test_a_job_outlasts_the_command_that_had_the_port(tmp_path):
    """That command's config is older, and does not know the shop."""
    with DiallingSites(tmp_path, OWNERS).serving() as sites, ExitStack() as first:
        older = sites.coordinator()
        del older.owners["shop"]
        first.enter_context(listening(older))
        assert_trains(sites, lambda step: first.close())


def test_an_owner_cannot_pass_as_another(tmp_path):
    sites = DiallingSites(tmp_path, OWNERS)
    sites.configs["shop"] |= {
        "name": "bank",
        "peers": {"shop": sites.configs["shop"]["peers"]["bank"]},
    }
    sites.write("shop")
    with sites.serving("shop"):
        config = sites.coordinator(wait_seconds=1)
        with within_reach(config, OWNERS) as routes:
            has_said(sites, "shop", "is connected")
            # Even a switchboard that put a caller through to the wrong owner would gain nothing.
            crossed = routes["shop"][0], routes["bank"][1]
            with (
                transport.dial(*crossed, sites.identities["notary"]) as channel,
                pytest.raises(grpc.RpcError) as refused,
            ):
                channel.unary_unary("/grpc.health.v1.Health/Check")(b"", 5)
            assert refused.value.code() == grpc.StatusCode.UNAVAILABLE
            with pytest.raises(VertreeError, match=f"bank has not dialled {sites.listen}"):
                train_model(config, quiet)


def test_only_a_pinned_certificate_gets_a_line(tmp_path):
    sites = DiallingSites(tmp_path, ["shop"])
    sites.ports["bank"] = 1
    notary = sites.identities["notary"].certificate
    Identity.create().save(tmp_path / "stranger" / "identity")

    def first_signal(context):
        lines.trust(context, notary)
        with socket.create_connection(("127.0.0.1", sites.port), 5) as plain:
            try:
                with context.wrap_socket(plain, server_hostname=notary.host_name) as line:
                    return line.recv(1)
            except (ssl.SSLError, ConnectionError):
                return b""

    with listening(sites.coordinator()):
        signals = {
            name: first_signal(lines.tls_context(tmp_path / name / "identity", is_server=False))
            for name in ("stranger", "bank", "notary", "shop")
        }
        assert not first_signal(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    assert signals == {"stranger": b"", "bank": b"", "notary": b"", "shop": lines.WAIT}


def test_silent_connections_make_way_for_an_owner(tmp_path, monkeypatch):
    monkeypatch.setattr(switchboard, "_MOST_HANDSHAKES", 4)
    sites = DiallingSites(tmp_path, ["shop"])
    sites.ports["bank"] = 1
    notary = sites.identities["notary"].certificate
    context = lines.tls_context(tmp_path / "shop" / "identity", is_server=False)
    lines.trust(context, notary)
    with listening(sites.coordinator()), ExitStack() as stack:
        *silent, last = (
            stack.enter_context(socket.create_connection(("127.0.0.1", sites.port), 5))
            for _ in range(11)
        )
        with context.wrap_socket(last, server_hostname=notary.host_name) as line:
            assert line.recv(1) == lines.WAIT
        assert [connection.recv(1) for connection in silent[:7]] == [b""] * 7


@pytest.mark.wide
def test_check_tells_a_coordinator_that_is_away_from_a_wrong_pin(tmp_path):
    sites = DiallingSites(tmp_path, OWNERS)
    check = "owner", sites.path("shop"), "--check"
    right = sites.coordinator()
    assert "no owner with this identity dials" in one_line_error(*check, status=1)
    with sites.serving("shop"):
        assert "already dials" in one_line_error("owner", sites.path("shop"))
        away = vertree(*check)
        assert away.stdout == "serving\n" and "runs no command" in away.stderr
        with listening(right.model_copy(update={"owners": {"bank": right.owners["bank"]}})):
            has_said(sites, "shop", "does not accept")
        assert "does not accept this owner's certificate" in one_line_error(*check, status=1)
        with listening(right):
            has_said(sites, "shop", "is connected")
            assert "is connected" in vertree(*check).stderr
        with listening(right.model_copy(update={"identity": tmp_path / "bank" / "identity"})):
            has_said(sites, "shop", "not the pinned coordinator's")
            assert "not the pinned coordinator's" in one_line_error(*check, status=1)


@pytest.mark.wide
def test_a_config_that_cannot_work_is_named(tmp_path):
    sites = DiallingSites(tmp_path, OWNERS)
    config = sites.coordinator()
    with (
        closing(socket.create_server(("127.0.0.1", sites.port))),
        pytest.raises(InputError, match=f"cannot listen on {sites.listen}: the port is taken"),
    ):
        train_model(config, quiet)
    config.owners["shop"] = config.owners["bank"]
    with pytest.raises(InputError, match="one certificate for two owners"):
        train_model(config, quiet)
    del sites.configs["notary"]["listen"]
    sites.configs["shop"]["listen"] = "127.0.0.1:0"
    del sites.configs["bank"]["dial"]
    for name in sites.configs:
        sites.write(name)
    assert "set owners.bank.address, or listen" in one_line_error(
        "coordinator", "train", sites.path("notary")
    )
    for name in OWNERS:
        assert "either listen, or dial" in one_line_error("owner", sites.path(name))


@pytest.mark.wide
@pytest.mark.parametrize("fault", ["cut", "damaged", "lost without a word"])
def test_a_job_resumes_on_another_line(tmp_path, use_timeouts, fault):
    use_timeouts(SHORT)
    sites = DiallingSites(tmp_path, OWNERS)
    has_begun = threading.Event()
    ends = set()
    struck = set()

    def alter(source, data):
        if not has_begun.is_set():
            ends.add(source)
        elif source in ends:  # The spare line fares like the one in use.
            struck.add(source)
            damaged = data[:-1] + bytes([data[-1] ^ 1])
            return {"cut": None, "damaged": damaged, "lost without a word": b""}[fault]
        return data

    with relaying(sites.port, alter) as port:
        sites.dial("shop", f"127.0.0.1:{port}")
        with sites.serving():
            assert_trains(sites, lambda step: has_begun.set())
    assert struck


@pytest.mark.wide
def test_a_message_of_several_windows_goes_each_way(tmp_path, monkeypatch):
    def echo(owner, job, link):
        threading.Thread(target=lambda: link.send(link.receive()), daemon=True).start()

    monkeypatch.setattr(Owner, "start", echo)
    message = os.urandom(10**6 + 1) * 80
    with (
        DiallingSites(tmp_path, OWNERS).serving("bank") as sites,
        within_reach(sites.coordinator(), ["bank"]) as routes,
    ):
        link = GrpcLink("bank", *routes["bank"], sites.identities["notary"], "a job")
        try:
            link.send(message)
            assert sha256(link.receive()).digest() == sha256(message).digest()
        finally:
            link.close(None)

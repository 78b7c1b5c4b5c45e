"""An owner's gRPC server, on loopback."""

import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from support import one_line_error, protocol_sweep, vertree, wide
from support.sites import OWNERS, TABLE, Sites
from support.tables import fit
from vertree.coordinator.client import GrpcLink
from vertree.coordinator.deployed import train_model
from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import InputError, VertreeError
from vertree.core.model.parts import new_job_id
from vertree.core.model.predictions import Question
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.system.progress import quiet
from vertree.parties.serving.desk import Desk, UnavailableError
from vertree.wire import transport
from vertree.wire.generated.link_pb2 import Frame, Greeting
from vertree.wire.session import Session
from vertree.wire.timeouts import Timeouts


@pytest.fixture
def sites(tmp_path):
    with Sites(tmp_path).serving() as sites:
        yield sites


def assert_trains(sites, **tree):
    outcome = train_model(sites.coordinator(tree=tree), quiet)
    assert outcome.part.same_tree(fit(TABLE, **tree).coordinator)


def call(sites, identity, frames=(), pin=None, version=transport.VERSION):
    """The first frame from the bank that aborts, or else its first at all if nothing is sent."""
    pin, greeting = (
        pin or sites.identities["bank"].certificate,
        Greeting(version=version, job=new_job_id()),
    )
    sent = [Frame(greeting=greeting).SerializeToString(), *frames]
    with transport.dial(f"127.0.0.1:{sites.ports['bank']}", pin, identity) as channel:
        replies = channel.stream_stream(f"/{transport.SERVICE}/Job")(iter(sent), 5)
        return next(frame for frame in map(Frame.FromString, replies) if frame.abort or not frames)


def signed_by(issuer):
    subject = Identity.create()
    now = datetime.now(UTC)
    parsed = subject.certificate.parsed
    builder = x509.CertificateBuilder(
        issuer.certificate.parsed.subject,
        parsed.subject,
        parsed.public_key(),
        1,
        now - timedelta(1),
        now + timedelta(1),
        list(parsed.extensions),
    )
    return Identity(subject._key, Certificate(builder.sign(issuer._key, hashes.SHA256())))


def test_only_the_pinned_coordinator_is_answered(sites):
    known = sites.identities
    for identity in (Identity.create(), known["shop"], known["bank"], signed_by(known["notary"])):
        with pytest.raises(grpc.RpcError) as refused:
            call(sites, identity)
        assert refused.value.code() in (
            grpc.StatusCode.UNAVAILABLE,
            grpc.StatusCode.PERMISSION_DENIED,
        )
    assert call(sites, known["notary"])
    assert_trains(sites)


def test_the_coordinator_answers_only_the_pinned_owner(sites):
    with pytest.raises(grpc.RpcError):
        call(sites, sites.identities["notary"], pin=sites.identities["shop"].certificate)
    sites.ports["bank"] = sites.ports["shop"]
    with pytest.raises(
        VertreeError, match=r"bank does not answer at .* wrong or expired certificate"
    ):
        train_model(sites.coordinator(wait_seconds=1), quiet)


def test_there_is_no_way_in_without_tls(sites):
    with (
        grpc.insecure_channel(
            f"127.0.0.1:{sites.ports['bank']}", [("grpc.enable_http_proxy", 0)]
        ) as channel,
        pytest.raises(grpc.RpcError),
    ):
        channel.unary_unary(f"/{transport.SERVICE}/Job")(b"", 5)


def test_a_certificate_that_expires_while_pinned_is_refused(tmp_path):
    sites, brief = Sites(tmp_path), Identity.create(days=3 / 86_400)
    brief.save(tmp_path / "notary" / "identity")
    with sites.serving():
        assert call(sites, brief)
        time.sleep(4)
        with pytest.raises(grpc.RpcError):
            call(sites, brief)
        with pytest.raises(InputError, match="expired"):
            train_model(sites.coordinator(), quiet)


def test_bad_frames_and_versions_are_refused_and_the_owner_serves_on(sites):
    notary = sites.identities["notary"]
    for frame, cause in (
        (Frame(data=(2**40).to_bytes(8, "little")).SerializeToString(), "above the limit"),
        (Frame(offset=9, data=b"x").SerializeToString(), "is missing"),
        (Frame(acknowledged=10**6).SerializeToString(), "never sent"),
        (b"\xff\xff", "malformed"),
    ):
        assert cause in call(sites, notary, [frame]).abort
    assert "wire version 9 and the owner" in call(sites, notary, version=9).abort
    assert_trains(sites)


@pytest.mark.parametrize(("ahead", "age"), [(-1, "newer"), (1, "older")])
def test_both_sides_say_whose_release_is_newer(tmp_path, ahead, age):
    sites = Sites(tmp_path)
    desk = Desk(listen=lambda: None)
    words = f"the owner's release is {age} than the coordinator's"
    with sites.serving():
        sites.owners["bank"].site.desk = desk
        theirs = call(sites, sites.identities["notary"], version=transport.VERSION + ahead)
        assert words in theirs.abort
        assert [(entry["event"], entry["text"]) for entry in sites.log("bank")] == [
            ("failed", theirs.abort)
        ]
        with pytest.raises(UnavailableError, match=words):
            desk.counter_for(1, Question())
        call(sites, sites.identities["notary"])
        with pytest.raises(UnavailableError, match="is down"):
            desk.counter_for(1, Question())


@pytest.mark.parametrize("megabytes", [80, wide(600)])
def test_a_message_of_several_windows_goes_each_way(sites, monkeypatch, megabytes):
    def echo(job, link):
        threading.Thread(target=lambda: link.send(link.receive()), daemon=True).start()

    monkeypatch.setattr(sites.owners["bank"], "start", echo)
    message, known = os.urandom(10**6 + 1) * megabytes, sites.identities
    address = f"127.0.0.1:{sites.ports['bank']}"
    link = GrpcLink("bank", address, known["bank"].certificate, known["notary"], "a job")
    try:
        link.send(message)
        assert sha256(link.receive()).digest() == sha256(message).digest()
    finally:
        link.close(None)


def test_a_taken_port_is_named_and_health_is_reported(sites):
    sites.configs["bank"]["listen"] = f"127.0.0.1:{sites.ports['bank']}"
    sites.configs["shop"]["listen"] = sites.configs["bank"]["listen"]
    sites.write("bank"), sites.write("shop")
    assert "the port is taken" in one_line_error("owner", sites.path("bank"))
    assert vertree("owner", sites.path("bank"), "--check").stdout == "serving\n"
    assert "no owner" in one_line_error("owner", sites.path("shop"), "--check", status=1)


def test_http_proxy_is_ignored(sites):
    with closing(socket.create_server(("127.0.0.1", 0))) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        proxied = os.environ | dict.fromkeys(("http_proxy", "https_proxy", "grpc_proxy"), url)
        proxied |= {"no_proxy": "", "no_grpc_proxy": ""}
        sites.coordinator(wait_seconds=10)
        vertree("coordinator", "train", sites.path("notary"), env=proxied)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_an_owner_may_start_late(tmp_path):
    sites = Sites(tmp_path)
    with sites.serving("shop"):
        pass
    with sites.serving("bank"), ThreadPoolExecutor() as pool:
        training = pool.submit(assert_trains, sites)
        time.sleep(1.5)
        assert not training.done()
        with sites.serving("shop"):
            training.result()


def test_two_jobs_at_once_do_not_mix(sites):
    trees = [{"max_depth": 2}, {"max_depth": 3}, {"min_leaf": 40}]
    configs = [sites.coordinator(tree=tree) for tree in trees]
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(train_model, configs, [quiet] * 3))
    for outcome, tree in zip(outcomes, trees, strict=True):
        assert outcome.part.same_tree(fit(TABLE, **tree).coordinator)


def test_a_stuck_step_meets_its_deadline(sites, monkeypatch):
    monkeypatch.setattr(sites.owners["shop"], "start", lambda job, link: None)
    with pytest.raises(VertreeError, match="shop took over 1 seconds"):
        train_model(sites.coordinator(step_seconds=1), quiet)


@contextmanager
def cuttable(sites, name):
    """Routes an owner through a relay. Yields its sockets, and a set for those that lose data."""
    listener, port, ends, lost = (
        socket.create_server(("127.0.0.1", 0)),
        sites.ports[name],
        [],
        set(),
    )

    def carry(source, target):
        with suppress(OSError):
            while data := source.recv(65_536):
                if source not in lost:
                    target.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                ends.extend(pair)
                for way in (pair, pair[::-1]):
                    threading.Thread(target=carry, args=way, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    sites.ports[name] = listener.getsockname()[1]
    with listener:
        yield ends, lost
        listener.shutdown(socket.SHUT_RDWR)
    for end in ends:
        end.close()


@protocol_sweep("mpc")
def test_a_connection_dropped_at_every_message_costs_only_time(sites, protocol, monkeypatch):
    """A pad that was drawn again would end the job, and a step run again would change the bytes."""
    config = {"protocol": protocol, "tree": {"max_depth": 2}}
    for name in OWNERS:
        exact = PROTOCOLS[protocol].exact_with
        sites.configs[name]["policy"]["allow"] = {key: [value] for key, value in exact.items()}
        sites.write(name)
    undisturbed = train_model(sites.coordinator(**config), quiet)
    send, cuts = Session.send, []
    with cuttable(sites, "shop") as (ends, _):

        def cutting(session, message):
            send(session, message)
            for end in ends[len(cuts) : 60]:
                cuts.append(end)
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

        monkeypatch.setattr(Session, "send", cutting)
        finished = train_model(sites.coordinator(**config), quiet)
    assert len(cuts) >= min(2 * finished.traffic.rounds - 4, 60) > 10
    assert finished.part.same_tree(fit(TABLE, max_depth=2).coordinator)
    assert finished.traffic.bytes == pytest.approx(undisturbed.traffic.bytes, abs=40)


def test_a_connection_that_is_lost_without_a_word_is_replaced(sites, use_timeouts):
    use_timeouts(Timeouts(patience=7))
    with cuttable(sites, "shop") as (ends, lost):
        finished = train_model(sites.coordinator(), lambda text: lost or lost.update(ends))
    assert len(ends) > len(lost) > 0 and finished.part.same_tree(fit(TABLE).coordinator)

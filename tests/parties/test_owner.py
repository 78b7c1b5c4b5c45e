"""An owner facing a coordinator that does not keep to the protocol."""

import gc
import re
import weakref
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import PROTOCOLS
from support.tables import assert_same, fit, joint, random_table
from vertree.core.crypto.agreement import Agreement
from vertree.core.crypto.identity import Identity
from vertree.core.errors import VertreeError
from vertree.scenarios.audit.recording import unpacked
from vertree.scenarios.local.in_memory import MemoryLink, in_memory
from vertree.wire import convert
from vertree.wire.envelopes import decode_reply, decode_request, encode_request
from vertree.wire.generated.job_pb2 import Agree, Failure, Open, Prepare, Publish, Tokenize
from vertree.wire.generated.shuffle_pb2 import Mix

TABLE = random_table(5, rows=100, columns=4)


def run_with(meddle, **settings):
    """`meddle(send, data)` stands between the coordinator and the second owner."""

    class Meddling(MemoryLink):
        def call(self, request):
            send = self.owner.handle
            return meddle(send, request) if self.owner.desk.name == "owner2" else send(request)

    return joint(TABLE, 2, partial(in_memory, link=Meddling), **settings).model


def refusal(reply):
    failure = unpacked(decode_reply(reply))
    assert isinstance(failure, Failure)
    return failure.text


def changing(kind, change):
    def meddle(send, data):
        request = decode_request(data)
        body = unpacked(request.body)
        if isinstance(body, kind):
            data = encode_request(request.job, request.sequence, change(body) or body)
        return send(data)

    return meddle


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_retry_gets_the_same_bytes_and_a_replay_is_refused(protocol):
    earlier = []

    def meddle(send, data):
        request = decode_request(data)
        early = encode_request(request.job, request.sequence + 1, unpacked(request.body))
        assert refusal(send(early))
        reply = send(data)
        assert send(data) == reply
        altered = encode_request(request.job, request.sequence, Prepare(fold=7))
        for old in (altered, *earlier):
            assert re.search("replayed, altered|job is over", refusal(send(old)))
        assert refusal(send(data[:-1]))
        earlier.append(data)
        return reply

    assert_same(run_with(meddle, protocol=protocol, max_depth=3), fit(TABLE, max_depth=3))
    assert len(earlier) > 9


def substitute_key(agree):
    forged = Agreement(Identity.create(), b"", 0, True).offer
    agree.offers[0].CopyFrom(convert.write_offer(forged))


@pytest.mark.parametrize(
    ("meddle", "message"),
    [
        (changing(Agree, substitute_key), "not signed"),
        (changing(Open, lambda it: setattr(it.training.tree, "max_depth", 9)), "not signed"),
        (changing(Tokenize, lambda it: setattr(it.group_key, "box", bytes(80))), "altered"),
        (changing(Publish, lambda it: Publish(shape=[2, *[2, 0] * 7, 0, 0])), "max_depth"),
        (changing(Prepare, lambda it: Mix()), "out of order; Prepare was due"),
        (changing(Prepare, lambda it: Prepare(fold=1)), "beyond the job's terms"),
    ],
)
def test_meddling_is_refused(meddle, message):
    with pytest.raises(VertreeError, match=message):
        run_with(meddle)


def test_a_level_beyond_the_agreed_depth_is_refused():
    def meddle(send, data):
        reply, request = send(data), decode_request(data)
        if isinstance(body := unpacked(request.body), Mix):
            return send(encode_request(request.job, request.sequence + 1, body))
        return reply

    with pytest.raises(VertreeError, match="beyond the job's max_depth"):
        run_with(meddle, max_depth=2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("protocol", PROTOCOLS)
@given(st.integers(0, 9), st.integers(0, 2000), st.binary(min_size=1, max_size=4))
def test_a_mangled_step_ends_in_a_tree_or_a_named_failure(protocol, sequence, place, noise):
    def meddle(send, data):
        request = decode_request(data)
        if request.sequence == sequence:
            start = place % (len(request.body.value) + 1)
            value = request.body.value
            request.body.value = value[:start] + noise + value[start + len(noise) :]
        return send(request.SerializeToString())

    try:
        assert run_with(meddle, protocol=protocol, max_depth=2).coordinator.shape
    except VertreeError as error:
        assert "met a fault" not in str(error)


def test_an_abandoned_job_is_freed():
    jobs = []

    class Vanishing(MemoryLink):
        def call(self, request):
            envelope = decode_request(request)
            if isinstance(unpacked(envelope.body), Mix):
                jobs.append(weakref.ref(self.owner.open_jobs[envelope.job].task))
                self.owner.abandon_jobs(0, "the coordinator stopped answering")
                jobs.append(jobs.pop()())
            return super().call(request)

    gc.disable()
    try:
        with pytest.raises(VertreeError, match="the coordinator stopped answering"):
            joint(TABLE, 2, partial(in_memory, link=Vanishing))
    finally:
        gc.enable()
    assert jobs == [None, None]


def test_a_retry_hears_the_same_refusal():
    beyond = changing(Prepare, lambda it: Prepare(fold=1))
    with pytest.raises(VertreeError, match="beyond the job's terms"):
        run_with(lambda send, data: beyond(send, data) and beyond(send, data))

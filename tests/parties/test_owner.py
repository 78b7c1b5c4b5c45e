"""An owner facing a coordinator that does not keep to the protocol."""

import gc
import weakref
from functools import partial

import pytest
from google.protobuf.any_pb2 import Any
from hypothesis import given
from hypothesis import strategies as st

from support import each_protocol
from support.tables import assert_same, fit, joint, random_table
from vertree.core.crypto.agreement import Agreement
from vertree.core.crypto.identity import Identity
from vertree.core.errors import VertreeError
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.parties import programs
from vertree.parties.owner import Owner
from vertree.scenarios.audit.view import unpacked
from vertree.scenarios.local.in_memory import in_memory
from vertree.wire import convert
from vertree.wire.envelopes import encode
from vertree.wire.generated.common_pb2 import Sealed
from vertree.wire.generated.job_pb2 import Agree, Open, Prepare, Publish, Stage
from vertree.wire.generated.shuffle_pb2 import Mix
from vertree.wire.link import MemoryLink

TABLE = random_table(5, rows=100, columns=4)


def run_with(meddle, **settings):
    settings = {"protocol": "shuffle"} | settings
    """`meddle` turns each message for the second owner into the list that arrives in its place."""

    class Meddling(MemoryLink):
        def send(self, message):
            for data in meddle(message):
                super().send(data)

    def link_to(owner):
        return Meddling() if owner == "owner2" else MemoryLink()

    return joint(TABLE, 2, partial(in_memory, link_to=link_to), **settings).model


def changing(kind, change):
    def meddle(data):
        message = unpacked(data)
        return [encode(change(message) or message) if isinstance(message, kind) else data]

    return meddle


@each_protocol
@pytest.mark.quick("shuffle")
def test_a_replayed_message_never_changes_the_tree_or_draws_a_pad_again(protocol):
    """Asking again for what needs no secret does no harm. Anything else ends the job."""
    seen = []
    refused = 0
    run_with(lambda data: seen.append(data) or [data], protocol=protocol, max_depth=2)
    for replayed in range(len(seen) - 1):
        numbers = iter(range(100))
        try:
            model = run_with(
                lambda data, at=replayed, numbers=numbers: [data] * (1 + (next(numbers) == at)),
                protocol=protocol,
                max_depth=2,
            )
            assert_same(model, fit(TABLE, max_depth=2))
        except VertreeError as error:
            assert "met a fault" not in str(error) and "asked for twice" not in str(error)
            refused += 1
    assert refused >= len(seen) - 2 > 6


def substitute_key(agree):
    forged = Agreement(Identity.create(), b"", 0, True).offer
    agree.offers[0].CopyFrom(convert.write_offer(forged))


def with_terms(old, new):
    return changing(Open, lambda message: Open(terms=message.terms.replace(old, new)))


@pytest.mark.parametrize(
    ("meddle", "message"),
    [
        (changing(Agree, substitute_key), "not signed"),
        (with_terms('"max_depth":6', '"max_depth":9'), "not signed"),
        (with_terms('"shuffle"', '"unheard"'), "no protocol 'unheard'"),
        (with_terms('"seed"', '"noise":1,"seed"'), "unknown key 'noise'"),
        (with_terms('"job":"2', '"job":"1'), "another job's"),
        (changing(Sealed, lambda sealed: Sealed(box=bytes(80))), "altered"),
        (changing(Publish, lambda tree: Publish(shape=[2, *[2, 0] * 7, 0, 0])), "max_depth"),
        (changing(Prepare, lambda prepare: Mix()), "out of order; Prepare was due"),
        (changing(Stage, lambda stage: Prepare()), "out of order; Stage was due"),
    ],
)
def test_meddling_is_refused(meddle, message):
    with pytest.raises(VertreeError, match=message):
        run_with(meddle)


def test_a_level_beyond_the_agreed_depth_is_refused():
    with pytest.raises(VertreeError, match="beyond the job's max_depth"):
        run_with(lambda data: [data] * (1 + isinstance(unpacked(data), Mix)), max_depth=2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
# Any bytes are a valid masked value, so mpc trusts its parties, and TLS, to change none.
@pytest.mark.parametrize("protocol", sorted(set(PROTOCOLS.names) - {"mpc"}))
@given(st.integers(0, 14), st.integers(0, 2000), st.binary(min_size=1, max_size=4))
@pytest.mark.quick("plain")
def test_a_mangled_message_ends_in_a_tree_or_a_named_failure(protocol, number, place, noise):
    numbers = iter(range(100))

    def meddle(data):
        body = Any.FromString(data)
        if next(numbers) == number:
            start = place % (len(body.value) + 1)
            body.value = body.value[:start] + noise + body.value[start + len(noise) :]
        return [body.SerializeToString()]

    try:
        assert run_with(meddle, protocol=protocol, max_depth=2).shapes[0]
    except VertreeError as error:
        assert "met a fault" not in str(error)


def test_an_abandoned_job_is_freed(monkeypatch):
    tables = []
    threads = []
    start = Owner.start
    train = programs.train_fold_by_fold

    def watched(job, settings, dataset):
        tables.append(weakref.ref(dataset))
        train(job, settings, dataset)

    class Vanishing(MemoryLink):
        def send(self, message):
            if isinstance(unpacked(message), Mix):
                self.close(None)
                raise VertreeError("the coordinator left")
            super().send(message)

    monkeypatch.setattr(programs, "train_fold_by_fold", watched)
    monkeypatch.setattr(Owner, "start", lambda *given: threads.append(start(*given)))
    gc.disable()
    try:
        with pytest.raises(VertreeError, match="the coordinator left"):
            joint(
                TABLE, 2, partial(in_memory, link_to=lambda owner: Vanishing()), protocol="shuffle"
            )
        for thread in threads:
            thread.join(10)
        assert [table() for table in tables] == [None, None]
    finally:
        gc.enable()

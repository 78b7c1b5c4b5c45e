"""Two sessions joined by hand, so that frames can be lost at any point."""

import os
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vertree.wire import link, session
from vertree.wire.session import Session
from vertree.wire.timeouts import Timeouts


@pytest.fixture(autouse=True)
def no_waiting_for_heartbeats(use_timeouts):
    use_timeouts(Timeouts(heartbeat=0))


@given(
    st.lists(st.integers(0, 70_000), min_size=1, max_size=6),
    st.lists(st.sampled_from(["on", "back", "drop", "drop in flight"]), max_size=40),
)
def test_messages_arrive_once_and_in_order_whatever_is_lost(sizes, events):
    near, far = Session(), Session()
    messages = [os.urandom(size) for size in sizes]
    for message in messages:
        near.send(message)
    onwards, backwards = near.frames(), far.frames()
    for event in [*events, *["on", "back"] * 40]:
        if event == "on":
            far.take(next(onwards))
        elif event == "back":
            near.take(next(backwards))
        else:
            if event == "drop in flight":
                next(onwards)
            onwards, backwards = near.frames(), far.frames()
    near.send(b"the end")
    far.take(next(onwards))
    assert [far.receive() for _ in range(len(messages) + 1)] == [*messages, b"the end"]


def test_a_resend_carries_on_where_it_stopped():
    near, far = Session(), Session()
    near.send(bytes(10**6))
    for frame in islice(near.frames(), 10):
        far.take(frame)
    near.take(next(far.frames()))
    assert next(near.frames()).offset == frame.offset + len(frame.data) > 10**5


def test_a_sender_waits_for_a_reader_that_has_fallen_behind(monkeypatch):
    for module in (link, session):
        monkeypatch.setattr(module, "WINDOW_BYTES", 50_000)
    near, far = Session(), Session()
    near.while_waiting = lambda seconds: pytest.fail("held up")
    onwards, backwards = near.frames(), far.frames()

    def send():
        near.send(bytes(10_000))
        far.take(next(onwards))
        near.take(next(backwards))

    for _ in range(10):
        send()
    with pytest.raises(pytest.fail.Exception, match="held up"):
        send()
    for _ in range(10):
        far.receive()
    near.take(next(backwards))
    send()
    assert len(far.receive()) == 10_000

"""A line between two evaluators, over a link with its real window."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from vertree.core.errors import ProtocolError
from vertree.wire.channel import Channel
from vertree.wire.generated.mpc_pb2 import Uniform
from vertree.wire.link import WINDOW_BYTES, MemoryLink
from vertree.wire.masked import _PIECE_BYTES, MessageLine, whole_steps


@pytest.mark.parametrize(
    "size",
    [0, 1, _PIECE_BYTES, 2 * _PIECE_BYTES + 1, WINDOW_BYTES // 2, 2 * WINDOW_BYTES],
)
def test_both_ends_can_send_a_step_of_any_length_before_they_receive(size):
    steps, near = [os.urandom(size), b"the next"], MemoryLink()

    def exchange(link):
        link.while_waiting = lambda seconds: seconds < 20 or pytest.fail("they wait for each other")
        channel, received = Channel(link), []
        line = MessageLine(channel.send, channel.receive)
        for step in steps:
            line.send(step)
            received.append(line.receive())
        return received == steps

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(exchange, [near, near.other_end]))


def test_a_recording_is_put_together_into_its_steps():
    steps, recording = [os.urandom(size) for size in (_PIECE_BYTES, 0, 3 * _PIECE_BYTES - 1)], []
    line = MessageLine(recording.append, print)
    for step in steps:
        line.send(step)
    line.send(steps[0], "a disclosure")
    assert len(recording) == 7
    assert [message.data for message in whole_steps(recording)] == [*steps, steps[0]]


def test_endless_pieces_are_refused():
    line = MessageLine(print, lambda kind: Uniform(data=bytes(_PIECE_BYTES)))
    with pytest.raises(ProtocolError, match="too many pieces"):
        line.receive()

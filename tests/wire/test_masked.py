"""A line between two evaluators, over a link with its real window."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from vertree.core.errors import ProtocolError
from vertree.wire.channel import Channel
from vertree.wire.link import WINDOW_BYTES, MemoryLink
from vertree.wire.masked import MessageLine


@pytest.mark.parametrize(
    "size",
    [0, 1, WINDOW_BYTES // 2, 2 * WINDOW_BYTES],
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


@pytest.mark.parametrize(("sent", "due"), [("", "a disclosure"), ("a disclosure", "")])
def test_a_step_is_never_taken_for_a_disclosure_nor_the_reverse(sent, due):
    link = MemoryLink()
    MessageLine(Channel(link).send, print).send(b"data", sent)
    with pytest.raises(ProtocolError, match="out of order"):
        MessageLine(print, Channel(link.other_end).receive).receive(due)

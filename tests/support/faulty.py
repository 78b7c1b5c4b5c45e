"""Parties as real processes that can be made to die or freeze at a chosen step."""

import os
import sys
import time
from functools import partial

from support import forked
from vertree.wire.channel import Channel


def _set_trap(kind, signal_number):
    """The party fails just before it would send, or has just received, a message of this kind."""
    send, receive = Channel.send, Channel.receive

    def spring(message):
        if message.DESCRIPTOR.name == kind:
            print(f"trapped at {time.time()}", file=sys.stderr, flush=True)
            os.kill(os.getpid(), signal_number)
            time.sleep(1)
        return message

    Channel.send = lambda channel, message: send(channel, spring(message))
    Channel.receive = lambda channel, due: spring(receive(channel, due))


class Party:
    def __init__(self, log, *arguments, trap=None, prepare=None):
        """`prepare` runs in the new process, in place of setting a `trap`."""
        self.log = log
        log.write_text("")
        prepare = prepare or (trap and partial(_set_trap, *trap))
        self.process = forked.start(arguments, log, log, prepare=prepare)

    def wait_for(self, words, seconds=90):
        """The first line of its output that holds these words."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for line in self.log.read_text().split("\n")[:-1]:
                if words in line:
                    return line
            time.sleep(0.2)
        raise AssertionError(f"{words!r} never appeared in {self.log}:\n{self.log.read_text()}")

    def kill(self):
        self.process.kill()
        self.process.join()

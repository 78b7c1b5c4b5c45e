"""Parties as real processes, which can be made to die or freeze at a chosen step."""

import json
import os
import sys
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from support import forked
from vertree.coordinator.client import GrpcLink
from vertree.wire.channel import Channel
from vertree.wire.envelopes import kind_of


class Step(NamedTuple):
    """The moment just before a party sends, or just after it receives, its nth such message."""

    action: str
    kind: str
    nth: int

    def __str__(self):
        return f"{self.action}-{self.kind}-{self.nth}"


class Party:
    """A command that runs in the background, with its output in the file `log`."""

    def __init__(self, log, *arguments, prepare=None):
        """`prepare` runs first in the new process."""
        self.log = log
        log.write_text("")
        self.process = forked.start(arguments, log, log, prepare=prepare)

    def wait_for(self, *phrases, seconds=90):
        """Return the first line of its output that holds one of these phrases."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for line in self.log.read_text().split("\n")[:-1]:
                if any(phrase in line for phrase in phrases):
                    return line
            time.sleep(0.1)
        raise AssertionError(f"{phrases} never appeared in {self.log}:\n{self.log.read_text()}")

    def kill(self):
        self.process.kill()
        self.process.join()


def mapped_files(folder, pid):
    """The files within `folder` that a process has mapped, with or without a name."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    return [line for line in maps.split("\n") if str(folder) in line]


def record_steps(path):
    """Make this process add each of its steps to a file, for `recorded_steps` to read."""
    file = path.open("w", buffering=1)
    _at_each_step(lambda step: print(json.dumps(step), file=file))


def recorded_steps(path):
    return [Step(*json.loads(line)) for line in path.read_text().splitlines()]


def set_trap(trap, signal_number, folder, other_pid=None):
    """Make this process signal itself at the step `trap`, or else the process `other_pid`.

    It first prints the time, and how many files in `folder` it has mapped.
    """
    has_sprung = False

    def spring(step):
        nonlocal has_sprung
        if has_sprung and other_pid:
            time.sleep(1)  # The job would now last minutes, and must not wait for its end.
        if step == trap:
            has_sprung = True
            facts = {"files": len(mapped_files(folder, "self")), "time": time.time()}
            print(f"trapped: {json.dumps(facts)}", file=sys.stderr, flush=True)
            os.kill(other_pid or os.getpid(), signal_number)
            time.sleep(1)

    _at_each_step(spring)


def connect_before_the_first_step():
    """Make this coordinator hear from each owner before it sends anything.

    Otherwise chance would decide whether a party that fails at once had joined the job at all.
    """
    dial = GrpcLink.__init__

    def dial_and_wait(link, *arguments, **named):
        dial(link, *arguments, **named)
        while link.silence is None:
            link.check()
            time.sleep(0.01)

    GrpcLink.__init__ = dial_and_wait


def _at_each_step(observe):
    send = Channel.send
    receive = Channel.receive
    counts = Counter()

    def observed(action, message):
        kind = kind_of(message)
        counts[action, kind] += 1
        observe(Step(action, kind, counts[action, kind]))
        return message

    Channel.send = lambda channel, message: send(channel, observed("send", message))
    Channel.receive = lambda channel, due: observed("receive", receive(channel, due))

"""Parties as real processes that can be made to die or freeze at a chosen step."""

import os
import sys
import time
from functools import partial

from support import forked
from vertree.coordinator.rounds import Owners
from vertree.parties.job import Job


def _set_trap(step, signal_number):
    """An owner fails after its work on the step, and a coordinator after hearing the replies."""
    take, exchange = Job.take, Owners.exchange

    def spring(names):
        if step in names:
            print(f"trapped at {time.time()}", file=sys.stderr, flush=True)
            os.kill(os.getpid(), signal_number)
            time.sleep(1)

    def trapped_take(job, body):
        reply = take(job, body)
        spring([body.TypeName().rpartition(".")[2]])
        return reply

    def trapped_exchange(owners, requests):
        names = [request.DESCRIPTOR.name for request in requests.values()]
        if "Finish" in names:
            spring(names)
        replies = exchange(owners, requests)
        spring(names)
        return replies

    Job.take, Owners.exchange = trapped_take, trapped_exchange


class Party:
    def __init__(self, log, *arguments, trap=None):
        self.log = log
        log.write_text("")
        prepare = trap and partial(_set_trap, *trap)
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

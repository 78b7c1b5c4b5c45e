"""A deployed `mpc` job of four real processes, in which one dies or freezes."""

import os
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import Semaphore

from support.faulty import Party
from support.sites import TABLE, Sites
from support.tables import assert_same, fit
from vertree.core.model.storage import load_model
from vertree.core.system import workspace
from vertree.wire.channel import Channel

HANDS = {"bank": range(2), "shop": range(2, 4), "clinic": range(4, 6)}
PARTIES = (*HANDS, "notary")
"""The label owner, the evaluator, a further owner and the coordinator."""
TREE = {"learner": "boost", "trees": 3, "max_depth": 2}
# Many cases wait for their time-outs side by side, but few compute at once.
COMPUTING = Semaphore(2)


def three_sites(folder):
    return Sites(folder, hands=HANDS, evaluators=["shop"])


def assert_pooled_model(folder, job, tree=TREE):
    model = load_model(*folder.glob(f"*/state/models/main/{job}"))
    assert_same(model, fit(TABLE, protocol="mpc", **tree))


def mapped_files(folder, pid):
    """The files within `folder` that a process has mapped, with or without a name."""
    return [line for line in Path(f"/proc/{pid}/maps").read_text().split("\n") if folder in line]


def _prepare(folder, trap):
    """Keep the matrix on disk. A `trap` signals a process at this party's nth message of a kind."""
    workspace.MOST_IN_MEMORY = 0
    if trap is None:
        return
    (kind, nth), signal_number, victim = trap
    send, receive, seen = Channel.send, Channel.receive, Counter()

    def spring(message):
        if victim and seen[kind] >= nth:
            time.sleep(0.2)  # The job would now last minutes, and must not wait for its end.
        seen[message.DESCRIPTOR.name] += 1
        if (message.DESCRIPTOR.name, seen[kind]) == (kind, nth):
            files = len(mapped_files(folder, "self"))
            print(f"trapped with {files} files at {time.time()}", file=sys.stderr, flush=True)
            os.kill(victim or os.getpid(), signal_number)
            time.sleep(1)
        return message

    Channel.send = lambda channel, message: send(channel, spring(message))
    Channel.receive = lambda channel, due: spring(receive(channel, due))


def survive(folder, victim, step, signal_number, tree=TREE):
    """`step` is a kind of message and its number. Returns the seconds until all others knew.

    A further owner is idle during the program's steps, so there the coordinator signals it.
    """
    sites, parties, is_in_program = three_sites(folder), {}, step[0] in ("Uniform", "Disclosed")
    trapper = "notary" if victim == "clinic" and is_in_program else victim

    def start(name, trap=None):
        command = ("owner",) if name in HANDS else ("coordinator", "train")
        if name == "notary":
            sites.coordinator(protocol="mpc", tree=tree)
        prepare = partial(_prepare, str(folder), trap)
        parties[name] = Party(folder / f"{name}.log", *command, sites.path(name), prepare=prepare)
        stack.callback(parties[name].kill)
        if name in HANDS:
            sites.ports[name] = int(parties[name].wait_for("listening").rpartition(":")[2])
        return parties[name]

    with ExitStack() as stack:
        with COMPUTING:
            for name in PARTIES:
                target = parties[victim].process.pid if name == trapper != victim else None
                start(name, (step, signal_number, target) if name == trapper else None)
            _, _, files, _, _, failed_at = parties[trapper].wait_for("trapped with").split()[-6:]
        assert files == "1" or not is_in_program
        for name in parties.keys() - {victim}:
            if step[0] == "Finish" and "notary" not in (victim, name):
                parties[name].wait_for("finished")
            else:
                culprit = "the coordinator" if victim == "notary" else victim
                parties[name].wait_for(f"{culprit} stopped")
        seconds = time.time() - float(failed_at)
        assert seconds < 30

        # An owner lives on, and would fill its disk if a failed job kept the matrix mapped.
        if signal_number == signal.SIGSTOP and victim in HANDS:
            os.kill(parties[victim].process.pid, signal.SIGCONT)
        else:
            parties[victim].kill()
        for name in HANDS:
            deadline, process = time.monotonic() + 30, parties[name].process
            while process.is_alive() and mapped_files(str(folder), process.pid):
                assert time.monotonic() < deadline, f"{name} still has the matrix"
                time.sleep(0.1)
        left = {path.name for path in folder.glob("*/state/*") if path.is_file()}
        assert left <= {"jobs.log", "lots.key"}
        assert len([*folder.glob("notary/state/models/main/*")]) == (step[0] == "Finish")

        with COMPUTING:
            if victim in HANDS and signal_number == signal.SIGKILL:
                start(victim)
            start("notary").wait_for("saved in")
        assert_pooled_model(folder, max(folder.glob("notary/state/models/main/*")).name, tree)
    return seconds

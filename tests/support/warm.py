"""Local jobs whose forkserver is forked from warm_parent.py, which has done its imports.

Those imports take most of a small job's time. The parties are real processes all the same.
Commands in a fresh interpreter, and tests that use `fresh_forkserver`, start it as users do.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from vertree.scenarios.local import spawning

ADDRESS_VARIABLE = "VERTREE_TESTS_WARM_PARENT"


@contextmanager
def parent():
    """Run warm_parent.py while the block lasts. Yields the path of its socket."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/parent")
        listener.listen()
        with subprocess.Popen(
            [
                sys.executable,
                "-P",
                Path(__file__).with_name("warm_parent.py"),
                str(listener.fileno()),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            env=os.environ | spawning.NO_THREADS,
        ):
            listener.close()  # Or a client would wait for ever if the program died.
            yield address


def take():
    """Stands in for `spawning.take`."""
    ours, theirs = socket.socketpair()
    inherited = {"cwd": str(Path.cwd()), "environment": os.environ | spawning.NO_THREADS}
    with theirs, socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ[ADDRESS_VARIABLE])
        socket.send_fds(connection, [b"\n"], [theirs.fileno(), 2])
        connection.sendall(json.dumps(inherited).encode() + b"\n")
        with connection.makefile() as incoming:
            return spawning.Forkserver(_Stepchild(int(incoming.readline())), ours)


class _Stepchild:
    """What the launcher needs of `Popen`, for a process that is another's child."""

    def __init__(self, pid):
        self.pid = pid
        self.returncode = None

    def wait(self, timeout=60):
        deadline = time.monotonic() + timeout
        while psutil.pid_exists(self.pid):
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("the forkserver", timeout)
            time.sleep(0.005)
        self.returncode = 0

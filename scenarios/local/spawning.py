"""Starting the forkserver. This imports nothing large, so that a command can do it first, and the
two processes then load their libraries side by side."""

import atexit
import os
import socket
import subprocess
import sys
from dataclasses import dataclass

# A process must have no threads when it forks, and importing numpy or pyarrow would start some.
NO_THREADS = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
}


@dataclass(frozen=True)
class Forkserver:
    """A forkserver's process, and the launcher's end of the line to it."""

    process: "subprocess.Popen[bytes]"
    end: socket.socket


_waiting: list[Forkserver] = []


def start_ahead() -> None:
    """Start the forkserver that `take` will return. It is ended at exit if it is never needed."""
    _waiting.append(_start())
    atexit.register(_end_unused)


def take() -> Forkserver:
    """Return a forkserver for one job. It waits to be sent the parties' ends of their lines."""
    return _waiting.pop() if _waiting else _start()


def _end_unused() -> None:
    for server in _waiting:
        server.end.close()
        server.process.kill()
        server.process.wait()


def _start() -> Forkserver:
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "vertree.scenarios.local", str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            # Ctrl-C then reaches the launcher alone, which ends the rest in order.
            start_new_session=True,
            env=os.environ | NO_THREADS,
        )
    return Forkserver(process, ours)

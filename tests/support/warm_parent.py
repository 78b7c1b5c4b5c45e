"""A program that does the forkserver's imports once, and then forks a forkserver for each job.

Its argument is the file descriptor of a listening socket, and it ends when its input closes.
warm.py is its client. It imports nothing of the tests, so a party has only what it really would.
"""

import gc
import json
import os
import select
import signal
import socket
import sys

from vertree.core.protocols.protocol import PROTOCOLS
from vertree.scenarios.local import forkserver
from vertree.scenarios.local.control import Line


def become_forkserver(connection):
    """Take on what a child of the client would inherit, and run the client's job."""
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _, (line, stderr), _, _ = socket.recv_fds(connection, 1, 2)
    os.dup2(stderr, 2)
    with connection, connection.makefile() as incoming:
        inherited = json.loads(incoming.readline())
        connection.sendall(b"%d\n" % os.getpid())
    os.chdir(inherited["cwd"])
    os.environ.update(inherited["environment"])
    sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    forkserver.run_job(Line(socket.socket(fileno=line)))


def main():
    listener = socket.socket(fileno=int(sys.argv[1]))
    forkserver.warm_up()
    for protocol in PROTOCOLS.builtin:
        forkserver.import_halves(protocol)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then reaps the forkservers.
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                listener.close()
                become_forkserver(connection)
    os._exit(0)


if __name__ == "__main__":
    main()

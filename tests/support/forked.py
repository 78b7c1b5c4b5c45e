"""The command line in a process of its own, forked from a server that has done the imports.

That makes hundreds of processes affordable. The manual's tests start fresh interpreters instead.
"""

import multiprocessing
import os
import sys

from vertree import cli

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        *("pytest", "pandas", "vertree.cli", "vertree.scenarios.predict"),
        *("vertree.parties.server", "vertree.parties.deployed", "vertree.coordinator.deployed"),
    ]
)


def start(arguments, stdout, stderr, cwd=".", prepare=None):
    given = [*map(str, arguments)], stdout, stderr, cwd, prepare
    process = CONTEXT.Process(target=_main, args=given)
    process.start()
    return process


def _main(arguments, stdout, stderr, cwd, prepare):
    for number, path in enumerate((stdout, stderr), 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.chdir(cwd)
    if prepare:
        prepare()
    sys.argv[1:] = arguments
    cli.main()

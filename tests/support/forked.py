"""The command line in a process of its own, forked from a server that has done the imports.

That makes hundreds of processes affordable. The manual's tests start fresh interpreters instead.
"""

import multiprocessing
import os
import sys
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

from support import warm
from vertree import cli
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.scenarios.local import spawning

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["support.preloaded"])


@cache
def _start_server():
    """It does not inherit `sys.path`, and would silently leave out what it could not import."""
    with patch.dict(os.environ, PYTHONPATH=path_with(Path(__file__).parents[1])):
        forkserver.ensure_running()


def path_with(folder):
    """This process's PYTHONPATH, with `folder` in front."""
    return os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))


def start(arguments, stdout, stderr, cwd=".", prepare=None):
    _start_server()
    given = [*map(str, arguments)], stdout, stderr, cwd, prepare
    process = CONTEXT.Process(target=_main, args=given)
    process.start()
    return process


def also_installed(folder):
    """As `prepare`: the packages in this folder count as installed, in child processes too."""
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = path_with(folder)
    del PROTOCOLS._plugins  # Importing `support` has listed them.


def _main(arguments, stdout, stderr, cwd, prepare):
    for number, path in enumerate((stdout, stderr), 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.chdir(cwd)
    spawning.take = warm.take
    if prepare:
        prepare()
    sys.argv[1:] = arguments
    cli.main()

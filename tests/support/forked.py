"""The command line in a process of its own, forked from a server that has done the imports.

That makes hundreds of processes affordable. The manual's tests start fresh interpreters instead.
"""

import gc
import multiprocessing
import os
import sys

from vertree import cli
from vertree.core.protocols.protocol import PROTOCOLS

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        *("pytest", "pandas", "vertree.cli", "vertree.scenarios.predict"),
        *("vertree.parties.server", "vertree.parties.deployed", "vertree.coordinator.deployed"),
        *("vertree.parties.protocols.mpc", "vertree.coordinator.protocols.mpc", "sklearn.datasets"),
        *("vertree.scenarios.experiments.report", "matplotlib.backends.backend_svg"),
    ]
)


def start(arguments, stdout, stderr, cwd=".", prepare=None):
    given = [*map(str, arguments)], stdout, stderr, cwd, prepare
    process = CONTEXT.Process(target=_main, args=given)
    process.start()
    return process


def also_installed(folder):
    """As `prepare`: the packages in this folder count as installed, in child processes too."""
    sys.path.insert(0, str(folder))
    paths = filter(None, (str(folder), os.environ.get("PYTHONPATH")))
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    del PROTOCOLS._plugins  # Importing `support` has listed them.


def _main(arguments, stdout, stderr, cwd, prepare):
    gc.freeze()  # Or the collector would copy all the server's pages.
    for number, path in enumerate((stdout, stderr), 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.chdir(cwd)
    if prepare:
        prepare()
    sys.argv[1:] = arguments
    cli.main()

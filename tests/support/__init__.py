"""What several test files share."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest

from support import forked
from vertree.core.protocols.protocol import PROTOCOLS

ROOT = Path(__file__).parents[2]
VERTREE = [sys.executable, "-P", "-m", "vertree"]
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS.names)
"""Whatever is registered is tested, without being listed."""


def wide(*values, **options):
    """One case of `parametrize` that only `make test-all` runs."""
    return pytest.param(*values, marks=pytest.mark.wide, **options)


def sweep(cases, quick):
    """The cases for `parametrize`, of which `make test` runs only those in `quick`."""
    cases = list(cases)
    assert quick and all(case in cases for case in quick)
    return [case if case in quick else wide(*_as_tuple(case)) for case in cases]


def _as_tuple(case):
    return case if isinstance(case, tuple) else (case,)


def protocol_sweep(*quick):
    """As `each_protocol`, but `make test` runs only the protocols named."""
    return pytest.mark.parametrize("protocol", sweep(PROTOCOLS.names, quick))


def need(condition, reason):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_example():
    need("flip" in PROTOCOLS.names, "scenarios/examples/plugin-package is not installed")


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    need(path.exists(), "the public tables in ../shared/data are absent")
    return path


def tool(name):
    need(shutil.which(name), f"{name} is not installed")
    return name


def need_namespaces():
    can = shutil.which("ip") and shutil.which("unshare") and os.geteuid() == 0
    can = can and subprocess.run(["unshare", "--net", "--mount", "true"]).returncode == 0
    need(can, "network namespaces need root and iproute2")


def vertree(*arguments, status=0, cwd=".", env=None, site=None):
    """With `env`, in a fresh interpreter. `site` is a folder of further installed packages."""
    if env:
        command = [*VERTREE, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env)
    else:
        with tempfile.TemporaryDirectory() as folder:
            streams = Path(folder, "stdout"), Path(folder, "stderr")
            prepare = site and partial(forked.also_installed, site)
            process = forked.start(arguments, *streams, cwd, prepare)
            process.join(240)
            process.kill()
            done = subprocess.CompletedProcess(
                arguments, process.exitcode, *map(Path.read_text, streams)
            )
    assert done.returncode == status, done.stderr
    return done


def vertree_json(*arguments, **options):
    return json.loads(vertree(*arguments, "--json", **options).stdout)


def one_line_error(*arguments, status=2, **options):
    done = vertree(*arguments, status=status, **options)
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line

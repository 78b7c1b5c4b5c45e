"""What several test files share."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VERTREE = [sys.executable, "-P", "-m", "vertree"]
PROTOCOLS = ["plain", "paillier", "shuffle"]


def need(condition, reason):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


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


def vertree(*arguments, status=0, **options):
    done = subprocess.run(
        [*VERTREE, *map(str, arguments)], capture_output=True, text=True, **options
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

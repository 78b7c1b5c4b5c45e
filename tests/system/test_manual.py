"""The manual's examples, run in order as a reader would run them."""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from random import randrange

import pytest

import vertree
from support import ROOT, shared, sweep
from vertree.core.render.naming import name_tree
from vertree.core.render.pictures import as_svg
from vertree.scenarios.data.demo import write_demo

PAGES = [
    *(ROOT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")),
    *sorted((ROOT / "docs").glob("*.md")),
]
PUBLIC_TABLES = ("diabetes.arff", "SPECT.test")


def free_port():
    """Below those that the system hands out, one of which might be taken before it is used."""
    while True:
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", randrange(20_000, 30_000))) as server,
        ):
            return str(server.getsockname()[1])


def as_script(language, text):
    if language == "toml":
        return f"cat > {text.split()[1]} <<'END'\n{text}END\n"
    return f"python <<'END'\n{text}END\n" if language == "python" else text


@pytest.mark.parametrize(
    "page",
    sweep([page for page in PAGES if "```sh" in page.read_text()], quick=[ROOT / "README.md"]),
    ids=lambda page: page.stem,
)
def test_the_examples_run(page, tmp_path):
    blocks = re.findall(r"^```(sh|toml|python)\n(.*?)^```", page.read_text(), re.M | re.S)
    script = "".join(as_script(*block) for block in blocks)
    script = script.replace(":7701", f":{free_port()}").replace(":7702", f":{free_port()}")
    script = script.replace("8700", free_port())
    if page.stem != "README":  # The other pages want only the demo's files.
        write_demo(tmp_path / "demo")
        script = script.replace("vertree demo --out demo\n", "")
    for name in (name for name in PUBLIC_TABLES if name in script):
        shutil.copy(shared(name), tmp_path)
    done = subprocess.run(
        ["bash", "-ec", f"trap 'for job in $(jobs -p); do kill $job; done' EXIT\n{script}"],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    if page.stem == "example":
        quoted = "".join(re.findall(r"^```text\n(.*?)^```", page.read_text(), re.M | re.S))
        assert quoted and [line for line in quoted.splitlines() if line not in done.stdout] == []
        assert "rows matched" in done.stdout and "for the label owner alone" in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        text = target.read_text()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in text.lower().replace(",", "")


def test_the_picture_is_the_demos_tree(tmp_path):
    drawn = as_svg(name_tree(vertree.run(write_demo(tmp_path)).model))
    assert drawn + "\n" == (ROOT / "docs" / "demo-tree.svg").read_text()

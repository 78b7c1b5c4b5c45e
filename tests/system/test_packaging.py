"""What the wheel is built from."""

import tomllib

from support import ROOT


def test_every_package_is_listed_for_the_wheel():
    """An editable install finds a package that is not listed, so no other test would notice."""
    layout = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join([package, *path.parent.relative_to(ROOT / folder).parts])
        for package, folder in layout["package-dir"].items()
        for path in (ROOT / folder).rglob("__init__.py")
        if "examples" not in path.relative_to(ROOT).parts
    }
    assert found == set(layout["packages"])

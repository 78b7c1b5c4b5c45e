"""Which code makes a cell, so that a saved cell is never taken for the work of other code."""

import json
import os
import sys
from collections.abc import Iterator
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

from vertree.core.errors import VertreeError
from vertree.core.protocols.protocol import PROTOCOLS, imported
from vertree.core.settings.training import LEARNERS
from vertree.scenarios.audit.attacks import ATTACKS

Uses = tuple[str, str, bool]
"""A cell's protocol, its learner, and whether it is audited."""

_CODE_SUFFIXES = (".py", ".c", ".so", ".pyd")
_digests_as_loaded: dict[str, str] = {}


def code_digest(uses: Uses) -> str:
    """A hash of the code on this host that such a cell runs: vertree's, and its plug-ins'.

    Raises `VertreeError` if that code was edited after this process loaded it. The parties would
    then run the new code, and this process, which audits and grows the pooled tree, the old.
    """
    protocol, learner, audited = uses
    paths = [PROTOCOLS.path(protocol), LEARNERS.path(learner)]
    for half in (PROTOCOLS[protocol].owner_half, PROTOCOLS[protocol].coordinator_half):
        paths.append(imported(half).__module__)
    if audited:
        paths += map(ATTACKS.path, ATTACKS.names)
    _remember_loaded_plugins()
    digests = {}
    for package in sorted({"vertree", *map(_package_of, paths)}):
        digests[package] = _package_digest(package)
        if _digests_as_loaded.setdefault(package, digests[package]) != digests[package]:
            raise VertreeError(f"{package} was edited after this process loaded it; start it again")
    return sha256(json.dumps([paths, digests]).encode()).hexdigest()


def code_digests(all_uses: list[Uses]) -> list[str]:
    """Return the `code_digest` of each kind of cell, in one call for a cluster's worker."""
    return [code_digest(uses) for uses in all_uses]


def _remember_loaded_plugins() -> None:
    """Note the digest of each plug-in package that is loaded, so that a later edit shows.

    Checking one option imports every plug-in, and a worker may use the others much later.
    """
    for registry in (PROTOCOLS, LEARNERS, ATTACKS):
        for name in registry.names:
            try:
                package = _package_of(registry.path(name))
            except VertreeError:
                continue  # Two packages claim the name, so no cell can use it.
            if package in sys.modules and package not in _digests_as_loaded:
                _digests_as_loaded[package] = _package_digest(package)


def _package_of(path: str) -> str:
    """The top-level package of `module:name`."""
    return path.partition(":")[0].partition(".")[0]


def _package_digest(package: str) -> str:
    digest = sha256()
    for name, path in sorted(_code_files(package)):
        digest.update(name.encode() + b"\0" + sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _code_files(package: str) -> Iterator[tuple[str, Path]]:
    """Each source file and compiled module, with its name within the package."""
    spec = find_spec(package)
    if spec is None:
        raise VertreeError(f"the package {package} is not installed")
    if not spec.submodule_search_locations and spec.origin:
        yield package, Path(spec.origin)
    for root in spec.submodule_search_locations or ():
        # A checkout links its subpackages in. What Python cannot import by name is not the
        # package's code: an editor's lock file, or a project that lies inside it.
        for folder, subfolders, names in os.walk(root, followlinks=True):
            subfolders[:] = filter(str.isidentifier, subfolders)
            for name in names:
                if name.endswith(_CODE_SUFFIXES) and name.partition(".")[0].isidentifier():
                    path = Path(folder, name)
                    yield path.relative_to(root).as_posix(), path

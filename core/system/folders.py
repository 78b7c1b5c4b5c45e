"""Writing a folder of results so that it appears whole, and never over other work."""

import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from vertree.core.errors import InputError, VertreeError, WriteError

DRAFT = ".draft-"
"""Starts the name of a file or folder that is still being written."""
CHECKPOINTS = ".checkpoints"
"""This subfolder of a run's folder holds its trainings that have not ended."""
_LEAST_ROOM = 2**20
"""With fewer free bytes than a small model and its report take, a disk counts as full."""
_INCOMING = ".vertree-incoming"
"""This subfolder holds all of the new output while a folder's files are replaced one by one."""


@contextmanager
def new_folder(
    path: Path, overwrite: bool, marker: str, stale: Sequence[str] = ()
) -> Iterator[Path]:
    """Yield a private draft folder whose entries move to `path` when the block succeeds.

    Checks come first, so that a long job does not end with nowhere to go. `overwrite` needs the
    file `marker` as a sign of earlier output, and replaces only files that are written anew.
    Earlier files that match a `stale` pattern would contradict the new ones, and are removed.
    After a kill at any point, `whole_version` finds all of the old output or all of the new.
    """
    target = path.resolve()
    if target.is_file():
        raise InputError(f"{path} is a file; name a folder")
    with writing(path):
        _remove_abandoned_drafts(target.parent, target)
        if target.exists():
            with locked(target):
                _remove_abandoned_drafts(target, target)
                _finish_replacing(target, marker, stale)
        if any(not entry.name.startswith((DRAFT, CHECKPOINTS)) for entry in target.glob("*")):
            if not (target / marker).exists():
                raise InputError(f"{path} holds other files; choose a new or empty folder")
            if not overwrite:
                raise InputError(
                    f"{path} already exists; choose another folder or pass --overwrite"
                )
        require_room(path)
        home = target if target.exists() else target.parent
        home.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=home, prefix=_draft_prefix(target)))
    try:
        with locked(draft):
            yield draft
            if not target.exists():
                draft.rename(target)
                return
            with locked(target):
                _finish_replacing(target, marker, stale)
                if (target / marker).exists() and not overwrite:
                    raise InputError(f"{target} was written by another run meanwhile")
                try:
                    _twin_of(draft, target).rename(target / _INCOMING)  # The new output now counts.
                    _move_in(draft, target, marker, stale)
                finally:
                    _finish_replacing(target, marker, stale)  # Ctrl-C must not leave it half done.
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def writing(path: Path, kind: type[VertreeError] = WriteError) -> Iterator[None]:
    """Turn the system's refusal to write within the block into a `kind` of error about `path`."""
    try:
        yield
    except (OSError, WriteError) as error:
        cause: BaseException = error
        while not isinstance(cause, OSError) and cause.__context__:
            cause = cause.__context__
        raise kind(f"cannot write to {path}: {getattr(cause, 'strerror', None) or cause}") from None


def require_room(folder: Path, size: int = 0, kind: type[VertreeError] = WriteError) -> None:
    """Raise a `kind` of error unless `size` bytes and some more can be written in `folder`.

    The folder need not exist yet. Only writing shows a quota, so this writes a file without a name.
    """
    with writing(folder, kind):
        nearest = next(filter(Path.exists, (folder, *folder.absolute().parents)))
        with tempfile.TemporaryFile(dir=nearest) as probe:
            probe.write(bytes(_LEAST_ROOM + size))


def whole_version(path: Path) -> Path:
    """Return the path at which to read a folder that `new_folder` wrote, or one of its entries.

    That is `path` itself, unless a run was killed while it replaced the folder's files.
    """
    candidates = (path / _INCOMING, path.parent / _INCOMING / path.name)
    return next(filter(os.path.exists, candidates), path)


def _draft_prefix(target: Path) -> str:
    return f"{DRAFT}vertree-{zlib.crc32(os.fsencode(target.name)):08x}-"


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Hold a lock on `folder` within the block. Without `wait`, a held lock raises `OSError`.

    The system frees the lock however its process ends, so it tells live runs from dead ones.
    """
    if sys.platform == "win32":  # It cannot lock a folder, so every draft counts as live.
        if not wait:
            raise BlockingIOError
        yield
        return
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)


def _remove_abandoned_drafts(home: Path, target: Path) -> None:
    for draft in home.glob(f"{_draft_prefix(target)}*"):
        with suppress(OSError), locked(draft, wait=False):
            shutil.rmtree(draft)


def _twin_of(source: Path, target: Path) -> Path:
    """Make a new draft in `target` with the files of `source`, and return its path."""
    twin = Path(tempfile.mkdtemp(dir=target, prefix=_draft_prefix(target)))
    shutil.copytree(source, twin, copy_function=_link_or_copy, dirs_exist_ok=True)
    return twin


def _link_or_copy(source: str, copy: str) -> None:
    try:
        os.link(source, copy)
    except OSError:  # Some file systems have no hard links.
        shutil.copy2(source, copy)


def _finish_replacing(target: Path, marker: str, stale: Sequence[str]) -> None:
    if (target / _INCOMING / marker).exists():
        twin = _twin_of(target / _INCOMING, target)
        _move_in(twin, target, marker, stale)
        shutil.rmtree(twin)


def _move_in(draft: Path, target: Path, marker: str, stale: Sequence[str]) -> None:
    """Move the entries of `draft` into `target`, and remove the `stale` files there.

    The marker is removed first and moved in last, so that no program takes a mixture for output.
    """
    (target / marker).unlink(missing_ok=True)
    for earlier in [found for pattern in stale for found in target.glob(pattern)]:
        # The patterns also match the files of drafts.
        if not earlier.relative_to(target).parts[0].startswith((DRAFT, _INCOMING, CHECKPOINTS)):
            earlier.unlink()
            if not any(earlier.parent.iterdir()):
                earlier.parent.rmdir()
    _merge(draft, target, last=marker)
    # Removing it in place would leave a part of it for readers to find.
    spent = (target / _INCOMING).rename(draft.with_name(f"{draft.name}-spent"))
    shutil.rmtree(spent, ignore_errors=True)


def _merge(source: Path, target: Path, last: str = "") -> None:
    for entry in sorted(source.iterdir(), key=lambda entry: entry.name == last):
        if entry.is_dir() and (target / entry.name).is_dir():
            _merge(entry, target / entry.name)
        else:
            entry.replace(target / entry.name)

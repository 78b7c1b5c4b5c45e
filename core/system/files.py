"""Reading bytes and text, and writing results whole, privately and never over other work."""

import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile

from vertree.core.errors import InputError
from vertree.core.system.decoding import decode
from vertree.core.system.memory import require_memory
from vertree.core.system.packing import packing_of, unpacking, zipped_name

MAX_UNPACKED_BYTES = 2 * 2**30
MAX_PACKING_RATIO = 200
_SMALL_BYTES = 64 * 2**20
"""Up to this size, content may be packed by any ratio."""
_MEMORY_PER_FILE_BYTE = 12
"""A text file of few columns takes about 11, and one of many about 5."""
_DRAFT = ".draft-"
_INCOMING = ".vertree-incoming"
"""Inside a folder whose files are being replaced one by one: all of the new output."""


def refuse_if_huge(path: Path, size: int) -> None:
    """Raise `InputError` if `size` unpacked bytes are over the limit, or too many for memory."""
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
    require_memory(_MEMORY_PER_FILE_BYTE * size, "use a file with fewer rows or columns")


def require_memory_to_read(paths: Iterable[Path], beside: float) -> None:
    """Raise `RefusalError` unless the files can be read at once, `beside` that many bytes."""
    size = sum(path.stat().st_size for path in filter(os.path.isfile, paths))
    require_memory(_MEMORY_PER_FILE_BYTE * size + beside, "use files with fewer rows or columns")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to open or unpack `path` within the block into an `InputError`."""
    try:
        yield
    except (OSError, EOFError, zlib.error, BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {cause}") from None


def unpacked_name(path: Path) -> str:
    """The name of what `read_bytes` gives: that of `path` without .gz, .bz2 or .zip.

    A .zip is opened, and gives the name of the file in it if that has an ending of its own.
    """
    if packing_of(path) == ".zip":
        with reading(path):
            member = Path(zipped_name(path))
        if member.suffix:
            return member.name
    return path.stem if packing_of(path) else path.name


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if its name ends in .gz, .bz2 or .zip."""
    with reading(path):
        stored = path.stat().st_size
        if not packing_of(path):
            refuse_if_huge(path, stored)
            return path.read_bytes()
        plausible = max(_SMALL_BYTES, MAX_PACKING_RATIO * stored)
        with unpacking(path) as stream:
            content = stream.read(_SMALL_BYTES)
            # Seeking unpacks without keeping anything, so a bomb is refused in little memory.
            size = stream.seek(min(plausible, MAX_UNPACKED_BYTES) + 1)
            if size > plausible:
                raise InputError(
                    f"{path} unpacks to more than the limit of {MAX_PACKING_RATIO} times its "
                    "size; if you trust it, unpack it first"
                )
            refuse_if_huge(path, size)
            if size == len(content):
                return content
            stream.seek(0)
            return stream.read(size)


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, unpacked as by `read_bytes` and decoded as by `decode`.

    `encoding` is the user's setting. Leave it out for a file that has none, such as TOML.
    """
    return decode(path, read_bytes(path), encoding)[0]


def write_private(path: Path, content: str | bytes) -> None:
    """Write a file that appears whole or not at all, and that only its user can read."""
    try:
        for folder in reversed(path.parents):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=path.parent, prefix=_DRAFT)
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(handle)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def refuse_existing_file(path: Path, overwrite: bool) -> None:
    """Raise `InputError` if `path` is a folder, or if it exists and `overwrite` is false."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists; choose another name or pass --overwrite")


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
    try:
        _remove_abandoned_drafts(target.parent, target)
        if target.exists():
            with _locked(target):
                _remove_abandoned_drafts(target, target)
                _finish_replacing(target, marker, stale)
        if any(not entry.name.startswith(_DRAFT) for entry in target.glob("*")):
            if not (target / marker).exists():
                raise InputError(f"{path} holds other files; choose a new or empty folder")
            if not overwrite:
                raise InputError(
                    f"{path} already exists; choose another folder or pass --overwrite"
                )
        home = target if target.exists() else target.parent
        home.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=home, prefix=_draft_prefix(target)))
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None
    try:
        with _locked(draft):
            yield draft
            if not target.exists():
                draft.rename(target)
                return
            with _locked(target):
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


def whole_version(path: Path) -> Path:
    """Where to read a folder that `new_folder` wrote, or one of its entries.

    That is `path` itself, unless a run was killed while it replaced the folder's files.
    """
    candidates = (path / _INCOMING, path.parent / _INCOMING / path.name)
    return next(filter(os.path.exists, candidates), path)


def _draft_prefix(target: Path) -> str:
    return f"{_DRAFT}vertree-{zlib.crc32(os.fsencode(target.name)):08x}-"


@contextmanager
def _locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """The system frees this lock however its process ends, so it tells live runs from dead."""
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
        with suppress(OSError), _locked(draft, wait=False):
            shutil.rmtree(draft)


def _twin_of(source: Path, target: Path) -> Path:
    """A new draft in `target` with the files of `source`."""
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
    """The marker goes first and comes last, so that no program takes a mixture for output."""
    (target / marker).unlink(missing_ok=True)
    for earlier in [found for pattern in stale for found in target.glob(pattern)]:
        # The patterns also match the files of drafts.
        if not earlier.relative_to(target).parts[0].startswith((_DRAFT, _INCOMING)):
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

"""Reading bytes and text, and writing results whole, privately and never over other work."""

import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
_MEMORY_PER_FILE_BYTE = 6


def refuse_if_huge(path: Path, size: int) -> None:
    """Raise `InputError` if `size` unpacked bytes are over the limit, or too many for memory."""
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
    require_memory(_MEMORY_PER_FILE_BYTE * size, "use a file with fewer rows or columns")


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
        handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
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
    """
    target = path.resolve()
    if target.is_file():
        raise InputError(f"{path} is a file; name a folder")
    if target.exists() and any(target.iterdir()):
        if not (target / marker).exists():
            raise InputError(f"{path} holds other files; choose a new or empty folder")
        if not overwrite:
            raise InputError(f"{path} already exists; choose another folder or pass --overwrite")
    try:
        home = target if target.exists() else target.parent
        home.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=home, prefix=".draft-"))
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None
    try:
        yield draft
        matches = [found.relative_to(target) for pattern in stale for found in target.glob(pattern)]
        # The draft may lie inside the target, where the patterns match its files too.
        earlier = [entry for entry in matches if entry.parts[0] != draft.name]
        leftovers = [target / entry for entry in earlier if not (draft / entry).exists()]
        _move_in(draft, target, marker, overwrite)
        for leftover in leftovers:
            leftover.unlink()
            if not any(leftover.parent.iterdir()):
                leftover.parent.rmdir()
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _move_in(draft: Path, target: Path, marker: str, overwrite: bool) -> None:
    if not target.exists():
        draft.rename(target)
        return
    if (target / marker).exists() and not overwrite:
        raise InputError(f"{target} was written by another run meanwhile")
    _merge(draft, target)


def _merge(source: Path, target: Path) -> None:
    for entry in sorted(source.iterdir()):
        if entry.is_dir() and (target / entry.name).is_dir():
            _merge(entry, target / entry.name)
        else:
            entry.replace(target / entry.name)

"""Reading a file's bytes or text within limits, and writing a file whole and privately."""

import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

from vertree.core.errors import InputError
from vertree.core.system.decoding import decode
from vertree.core.system.folders import DRAFT, writing
from vertree.core.system.memory import require_memory
from vertree.core.system.packing import packing_of, unpacking, zipped_name

MAX_UNPACKED_BYTES = 2 * 2**30
MAX_PACKING_RATIO = 200
_SMALL_BYTES = 64 * 2**20
"""Up to this size, content may be packed by any ratio."""
_MEMORY_PER_FILE_BYTE = 12
"""Reading takes about 11 bytes for each byte of a narrow text file, and 5 for a wide one."""
_MEMORY_PER_PARQUET_BYTE = 3
"""A Parquet file of numbers takes about 2. Its reader checks again, once it knows the cells."""


def refuse_if_huge(path: Path, size: int) -> None:
    """Raise `InputError` if `size` unpacked bytes are over the limit, or too many for memory."""
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
    require_memory(_MEMORY_PER_FILE_BYTE * size, "use a file with fewer rows or columns")


def require_memory_to_read(paths: Iterable[Path], beside: float) -> None:
    """Raise `RefusalError` unless memory suffices to read all the files and hold `beside` bytes."""
    needed = sum(
        path.stat().st_size
        * (_MEMORY_PER_PARQUET_BYTE if path.suffix == ".parquet" else _MEMORY_PER_FILE_BYTE)
        for path in filter(os.path.isfile, paths)
    )
    require_memory(needed + beside, "use files with fewer rows or columns")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to open or unpack `path` within the block into an `InputError`."""
    try:
        yield
    except (OSError, EOFError, zlib.error, BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {cause}") from None


def unpacked_name(path: Path) -> str:
    """Return the name of what `read_bytes` gives: that of `path` without .gz, .bz2 or .zip.

    A .zip is opened, and gives the name of the file in it if that has an ending of its own.
    """
    if packing_of(path) == ".zip":
        with reading(path):
            member = Path(zipped_name(path))
        if member.suffix:
            return member.name
    return path.stem if packing_of(path) else path.name


def read_bytes(path: Path) -> bytes:
    """Return a file's content, unpacked if its name ends in .gz, .bz2 or .zip."""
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
    """Return a file's text, unpacked as by `read_bytes` and decoded as by `decode`.

    `encoding` is the user's setting. Leave it out for a file that has none, such as TOML.
    """
    return decode(path, read_bytes(path), encoding)[0]


def write_private(path: Path, content: str | bytes) -> None:
    """Write a file that appears whole or not at all, and that only its user can read."""
    with writing(path):
        for folder in reversed(path.parents):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=path.parent, prefix=DRAFT)
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(handle)
        Path(draft).replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        Path(draft).unlink(missing_ok=True)


def refuse_existing_file(path: Path, overwrite: bool) -> None:
    """Raise `InputError` if `path` is a folder, or if it exists and `overwrite` is false."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists; choose another name or pass --overwrite")

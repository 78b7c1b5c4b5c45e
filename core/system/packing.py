"""Files that are packed as .gz, .bz2 or .zip."""

import bz2
import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from vertree.core.errors import InputError, quoted

_ENCRYPTED = 0x1
"""This bit of a zip member's flags is set if the member has a password."""


def packing_of(path: Path) -> str | None:
    """Return the ending that says how a file is packed, in lower case, or None for a plain file."""
    suffix = path.suffix.lower()
    return suffix if suffix in (".gz", ".bz2", ".zip") else None


@contextmanager
def unpacking(path: Path) -> Iterator[IO[bytes] | BufferedIOBase]:
    """Yield a packed file's content as a stream, on whose length there is no limit."""
    if packing_of(path) == ".zip":
        with _archive(path) as archive, archive.open(_only_member(path, archive)) as member:
            yield member
    else:
        with gzip.open(path) if packing_of(path) == ".gz" else bz2.open(path) as stream:
            yield stream


def zipped_name(path: Path) -> str:
    """Return the name of the one file in a .zip, with its folders."""
    with _archive(path) as archive:
        return _only_member(path, archive).filename


def packed_like(path: Path, content: bytes) -> bytes:
    """Return `content`, packed as the file at `path` is. A .zip keeps its member's name."""
    match packing_of(path):
        case ".gz":
            return gzip.compress(content)
        case ".bz2":
            return bz2.compress(content)
        case ".zip":
            with ZipFile(output := BytesIO(), "w", ZIP_DEFLATED) as archive:
                archive.writestr(zipped_name(path), content)
            return output.getvalue()
    return content


@contextmanager
def _archive(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    except (NotImplementedError, UnicodeDecodeError) as error:
        raise BadZipFile(error) from None  # These are how zipfile reports some damaged headers.


def _only_member(path: Path, archive: ZipFile) -> ZipInfo:
    # macOS adds hidden files to an archive, such as .DS_Store and __MACOSX/._table.csv.
    members = [
        member
        for member in archive.infolist()
        if not member.filename.endswith("/") and not Path(member.filename).name.startswith(".")
    ]
    if not members:
        raise InputError(f"{path} holds no file")
    if len(members) > 1:
        names = ", ".join(quoted(member.filename) for member in members[:3])
        raise InputError(
            f"{path} holds {len(members):,} files, such as {names}; unpack it and name the table"
        )
    if members[0].flag_bits & _ENCRYPTED:
        raise InputError(f"{path} has a password; unpack it first")
    # zipfile cannot bound how much its other methods unpack in one step.
    if members[0].compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise InputError(f"{path} is packed by another method than Deflate; unpack it first")
    return members[0]

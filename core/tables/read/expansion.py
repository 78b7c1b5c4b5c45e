"""Refusing a small file that stands for a huge table, before that table is built."""

from pathlib import Path

from vertree.core.errors import InputError
from vertree.core.system.memory import require_memory

MAX_EXPANSION = 400
"""How many times its size on disk a file's cells may take in memory."""

_SMALL_FILE_BYTES = 10**6
_BYTES_PER_CELL = 8
_BYTES_PER_ROW = 100  # A row's ID is a Python string.


def allowed_bytes(stored: int) -> int:
    """Return the memory that the cells of a file of `stored` bytes may take.

    Small files count as 1 MB.
    """
    return MAX_EXPANSION * max(stored, _SMALL_FILE_BYTES)


def refuse_expansion(path: Path, stored: int, rows: int, columns: int, text: int = 0) -> None:
    """Raise `InputError` if a table is out of proportion to its file, or too large for memory.

    `stored` is the size on disk, and `text` what the values take beyond 8 bytes a cell.
    """
    needed = rows * (columns * _BYTES_PER_CELL + _BYTES_PER_ROW) + text
    if needed > allowed_bytes(stored):
        raise InputError(
            f"{path} expands to {needed / 1e6:,.0f} MB ({rows:,} rows of {columns:,} columns); "
            f"the limit for a file of its size is {allowed_bytes(stored) / 1e6:,.0f} MB"
        )
    require_memory(2 * needed, "use a file with fewer rows or columns")

"""SQLite, through Python's own module.

A column there may mix types. ADBC's driver then fails, or rounds the numbers to seven digits.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from vertree.core.errors import InputError, printable
from vertree.core.settings.sources import SqliteFile
from vertree.core.system.files import reading
from vertree.core.tables.table import number_text

_FILE_START = b"SQLite format 3\0"
_ROWS_PER_FETCH = 2048


def refuse_sqlite_file(path: Path) -> None:
    """Raise an `InputError` that says what to write, if `path` is a SQLite database."""
    if not path.is_file():  # A pipe can be read only once.
        return
    with reading(path), path.open("rb") as file:
        start = file.read(len(_FILE_START))
    if start == _FILE_START:
        raise InputError(
            f'{path} is a SQLite database; give it as "{SqliteFile(path)}", '
            'with a query such as "select * from customers"'
        )


def query_sqlite(database: SqliteFile, query: str) -> pa.Table:
    """Return the rows of `query`, which can change nothing. A column of mixed types is text."""
    with reading(database.path):
        uri = database.path.resolve(strict=True).as_uri()
    try:
        with closing(sqlite3.connect(f"{uri}?mode=ro", uri=True)) as connection:
            # Even on a read-only connection, ATTACH and VACUUM INTO would write other files.
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            cursor = connection.execute(query)
            names = [column[0] for column in cursor.description or ()]
            columns: list[list[pa.Array]] = [[] for _ in names]
            while rows := cursor.fetchmany(_ROWS_PER_FETCH):
                for chunks, cells in zip(columns, zip(*rows, strict=True), strict=True):
                    chunks.append(_array(cells))
    except sqlite3.Error as error:
        raise InputError(f"{database}: the query failed: {printable(str(error))}") from None
    return pa.table([_in_one_type(chunks) for chunks in columns], names=names)


def _array(cells: Sequence[object]) -> pa.Array:
    try:
        return pa.array(cells)
    except pa.ArrowException:
        return _texts(cells)


def _texts(cells: Sequence[object]) -> pa.Array:
    """Return cells as text, with every digit of each number."""

    def text(cell: object) -> str:
        return number_text(cell) if isinstance(cell, float) else str(cell)

    return pa.array([None if cell is None else text(cell) for cell in cells], pa.string())


def _in_one_type(chunks: list[pa.Array]) -> pa.ChunkedArray:
    """Return a column's chunks in the type that they would have had as one."""
    types = {chunk.type for chunk in chunks} - {pa.null()}
    if types == {pa.int64(), pa.float64()}:
        types = {pa.float64()}
    if len(types) == 1:
        (common,) = types
        try:
            return pa.chunked_array([chunk.cast(common) for chunk in chunks])
        except pa.ArrowInvalid:
            pass  # An integer is too long for a float.
    return pa.chunked_array([_texts(chunk.to_pylist()) for chunk in chunks], pa.string())

"""The table that a database gives for a query."""

import hashlib
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.errors import InputError
from vertree.core.settings.sources import Database, SqliteFile, check_query
from vertree.core.tables.read.arrow import strings
from vertree.core.tables.read.postgres import query_postgres
from vertree.core.tables.read.sqlite import query_sqlite

_Other = TypeVar("_Other")
_ROWS_PER_BLOCK = 2**15


@dataclass(frozen=True)
class QueryResult:
    """The rows that a query gave. They can be read again without running it again."""

    origin: str
    """What messages call the database."""
    table: pa.Table

    def digest(self) -> str:
        """Return a hash of the cells that depends on the order of neither rows nor columns."""
        names = self.table.column_names
        by_name = self.table.select(sorted(range(len(names)), key=names.__getitem__))
        separator = strings(["\x1f"])[0]
        row_hashes: list[bytes] = []
        for block in by_name.to_batches(_ROWS_PER_BLOCK):
            cells = map(_as_text, block.columns)
            rows = pc.binary_join_element_wise(*cells, separator, null_handling="replace")
            texts = rows.cast(pa.large_binary()).to_pylist()
            row_hashes += (hashlib.sha256(text).digest() for text in texts)
        return hashlib.sha256(b"".join(sorted(row_hashes))).hexdigest()


def _as_text(cells: pa.Array) -> pa.Array:
    """Return cells of any type as text, including the bytes and lists that a job must ignore."""
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowException:
        return strings(map(repr, cells.to_pylist()))


def fetched(data: Database | _Other, query: str | None) -> QueryResult | _Other:
    """Run `query` if `data` is a database, and return any other `data` as it is."""
    if not isinstance(data, Database):
        return data
    check_query(data, query)
    assert query is not None
    if isinstance(data, SqliteFile):
        table = query_sqlite(data, query)
    else:
        table = query_postgres(data, query)
    if not table.num_columns:
        raise InputError(f"{data}: the query gives no table; write one select statement")
    return QueryResult(str(data), table)

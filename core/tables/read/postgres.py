"""PostgreSQL, through ADBC, which gives Arrow's types."""

import os
import re
from urllib.parse import parse_qsl, unquote

import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.errors import InputError, VertreeError, printable
from vertree.core.settings.sources import PASSWORD_VARIABLE, PostgresDatabase
from vertree.core.tables.read.durations import SECONDS_IN

_CONNECT_SECONDS = 10
# libpq gives no code for a failure to connect, only words.
_BAD_LOGIN = "password|does not exist|invalid|pg_hba|denied|not permitted"
_UNVERIFIED = "certificate|does not support SSL"
_THIS_HOST = re.compile(r"(localhost|127(\.\d+){3}|\[::1\]|::1|[/@].*|)(:\d*)?", re.IGNORECASE)
"""A loopback address, a Unix socket's folder or no host at all, with any port."""
_TLS_HINT = (
    "; a server on another host must show a certificate, so name its authority's file with "
    "?sslrootcert=FILE, or choose another sslmode"
)


def query_postgres(database: PostgresDatabase, query: str) -> pa.Table:
    """Return the rows of `query`, which runs in a read-only transaction that is never committed."""
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise InputError(
            f"{database} needs vertree's extra for databases; "
            "in vertree's source folder, run: pip install '.[databases]'"
        ) from None
    defaults = safer_defaults(database)
    try:
        connection = dbapi.connect(database.secret_url(**defaults))
    except dbapi.Error as error:
        cause = _cause(database, error)
        hint = f"; set {PASSWORD_VARIABLE} or PGPASSFILE" if "no password" in cause else ""
        if "sslmode" in defaults and re.search(_UNVERIFIED, cause):
            hint = _TLS_HINT
        # A service outlasts a server that is down, but stops at an `InputError`.
        kind = InputError if hint or re.search(_BAD_LOGIN, cause) else VertreeError
        raise kind(f"{database}: cannot connect: {cause}{hint}") from None
    try:
        with connection, connection.cursor() as cursor:
            cursor.execute("set transaction read only")
            # The driver puts the query in brackets, which a last semicolon or comment would break.
            cursor.execute(query.rstrip("; \t\r\n") + "\n")
            table = cursor.fetch_arrow_table()
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        raise InputError(f"{database}: the query failed: {_cause(database, error)}") from None
    columns = list(map(_readable, table.schema, table.columns))
    return pa.table(columns, names=table.column_names)


def safer_defaults(database: PostgresDatabase) -> dict[str, str]:
    """Return the parameters that replace libpq's defaults, where the user has not set them.

    By itself, libpq would wait for minutes at a host that does not answer. It would also send the
    password to whoever answers for a remote host, and read the rows without encryption.
    """
    address, _, query = str(database).partition("?")
    given = dict(parse_qsl(query))

    def setting(name: str) -> str | None:
        return given.get(name) or os.environ.get(f"PG{name.upper()}")

    defaults = {} if setting("connect_timeout") else {"connect_timeout": str(_CONNECT_SECONDS)}
    in_url = unquote(address.partition("://")[2].rpartition("@")[2].partition("/")[0])
    has_host = bool(in_url.partition(":")[0]) and "host" not in given
    hosts = setting("hostaddr") or (in_url if has_host else setting("host")) or in_url
    is_remote = not all(map(_THIS_HOST.fullmatch, hosts.split(",")))
    # A service's file may have a mode, which one in the URL would override.
    if is_remote and not (setting("sslmode") or setting("service")):
        defaults["sslmode"] = "verify-full"
    return defaults


def _cause(database: PostgresDatabase, error: Exception) -> str:
    """Return the server's or libpq's own words in a driver's error, without any password."""
    first_line = database.redacted(str(error)).partition("\n")[0]
    words = re.sub(r"^.*?(ERROR:|FATAL:)|^.*?Failed to connect:", "", first_line, count=1)
    return printable(words.strip())


def _readable(field: pa.Field, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column in a type that is read as the column's CSV export would be.

    A date of `infinity` has no such reading. A query can select `nullif(until, 'infinity')`.
    """
    type_name = (field.metadata or {}).get(b"POSTGRESQL:type")
    if type_name == b"money":  # The server sends cents.
        return pc.divide(cells.cast(pa.float64(), safe=False), 100)
    if cells.type == pa.month_day_nano_interval():
        return pa.chunked_array(map(_durations, cells.chunks), pa.duration("us"))
    # NUMERIC and JSON come as text in a wrapper. As text, a long ID keeps its digits.
    if getattr(cells.type, "storage_type", None) == pa.string():
        return pa.chunked_array([chunk.storage for chunk in cells.chunks], pa.string())
    return cells


def _durations(intervals: pa.Array) -> pa.Array:
    def microseconds(interval: pa.MonthDayNano) -> int:
        seconds = interval.months * SECONDS_IN["months"] + interval.days * SECONDS_IN["days"]
        return int(seconds * 10**6 + interval.nanoseconds // 1000)

    lengths = [None if cell is None else microseconds(cell) for cell in intervals.to_pylist()]
    return pa.array(lengths, pa.duration("us"))

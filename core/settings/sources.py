"""Where a table comes from: a file, or a database that a URL names."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, TypeAlias
from urllib.parse import quote, unquote, urlencode

from pydantic import PlainSerializer, PlainValidator

from vertree.core.errors import InputError

PASSWORD_VARIABLE = "PGPASSWORD"

_FORMS = '"postgresql://USER@HOST/DATABASE" or "sqlite:///FILE"'
# SQLAlchemy's users add their driver, as in postgresql+psycopg://.
_URL = re.compile(r"\s*([A-Za-z][\w:]+)(?:\+\w+)?://(.*?)\s*", re.DOTALL)
# A `Path` has turned a URL's two slashes into one.
_URL_REMAINS = re.compile(
    r"(?i)(postgres(ql)?|sqlite)(\+\w+)?:/|\w\w:/+[^/]*:.*@|(password|pwd) *="
)
_SECRET_PARAMETER = re.compile(r"(?<=[?&])(\w*(?:password|secret))=([^&]*)&?", re.IGNORECASE)


class SqliteFile:
    """A SQLite database."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __repr__(self) -> str:
        return f"sqlite:///{self.path}"

    def is_dir(self) -> bool:
        """Return False, as the `Path` of a single file does."""
        return False


class PostgresDatabase:
    """A database on a PostgreSQL server. It prints as its URL without any password."""

    def __init__(self, url: str, secrets: Mapping[str, str]) -> None:
        """`secrets` are the connection's parameters that were taken out of `url`."""
        self._url = url
        self._secrets = secrets

    def __repr__(self) -> str:
        return self._url

    def is_dir(self) -> bool:
        """Return False, as the `Path` of a single file does."""
        return False

    @property
    def password(self) -> str | None:
        """The password that the user wrote into the URL, if any."""
        return self._secrets.get("password")

    def secret_url(self, **parameters: str) -> str:
        """Return the URL with its secrets and further `parameters`. It must not be shown."""
        added = urlencode({**self._secrets, **parameters}, quote_via=quote)
        return f"{self._url}{'&' if '?' in self._url else '?'}{added}" if added else self._url

    def redacted(self, text: str) -> str:
        """Return a driver's message without the URL's secrets and the environment's password."""
        secrets = {*self._secrets.values(), os.environ.get(PASSWORD_VARIABLE, "")} - {""}
        secrets |= {quote(secret, safe="") for secret in secrets}
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text


Database: TypeAlias = SqliteFile | PostgresDatabase
Source: TypeAlias = Path | Database


def source_of(given: object) -> Source:
    """Return the file or database that a user's text or path names.

    No error quotes the text, since it may hold a password.
    """
    if isinstance(given, Database):
        return given
    if not isinstance(given, str | os.PathLike):
        raise InputError("should be a file's path or a database's URL")
    text = os.fspath(given)
    if not (url := _URL.fullmatch(text)):
        if may_be_url(text):
            raise InputError(f"name a database as {_FORMS}")
        return Path(text)
    scheme = url[1].lower()
    if scheme in ("postgresql", "postgres"):
        return _postgres(url[2])
    if scheme == "sqlite" and re.fullmatch(r"/[^\0]+", url[2]):
        return SqliteFile(Path(url[2][1:]))
    raise InputError(f"this URL is not supported; give a file's path, {_FORMS}")


def _postgres(address: str) -> PostgresDatabase:
    """Return the database of a URL without its scheme, with the secrets set apart."""
    secrets = {name.lower(): unquote(text) for name, text in _SECRET_PARAMETER.findall(address)}
    address = _SECRET_PARAMETER.sub("", address).rstrip("?&")
    # The last @ ends the password, so that no piece of one that holds an @ passes for the host.
    login, at_sign, place = address.rpartition("@")
    user, _, password = login.partition(":")
    parameters = place.partition("?")[2]
    if "?" in login or not re.fullmatch(r"(\w+=[^&]*(&|$))*", parameters):
        raise InputError("in a URL's user, password and parameters, write ? @ & as %3F %40 %26")
    if password:
        secrets["password"] = unquote(password)
    return PostgresDatabase(f"postgresql://{user.replace('@', '%40')}{at_sign}{place}", secrets)


def may_be_url(text: str) -> bool:
    """Return whether a text seems to name a database, and so must not be quoted in a message."""
    return bool(_URL.fullmatch(text) or _URL_REMAINS.search(text))


def anchored(source: Source, folder: Path) -> Source:
    """Return `source` with any path in it taken as relative to `folder`, and with ~ expanded."""
    if isinstance(source, PostgresDatabase):
        return source
    path = source.path if isinstance(source, SqliteFile) else source
    path = folder / os.path.expanduser(path)  # noqa: PTH111 (Path's raises at an unknown user.)
    return SqliteFile(path) if isinstance(source, SqliteFile) else path


def check_query(source: Source, query: str | None) -> None:
    """Raise `InputError` unless a database has a query, and a file has none."""
    if isinstance(source, Database) and not (query or "").strip():
        raise InputError(f'{source} needs a query, such as query = "select * from customers"')
    if isinstance(source, Path) and query is not None:
        raise InputError(
            f"query is for a database, and {source} names a file; "
            f'if that is a SQLite database, give it as "{SqliteFile(source)}"'
        )


READS_SOURCE = PlainValidator(source_of)
WRITES_SOURCE = PlainSerializer(str, when_used="json")
SourceSetting = Annotated[Source, READS_SOURCE, WRITES_SOURCE]
"""A setting that names a file or a database. As JSON it is text without a password."""

"""The service's tokens and TLS certificate, which follow their files without a restart."""

import secrets
import ssl
from collections.abc import Callable
from pathlib import Path

from vertree.core.errors import InputError
from vertree.core.system.files import read_bytes
from vertree.parties.admission import version_of

_SHORTEST_TOKEN = 16


class Tokens:
    """The tokens that a file holds now, one on each line."""

    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        """Raise an `InputError` if the file is unfit. If it becomes so later, `note` is told."""
        self._path = path
        self._note = note
        self._complaint: str | None = None
        self._read()

    def accept(self, authorization: str) -> bool:
        """Say whether this header has one of the tokens. An unfit file lets nobody in."""
        try:
            tokens = self._read()
        except InputError as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                self._note(f"the service accepts no token for now: {error}")
            return False
        self._complaint = None
        scheme, _, shown = authorization.encode("latin-1").partition(b" ")
        is_known = any(secrets.compare_digest(shown.strip(), token) for token in tokens)
        return scheme.lower() == b"bearer" and is_known

    def _read(self) -> list[bytes]:
        tokens = [line.strip() for line in read_bytes(self._path).splitlines() if line.strip()]
        if min(map(len, tokens), default=0) < _SHORTEST_TOKEN:
            raise InputError(
                f"{self._path} must hold a token of at least {_SHORTEST_TOKEN} characters, "
                "or one on each line"
            )
        return tokens


class ServerCertificate:
    """Gives each TLS handshake the newest certificate and key that fit each other."""

    def __init__(self, certificate: Path, key: Path, note: Callable[[str], None]) -> None:
        """Raise an `InputError` if the files are unfit. If they become so later, `note` is told."""
        self._paths = certificate, key
        self._note = note
        self._versions = [version_of(path) for path in self._paths]
        self._newest = self._load()
        self.context = self._load()
        """The context to listen with."""
        self.context.sni_callback = self._choose  # It is called even if the client names no host.

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        versions = [version_of(path) for path in self._paths]
        if versions != self._versions:
            self._versions = versions
            try:
                self._newest = self._load()
            except InputError as error:
                self._note(f"the service keeps its last certificate: {error}")
        connection.context = self._newest

    def _load(self) -> ssl.SSLContext:
        certificate, key = self._paths
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(certificate, key, password="")  # Or OpenSSL asks for one.
        except OSError as error:
            raise InputError(
                f"cannot use {certificate} with the TLS key {key}: {error.strerror}"
            ) from None
        return context

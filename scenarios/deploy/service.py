"""What a bundle's label owner needs in order to answer applications on other networks."""

import re
import secrets
from collections.abc import Sequence
from pathlib import Path

from vertree.core.crypto.identity import CERTIFICATE_FILE, KEY_FILE, Identity
from vertree.core.errors import InputError, quoted
from vertree.core.system.files import write_private

SERVICE_PORT = 8700
SERVICE_FOLDER = "service"
_TOKEN_FILE = "token"

SERVICE_TABLE = {
    "listen": f"0.0.0.0:{SERVICE_PORT}",
    "certificate": f"{SERVICE_FOLDER}/{CERTIFICATE_FILE}",
    "key": f"{SERVICE_FOLDER}/{KEY_FILE}",
    "token_file": f"{SERVICE_FOLDER}/{_TOKEN_FILE}",
}
"""The label owner's `[service]`."""


def check_hosts(hosts: Sequence[str]) -> None:
    """Raise an `InputError` unless each of these can be a name in a certificate."""
    for host in hosts:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,253}|[0-9A-Fa-f.]*(:[0-9A-Fa-f.]*){2,7}", host):
            raise InputError(f"--service-host takes a host's name or address, not {quoted(host)}")


def write_credentials(folder: Path, earlier: Path, owner: str, hosts: Sequence[str]) -> list[str]:
    """Write a token, and a certificate for the `owner`'s container, loopback and these `hosts`.

    Applications rely on those in the `earlier` folder, so none is replaced. Return any notes.
    """
    if not (earlier / _TOKEN_FILE).exists():
        write_private(folder / _TOKEN_FILE, secrets.token_urlsafe(32))
    if not any((earlier / name).exists() for name in (KEY_FILE, CERTIFICATE_FILE)):
        Identity.create(hosts=[owner.lower(), "localhost", "127.0.0.1", *hosts]).save(folder)
    elif hosts:
        return [
            f"{earlier / CERTIFICATE_FILE} keeps the names that it has; for others, move it and "
            f"{KEY_FILE} away and deploy again"
        ]
    return []

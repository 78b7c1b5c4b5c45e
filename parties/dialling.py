"""An owner that opens no port. It keeps a spare line at the coordinator, to be called on."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path

from grpc_health.v1.health import HealthServicer
from grpc_health.v1.health_pb2 import HealthCheckResponse

from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import InputError, VertreeError
from vertree.parties.owner import Owner
from vertree.parties.server import serving
from vertree.wire import lines, timeouts, transport
from vertree.wire.lines import LocalSocket, Stream

_SHORTEST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0
"""The seconds between two tries, and so the longest that a new command waits for this owner."""


class Contact(Enum):
    """How dialling last went. Each value is a sentence about the coordinator's `address`."""

    CONNECTED = "the coordinator at {address} is connected"
    AWAY = "nothing answers at {address}, as is usual while the coordinator runs no command"
    STRANGER = "the certificate at {address} is not the pinned coordinator's, or has expired"
    REFUSED = "the coordinator at {address} does not accept this owner's certificate"

    @property
    def is_fault(self) -> bool:
        """Whether an operator must act."""
        return self in (Contact.STRANGER, Contact.REFUSED)


@contextmanager
def dialling(
    owner: Owner, address: str, identity: Path, say: Callable[[str], None]
) -> Iterator[None]:
    """Answer the pinned coordinator at `address` while the block lasts, by dialling it.

    `identity` is the owner's folder of that name. `say` is told whenever the contact changes.
    """
    pin = owner.site.coordinator
    local = _local_socket(owner.site.identity, pin)
    health = HealthServicer()

    def report(contact: Contact) -> None:
        for kind in Contact:
            holds = kind is contact
            status = HealthCheckResponse.SERVING if holds else HealthCheckResponse.NOT_SERVING
            health.set(kind.name, status)
        say(contact.value.format(address=address))

    dialler = _Dialler(address, pin, identity, local, report)
    if _is_taken(local):
        raise InputError("an owner with this identity already dials that coordinator")
    with serving(owner, local.grpc_address, health), lines.in_background(dialler.run):
        yield


def check_dialling(address: str, identity: Identity, pin: Certificate) -> str:
    """Describe the running owner's contact with the coordinator that has the certificate `pin`.

    Raises if no such owner runs on this host, or if its last contact failed over a certificate.
    """
    local = _local_socket(identity, pin).grpc_address
    if not transport.is_serving(local, identity):
        raise VertreeError(f"no owner with this identity dials {address} from this host")
    contact = next(
        (kind for kind in Contact if transport.is_serving(local, identity, kind.name)), Contact.AWAY
    )
    text = contact.value.format(address=address)
    if contact.is_fault:
        raise VertreeError(text)
    return text


def _local_socket(identity: Identity, coordinator: Certificate) -> LocalSocket:
    return LocalSocket("owner", identity.certificate.fingerprint, coordinator.fingerprint)


def _is_taken(local: LocalSocket) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(local.path) == 0


class _Dialler:
    """Keeps one spare line, and dials the next as soon as that is called or lost."""

    def __init__(
        self,
        address: str,
        pin: Certificate,
        identity: Path,
        local: LocalSocket,
        report: Callable[[Contact], None],
    ) -> None:
        self._address = address
        self._pin = pin
        self._local = local
        self._report = report
        self._timeouts = timeouts.in_use()
        self._tls = lines.tls_context(identity, is_server=False)
        lines.trust(self._tls, pin)
        self._latest: Contact | None = None
        self._reported: Contact | None = None
        self._pause = _SHORTEST_PAUSE
        self._calls: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Dial until cancelled."""
        while True:
            line = await self._dial()
            if line and await self._is_called(line):
                call = asyncio.create_task(self._answer(line))
                self._calls.add(call)
                call.add_done_callback(self._calls.discard)
            else:
                await asyncio.sleep(self._pause)
                self._pause = min(1.5 * self._pause, _LONGEST_PAUSE)

    async def _dial(self) -> Stream | None:
        """Return a new line to the pinned coordinator, or None if there is none to be had."""
        host, port = lines.host_and_port(self._address)
        try:
            async with asyncio.timeout(self._timeouts.redial):
                ends = await asyncio.open_connection(
                    host, port, ssl=self._tls, server_hostname=self._pin.host_name
                )
        except ssl.SSLCertVerificationError:
            self._note(Contact.STRANGER)
        except (OSError, UnicodeError):  # The latter is for a host name that cannot be one.
            self._note(Contact.AWAY)
        else:
            return Stream(*ends)
        return None

    async def _is_called(self, line: Stream) -> bool:
        """Wait for a call on a spare line. If the line ends or falls silent first, drop it."""
        signal = None
        try:
            while signal != lines.CALL:
                async with asyncio.timeout(self._timeouts.spare_line):
                    signal = await line.reader.readexactly(1)
                self._pause = _SHORTEST_PAUSE
                self._note(Contact.CONNECTED)
        except TimeoutError:
            self._note(Contact.AWAY)
        except (OSError, EOFError):
            # In TLS 1.3 a client learns that it is refused only after its side of the handshake.
            if signal is None:
                self._note(Contact.REFUSED)
        finally:
            if signal != lines.CALL:
                line.drop()
        return signal == lines.CALL

    async def _answer(self, line: Stream) -> None:
        try:
            with suppress(OSError):
                server = Stream(*await asyncio.open_unix_connection(self._local.path))
                await lines.splice(line, server)
        finally:
            line.drop()

    def _note(self, contact: Contact) -> None:
        """Report a change of contact.

        Bad news counts only the second time, since a command's end can look like a refusal.
        A fault stands until the coordinator is connected, since its leaving mends nothing.
        """
        is_sure = contact is Contact.CONNECTED or contact is self._latest
        self._latest = contact
        fault_stands = contact is Contact.AWAY and self._reported and self._reported.is_fault
        if is_sure and not fault_stands and contact is not self._reported:
            self._reported = contact
            self._report(contact)

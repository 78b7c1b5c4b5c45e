"""The private line between the launcher and each party's process."""

import socket
from typing import TypeVar

from vertree.scenarios.local.messages import (
    CoordinatorReport,
    CoordinatorSetup,
    LocalMessage,
    OwnerReport,
    OwnerSetup,
)

D = TypeVar("D", bound=LocalMessage)


class Start(LocalMessage):
    """Gives a party its role, once all parties have made their identities."""

    certificates: list[bytes]
    owner: OwnerSetup | None = None
    coordinator: CoordinatorSetup | None = None
    ports: tuple[int, ...] = ()


class News(LocalMessage):
    """A message to the launcher. A party sets one field, and the parties' parent the last two."""

    certificate: bytes | None = None
    port: int | None = None
    progress: str | None = None
    owner: OwnerReport | None = None
    coordinator: CoordinatorReport | None = None
    startup_cpu_seconds: float | None = None
    pids: tuple[int, ...] = ()
    """The parties' processes, in the order of their lines."""


class Line:
    """One end of a socket pair that carries a line of JSON for each message."""

    def __init__(self, end: socket.socket) -> None:
        self.end = end
        self._incoming = end.makefile("rb")

    def send(self, message: LocalMessage) -> None:
        """Send the message, waiting until the other end has room for it."""
        # Settings tell a value that was given from a default, so defaults must not travel.
        self.end.sendall(
            message.model_dump_json(exclude_unset=isinstance(message, Start)).encode() + b"\n"
        )

    def receive(self, kind: type[D]) -> D | None:
        """Wait for the next message, or return None once the other end has gone."""
        try:
            line = self._incoming.readline()
        except ConnectionError:
            return None
        return kind.model_validate_json(line) if line.endswith(b"\n") else None

    def close(self) -> None:
        """Close this end, after which the other end receives None."""
        self._incoming.close()
        self.end.close()

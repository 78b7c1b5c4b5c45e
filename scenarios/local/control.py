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
    """To a party, once all have made their identities."""

    certificates: list[bytes]
    owner: OwnerSetup | None = None
    coordinator: CoordinatorSetup | None = None
    ports: tuple[int, ...] = ()


class Event(LocalMessage):
    """From a party. One field is set."""

    certificate: bytes | None = None
    port: int | None = None
    progress: str | None = None
    owner: OwnerReport | None = None
    coordinator: CoordinatorReport | None = None
    startup_cpu_seconds: float | None = None


class Line:
    def __init__(self, end: socket.socket) -> None:
        self.end, self._incoming = end, end.makefile("rb")

    def send(self, dispatch: LocalMessage) -> None:
        # Settings tell a value that was given from a default, so defaults must not travel.
        self.end.sendall(
            dispatch.model_dump_json(exclude_unset=isinstance(dispatch, Start)).encode() + b"\n"
        )

    def receive(self, kind: type[D]) -> D | None:
        """None once the other end has gone."""
        try:
            line = self._incoming.readline()
        except ConnectionError:
            return None
        return kind.model_validate_json(line) if line.endswith(b"\n") else None

    def close(self) -> None:
        self._incoming.close()
        self.end.close()

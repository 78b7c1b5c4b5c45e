"""Closing the connections that a client leaves idle or half sent.

The HTTP server times a connection only between two requests, and takes as many as come. Enough
silent ones would use up the file descriptors that the owner's jobs need too.
"""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from vertree.wire.descriptors import connection_limit

CLIENT_SECONDS = 15.0
"""A client has this long to send a whole request, or to take an answer and send the next."""

_MOST_CONNECTIONS = 2048

Client = tuple[str, int]


class Listener(socket.socket):
    """A listening socket that keeps track of what it accepts. Only the server's thread uses it."""

    def __init__(self, host: str, port: int) -> None:
        """Listen on the address, or raise an `OSError`. An IPv6 `host` is in brackets."""
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        bound = socket.create_server((host.strip("[]"), port), family=family)
        super().__init__(fileno=bound.detach())
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._most = min(_MOST_CONNECTIONS, connection_limit() // 2)
        self._awaited: dict[Client, tuple[socket.socket, float]] = {}
        """The connections on which it is the client's turn, each since when, the oldest first."""
        self._answering = 0
        self._gives_way = False

    @property
    def is_crowded(self) -> bool:
        """Whether so many requests are being answered that little room is left for new clients."""
        return self._answering >= self._most * 3 // 4

    def accept(self) -> tuple[socket.socket, Any]:
        """Accept a connection. At the limit, it takes the place of the longest silent one."""
        if self._gives_way:
            # The event loop accepts until it is told to wait, and only then closes anything.
            self._gives_way = False
            raise BlockingIOError
        try:
            connection, address = super().accept()
        except OSError as error:
            self._gives_way = not isinstance(error, BlockingIOError)
            raise
        if self._is_full():
            self._forget_closed()
        if self._is_full() and self._awaited:
            self._hang_up(next(iter(self._awaited)))
            self._gives_way = True
        self._awaited.pop(address[:2], None)  # A closed connection may have had this address.
        self._awaited[address[:2]] = connection, time.monotonic()
        return connection, address

    @contextmanager
    def answering(self, client: Client) -> Iterator[None]:
        """Stop the client's clock during the block, and then start it anew."""
        entry = self._awaited.pop(client, None)
        self._answering += 1
        try:
            yield
        finally:
            self._answering -= 1
            if entry and client not in self._awaited:
                self._awaited[client] = entry[0], time.monotonic()

    def restart_clock(self, client: Client) -> None:
        """Give the client its time anew, after a request that was answered at once."""
        if entry := self._awaited.pop(client, None):
            self._awaited[client] = entry[0], time.monotonic()

    def close_overdue(self) -> None:
        """Hang up on the clients whose time has run out."""
        self._forget_closed()
        limit = time.monotonic() - CLIENT_SECONDS
        for client in [client for client, (_, since) in self._awaited.items() if since < limit]:
            self._hang_up(client)

    def _is_full(self) -> bool:
        return len(self._awaited) + self._answering >= self._most

    def _forget_closed(self) -> None:
        self._awaited = {
            client: entry for client, entry in self._awaited.items() if entry[0].fileno() >= 0
        }

    def _hang_up(self, client: Client) -> None:
        """End a connection. The event loop sees that, and closes the socket, which is its own."""
        connection, _ = self._awaited.pop(client)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)

"""Typed messages over a link, for a program that says at each point which kind is due."""

from collections.abc import Iterator
from typing import TypeVar

from google.protobuf.any_pb2 import Any
from google.protobuf.message import Message

from vertree.core.errors import ProtocolError
from vertree.wire.envelopes import Bare, M, encode, holds, opened, unwrap
from vertree.wire.link import Link

Due = TypeVar("Due", bound=Message | Bare)


class Channel:
    """Sends and receives messages. One of another kind than is due raises `ProtocolError`."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._next: Any | Bare | None = None
        self.bytes_sent = 0
        self.bytes_received = 0

    def send(self, message: Message | Bare) -> None:
        """Send the message, without waiting for a reply."""
        data = encode(message)
        self.bytes_sent += len(data)
        self._link.send(data)

    def receive(self, kind: type[Due]) -> Due:
        """Wait for the next message, which must be of this kind."""
        body = self._peek()
        self._next = None
        if isinstance(body, kind):
            return body
        if not issubclass(kind, Message):
            raise ProtocolError("a message came out of order; Uniform was due")
        return unwrap(body, kind)

    def next_is(self, kind: type[Message]) -> bool:
        """Wait for the next message, and say whether it is of this kind without receiving it."""
        return holds(self._peek(), kind)

    def each(self, kind: type[M]) -> Iterator[M]:
        """Yield the next messages, for as long as they are of this kind."""
        while self.next_is(kind):
            yield self.receive(kind)

    def _peek(self) -> Any | Bare:
        if self._next is None:
            data = self._link.receive()
            self.bytes_received += len(data)
            self._next = opened(data)
        return self._next

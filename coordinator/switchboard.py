"""The coordinator's `listen`, where owners that dial leave a line for its commands to call through.

Each command is a process of its own, and only one can have the port. The first to come runs the
switchboard for all, and the others tell it whom they pin. When it ends, one of them takes over.
The owners then dial again, and the jobs resume as after any dropped connection.

The switchboard sees no job's content, and a command that is put through to the wrong party finds
that out by its own TLS.
"""

import asyncio
import os
import socket
import struct
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import InputError
from vertree.wire import lines, timeouts
from vertree.wire.lines import LocalSocket, Stream

_RETRY_SECONDS = 0.05
_FIRST_TRIES = 20
"""A command that is just ending may have the port for a moment longer."""
_ANSWER_SECONDS = 10.0
_END_OF_PEM = b"-----END CERTIFICATE-----\n"
_ADMITTED = b"a"
_MOST_HANDSHAKES = 256
"""Anyone can begin one, and each takes a file descriptor and a buffer from the running command."""


@contextmanager
def answering(
    listen: str, identity: Path, pins: Mapping[str, Certificate]
) -> Iterator[dict[str, str]]:
    """Take these owners' lines at `listen` while the block lasts. Yield a gRPC address for each.

    `identity` is the coordinator's folder of that name.
    """
    if len({pin.fingerprint for pin in pins.values()}) < len(pins):
        raise InputError("the config pins one certificate for two owners")
    place = _Place(listen, identity)
    addresses = {name: place.extension(pin).grpc_address for name, pin in pins.items()}
    member = _Member(place, list(pins.values()))
    with lines.in_background(member.run):
        try:
            member.is_ready.result(_ANSWER_SECONDS)
        except TimeoutError:
            cause = "the command that has the port does not answer, and may be suspended"
            raise InputError(f"cannot listen on {listen}: {cause}") from None
        yield addresses


class _Place:
    """Where one coordinator's commands find their switchboard."""

    def __init__(self, listen: str, identity: Path) -> None:
        self.listen = listen
        self.identity = identity
        self._facts = "switchboard", listen, Identity.load(identity).certificate.fingerprint
        self.desk = LocalSocket(*self._facts)
        """Commands hand in their pins here. Whoever has this socket runs the switchboard."""

    def extension(self, pin: Certificate) -> LocalSocket:
        """Return the socket whose callers are put through to the owner with this certificate."""
        return LocalSocket(*self._facts, pin.fingerprint)


class _Member:
    """One command's part: it runs the switchboard, or else stands by to do so."""

    def __init__(self, place: _Place, pins: list[Certificate]) -> None:
        self._place = place
        self._pins = pins
        self.is_ready: Future[None] = Future()
        """Done once the owners can first be called, or with the reason why they cannot."""

    async def run(self) -> None:
        """See to it that there is a switchboard which knows these pins, until cancelled."""
        tries = 0
        while True:
            with suppress(OSError, EOFError):
                await self._stand_by()
            with suppress(OSError):
                await _Switchboard(self._place).run(self._pins, self._report_ready)
            tries += 1
            if tries >= _FIRST_TRIES and not self.is_ready.done():
                cause = "the port is taken, or the address is not this host's"
                error = InputError(f"cannot listen on {self._place.listen}: {cause}")
                self.is_ready.set_exception(error)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _stand_by(self) -> None:
        """Hand the pins to another command's switchboard, and wait until that ends."""
        desk = Stream(*await asyncio.open_unix_connection(self._place.desk.path))
        try:
            for pin in self._pins:
                desk.writer.write(pin.pem)
                await desk.reader.readexactly(len(_ADMITTED))
            self._report_ready()
            await desk.reader.read(1)
        finally:
            desk.drop()

    def _report_ready(self) -> None:
        if not self.is_ready.done():
            self.is_ready.set_result(None)


class _Switchboard:
    """Keeps each owner's spare line, and puts callers through."""

    def __init__(self, place: _Place) -> None:
        self._place = place
        self._timeouts = timeouts.in_use()
        self._tls = lines.tls_context(place.identity, is_server=True)
        self._spares: dict[str, Stream] = {}
        """By the fingerprint that the line's TLS showed. Nothing that an owner says names it."""
        self._arrivals: dict[str, asyncio.Event] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._handshakes: list[asyncio.Task[None]] = []
        """The connections whose peers have as yet proved nothing, oldest first."""
        self._sockets = ExitStack()
        self._is_closed = False

    async def run(self, pins: list[Certificate], on_ready: Callable[[], None]) -> None:
        """Serve until cancelled. Raises `OSError` if the desk or the port is taken."""
        try:
            await self._open(self._place.desk, self._take_pins)
            for pin in pins:
                await self._admit(pin)
            port = await asyncio.start_server(self._greet, *lines.host_and_port(self._place.listen))
            self._sockets.callback(port.close)
            on_ready()
            while True:
                await asyncio.sleep(self._timeouts.heartbeat)
                for line in self._spares.values():
                    if not line.writer.is_closing():
                        line.writer.write(lines.WAIT)
        finally:
            self._is_closed = True
            self._sockets.close()  # The desk goes last, so that a successor finds the rest free.
            for line in self._spares.values():
                line.drop()
            for task in (*self._tasks, *self._handshakes):
                task.cancel()

    async def _open(
        self, local: LocalSocket, serve: Callable[[Stream], Coroutine[None, None, None]]
    ) -> None:
        """Have `serve` handle each connection that this user's processes make to a local socket."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            caller = Stream(reader, writer)
            if self._is_closed or _user_of(caller) not in (0, os.geteuid()):
                caller.drop()
                return
            task = asyncio.create_task(serve(caller))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(lambda _: caller.drop())

        server = await asyncio.start_unix_server(accept, local.path)
        self._sockets.callback(server.close)

    async def _take_pins(self, command: Stream) -> None:
        """Admit another command's owners, since its config may be newer than this one's."""
        with suppress(OSError, EOFError, InputError, asyncio.LimitOverrunError):
            while True:
                await self._admit(Certificate.from_pem(await command.reader.readuntil(_END_OF_PEM)))
                command.writer.write(_ADMITTED)

    async def _admit(self, pin: Certificate) -> None:
        if pin.fingerprint not in self._arrivals:
            self._arrivals[pin.fingerprint] = asyncio.Event()
            lines.trust(self._tls, pin)
            await self._open(
                self._place.extension(pin), partial(self._put_through, pin.fingerprint)
            )

    def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Begin TLS on a new connection. If too many are at that stage, the oldest makes way."""
        line = Stream(reader, writer)

        async def shake_hands() -> None:
            await writer.start_tls(self._tls, ssl_handshake_timeout=self._timeouts.redial)
            self._keep(line)

        def end(handshake: asyncio.Task[None]) -> None:
            if handshake in self._handshakes:
                self._handshakes.remove(handshake)
            if handshake.cancelled() or handshake.exception():
                line.drop()

        if len(self._handshakes) >= _MOST_HANDSHAKES:
            self._handshakes.pop(0).cancel()
        self._handshakes.append(asyncio.create_task(shake_hands()))
        self._handshakes[-1].add_done_callback(end)

    def _keep(self, line: Stream) -> None:
        """Keep a new line as its owner's spare. The owner has given up any earlier one."""
        owner = lines.fingerprint_shown(line)
        if self._is_closed or owner not in self._arrivals:
            line.drop()
            return
        if owner in self._spares:
            self._spares[owner].drop()
        self._spares[owner] = line
        line.writer.write(lines.WAIT)
        self._arrivals[owner].set()

    async def _put_through(self, owner: str, caller: Stream) -> None:
        """Splice a caller to the owner's spare line. If none comes, the caller will try again."""
        try:
            async with asyncio.timeout(self._timeouts.redial):
                while owner not in self._spares or self._spares[owner].writer.is_closing():
                    self._arrivals[owner].clear()
                    await self._arrivals[owner].wait()
        except TimeoutError:
            return
        line = self._spares.pop(owner)
        line.writer.write(lines.CALL)
        await lines.splice(line, caller)


def _user_of(caller: Stream) -> int:
    """Return the ID of the user whose process is at the other end of a local socket."""
    credentials = struct.Struct("iII")
    ends = caller.writer.get_extra_info("socket")
    told = ends.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size)
    _, user, _ = credentials.unpack(told)
    return int(user)

"""Lines: the connections that an owner dials, and through which the coordinator then calls it.

A line is mutual TLS between pinned certificates, with the owner as the client. While it is spare,
the coordinator sends `WAIT` as a sign of life. After `CALL` it carries one ordinary gRPC connection
from the coordinator to the owner, which has its own TLS from end to end. So all that lies above is
the same whoever dialled: the calls, the pins and the resumption.

gRPC cannot adopt a connection, so at each end a line is spliced to a local socket. Those are
Linux's abstract sockets. No other host can reach one, and it vanishes with its process.
"""

import asyncio
import hashlib
import ssl
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from vertree.core.crypto.identity import CERTIFICATE_FILE, KEY_FILE, Certificate
from vertree.core.errors import InputError

WAIT = b"w"
CALL = b"c"

_PIECE_BYTES = 2**18


class Stream(NamedTuple):
    """Both directions of a connection."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def drop(self) -> None:
        """Close at once. An orderly end would wait for a peer that may have gone."""
        self.writer.transport.abort()


class LocalSocket:
    """The name of a socket on this host, which every process that knows its `facts` can find."""

    def __init__(self, *facts: str) -> None:
        if sys.platform != "linux":
            raise InputError("owners that dial need Linux, at the coordinator too")
        name = "vertree-" + hashlib.sha256(" ".join(facts).encode()).hexdigest()
        self.path = f"\0{name}"
        self.grpc_address = f"unix-abstract:{name}"


def tls_context(identity: Path, is_server: bool) -> ssl.SSLContext:
    """Return TLS settings that show the identity in that folder, and as yet trust nobody."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(identity / CERTIFICATE_FILE, identity / KEY_FILE)
    return context


def trust(context: ssl.SSLContext, pin: Certificate) -> None:
    """Let the holder of this certificate's key through. A pin can vouch for no other."""
    context.load_verify_locations(cadata=pin.pem.decode())


def fingerprint_shown(line: Stream) -> str:
    """Return the fingerprint of the certificate whose key the other end has proved to hold."""
    shown = line.writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    return hashlib.sha256(shown).hexdigest()


def host_and_port(address: str) -> tuple[str, int]:
    """Split `HOST:PORT`, and take an IPv6 host out of its brackets."""
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


async def splice(line: Stream, local: Stream) -> None:
    """Carry bytes both ways until either connection ends, and then drop both."""

    async def carry(source: Stream, target: Stream) -> None:
        try:
            with suppress(OSError):  # The session above resumes on another line.
                while piece := await source.reader.read(_PIECE_BYTES):
                    target.writer.write(piece)
                    await target.writer.drain()
        finally:
            source.drop()
            target.drop()

    await asyncio.gather(carry(line, local), carry(local, line))


@contextmanager
def in_background(work: Callable[[], Coroutine[None, None, None]]) -> Iterator[None]:
    """Run `work` on a thread of its own while the block lasts, and then cancel all its tasks."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work())

    async def finish() -> None:
        await task

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner, suppress(asyncio.CancelledError):
            runner.run(finish())

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        if thread.is_alive():
            loop.call_soon_threadsafe(task.cancel)
        thread.join()

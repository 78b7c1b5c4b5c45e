"""A slow network on loopback: relays that hold the real traffic back, and need no privileges."""

import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pydantic import Field

from vertree.core.settings.base import Settings

LOOPBACK = "127.0.0.1"
_PIECE_BYTES = 2**16


class Network(Settings):
    """The link between the coordinator and each owner."""

    latency_ms: float = Field(default=0, ge=0, le=5_000, description="There and back.")
    mbit_per_s: float = Field(default=10**6, gt=0, description="In each direction.")

    def delay(self, trips: int, critical_bytes: int) -> float:
        """Return the seconds that this network adds for so many one-way trips and bytes."""
        return trips * self.latency_ms / 2e3 + 8 * critical_bytes / (self.mbit_per_s * 1e6)


NETWORKS = {
    "lan": Network(latency_ms=1, mbit_per_s=1_000),
    "wan": Network(latency_ms=50, mbit_per_s=100),
}


@contextmanager
def relay(port: int, network: Network) -> Iterator[int]:
    """Yield a port whose connections reach `port` with the delays of `network`."""
    listener = socket.create_server((LOOPBACK, 0))
    ends = [listener]

    def accept() -> None:
        with suppress(OSError):
            while True:
                ends.append(near := listener.accept()[0])
                ends.append(far := socket.create_connection((LOOPBACK, port)))
                for source, target in ((near, far), (far, near)):
                    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(
                        target=_carry, args=(source, target, network), daemon=True
                    ).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield listener.getsockname()[1]
    finally:
        for end in ends:
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)


def _carry(source: socket.socket, target: socket.socket, network: Network) -> None:
    in_flight: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def deliver() -> None:
        with suppress(OSError):
            while (arrival := in_flight.get())[1]:
                time.sleep(max(0.0, arrival[0] - time.monotonic()))
                target.sendall(arrival[1])
            target.shutdown(socket.SHUT_WR)

    threading.Thread(target=deliver, daemon=True).start()
    sent_by = 0.0
    with suppress(OSError):
        while piece := source.recv(_PIECE_BYTES):
            sent_by = max(sent_by, time.monotonic()) + network.delay(0, len(piece))
            in_flight.put((sent_by + network.latency_ms / 2e3, piece))
            # A real link buffers little, so heartbeats are not stuck behind a long message.
            time.sleep(max(0.0, sent_by - time.monotonic() - 0.05))
    in_flight.put((0.0, b""))

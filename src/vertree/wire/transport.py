"""What both ends of a connection agree on: frames, keep-alive and mutual TLS."""

from collections.abc import Iterable, Iterator

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import VertreeError, expect
from vertree.wire.envelopes import decode
from vertree.wire.generated.job_pb2 import DESCRIPTOR, Frame

SERVICE = DESCRIPTOR.services_by_name["Owner"].full_name

FRAME_BYTES = 2**20
MAX_MESSAGE_BYTES = 2**30

HEARTBEAT_SECONDS = 2.0
PATIENCE_SECONDS = 15.0
"""A party that has been silent for this long has failed."""

OPTIONS = (
    ("grpc.keepalive_time_ms", 5_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.keepalive_permit_without_calls", 1),
)


def to_frames(message: bytes) -> Iterator[bytes]:
    yield Frame(size=len(message), data=message[:FRAME_BYTES]).SerializeToString()
    for start in range(FRAME_BYTES, len(message), FRAME_BYTES):
        yield Frame(data=message[start : start + FRAME_BYTES]).SerializeToString()


def from_frames(frames: Iterable[bytes]) -> bytes:
    pieces: list[bytes] = []
    size = received = 0
    for data in frames:
        frame = decode(data, Frame)
        if not pieces:
            size = frame.size
            expect(
                size <= MAX_MESSAGE_BYTES,
                f"a message of {size:,} bytes is above the limit of {MAX_MESSAGE_BYTES:,}",
            )
        pieces.append(frame.data)
        received += len(pieces[-1])
        expect(received <= size and pieces[-1], "a message does not have the size that it declared")
    expect(pieces and received == size, "a message is cut short")
    return b"".join(pieces)


def dial(address: str, pin: Certificate, identity: Identity) -> grpc.Channel:
    """A channel that only the holder of `pin`'s key can answer."""
    credentials = grpc.ssl_channel_credentials(
        pin.pem, identity.reveal_key(), identity.certificate.pem
    )
    options = (
        *OPTIONS,
        ("grpc.ssl_target_name_override", pin.host_name),
        ("grpc.enable_http_proxy", 0),  # gRPC would send even loopback traffic to http_proxy.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 200),
        ("grpc.max_reconnect_backoff_ms", 1_000),
    )
    return grpc.secure_channel(address, credentials, options)


def check_health(address: str, identity: Identity) -> None:
    with dial(address, identity.certificate, identity) as channel:
        try:
            health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=5)
        except grpc.RpcError:
            raise VertreeError(f"no owner with this identity answers at {address}") from None

"""What both ends of a connection agree on: the service, its version and mutual TLS.

gRPC's keep-alive is off, because its pings wait behind the data on a slow link. A `Session` has its
own signs of life.
"""

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import VertreeError
from vertree.wire.generated.link_pb2 import DESCRIPTOR

SERVICE = DESCRIPTOR.services_by_name["Owner"].full_name

VERSION = 3
"""Raised whenever two releases can no longer work together."""

SAME_RELEASE = "install the same release of vertree on both"


def dial(address: str, pin: Certificate, identity: Identity) -> grpc.Channel:
    """A channel that only the holder of `pin`'s key can answer."""
    credentials = grpc.ssl_channel_credentials(
        pin.pem, identity.reveal_key(), identity.certificate.pem
    )
    options = (
        ("grpc.ssl_target_name_override", pin.host_name),
        ("grpc.enable_http_proxy", 0),  # gRPC would send even loopback traffic to http_proxy.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 200),
        ("grpc.max_reconnect_backoff_ms", 1_000),
    )
    return grpc.secure_channel(address, credentials, options)


def is_serving(address: str, identity: Identity, service: str = "") -> bool:
    """Ask the health service of the owner with this identity about itself, or about `service`."""
    request = health_pb2.HealthCheckRequest(service=service)
    with dial(address, identity.certificate, identity) as channel:
        try:
            status = health_pb2_grpc.HealthStub(channel).Check(request, timeout=5).status
        except grpc.RpcError:
            return False
    return bool(status == health_pb2.HealthCheckResponse.SERVING)


def check_health(address: str, identity: Identity) -> None:
    """Raise unless the owner with this identity answers at `address`."""
    if not is_serving(address, identity):
        raise VertreeError(f"no owner with this identity answers at {address}")

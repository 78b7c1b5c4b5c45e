"""The gRPC shell around an `Owner`."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from vertree.core.errors import InputError, ProtocolError
from vertree.parties.owner import MAX_JOBS_AT_ONCE, Owner, failure_reply
from vertree.wire import transport
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Heartbeat

# Longer than the coordinator waits, so that its news of a third party's failure comes first.
_SILENCE_SECONDS = transport.PATIENCE_SECONDS + 2 * transport.HEARTBEAT_SECONDS
_OPTIONS = (
    *transport.OPTIONS,
    ("grpc.http2.min_ping_interval_without_data_ms", 2_000),
    ("grpc.so_reuseport", 0),  # Or a second server would share a taken port without a word.
)


@contextmanager
def serving(owner: Owner, address: str) -> Iterator[int]:
    """Answer the pinned coordinator while the block lasts. Yields the port."""
    identity, stopping = owner.desk.identity, threading.Event()
    server = grpc.server(ThreadPoolExecutor(4 * MAX_JOBS_AT_ONCE), options=_OPTIONS)
    server.add_generic_rpc_handlers([_handlers(owner)])
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    credentials = grpc.ssl_server_credentials(
        [(identity.reveal_key(), identity.certificate.pem)],
        # Its own certificate lets the owner check its own health.
        root_certificates=owner.desk.coordinator.pem + identity.certificate.pem,
        require_client_auth=True,
    )
    try:
        port = server.add_secure_port(address, credentials)
    except RuntimeError:
        cause = "the port is taken, or the address is not this host's"
        raise InputError(f"cannot listen on {address}: {cause}") from None

    def watch() -> None:
        while not stopping.wait(1):
            owner.abandon_jobs(_SILENCE_SECONDS, "the coordinator stopped answering")

    server.start()
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield port
    finally:
        stopping.set()
        server.stop(None).wait()
        owner.abandon_jobs(0, "this owner was stopped")


def _handlers(owner: Owner) -> grpc.GenericRpcHandler:
    def check_caller(context: grpc.ServicerContext) -> None:
        shown: list[object] = list(context.auth_context().get("x509_pem_cert", ()))
        if shown != [owner.desk.coordinator.pem]:
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "only the pinned coordinator may call")

    def call(frames: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        check_caller(context)
        try:
            reply = owner.handle(transport.from_frames(frames))
        except ProtocolError as error:
            reply = failure_reply(error)
        yield from transport.to_frames(reply)

    def beat(request: Heartbeat, context: grpc.ServicerContext) -> Done:
        check_caller(context)
        owner.heard_from(request.job)
        return Done()

    return grpc.method_handlers_generic_handler(
        transport.SERVICE,
        {
            "Call": grpc.stream_stream_rpc_method_handler(call),
            "Beat": grpc.unary_unary_rpc_method_handler(
                beat, Heartbeat.FromString, Done.SerializeToString
            ),
        },
    )

"""The gRPC shell around an `Owner`."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from vertree.core.errors import InputError, ProtocolError, VertreeError, expect
from vertree.core.settings.base import parse
from vertree.parties.approval import Committed
from vertree.parties.owner import MAX_JOBS_AT_ONCE, Owner
from vertree.parties.site import Site
from vertree.wire import timeouts, transport
from vertree.wire.clock import POLL_SECONDS
from vertree.wire.descriptors import connection_limit
from vertree.wire.envelopes import decode
from vertree.wire.generated.link_pb2 import Frame, Granted, Greeting, Trainings
from vertree.wire.link import SilenceError
from vertree.wire.session import Session

_GRANTS = {
    None: Granted.NO_PART,
    "nothing": Granted.NOTHING,
    "answers": Granted.ANSWERS,
    "answers and a copy": Granted.ANSWERS_AND_A_COPY,
}
_HANDSHAKE_SECONDS = 10
_IDLE_SECONDS = 60


class _Sessions:
    """The owner's end of each job's link, whichever connection carries it."""

    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._lock = threading.Lock()
        self._open: dict[str, tuple[Session, grpc.ServicerContext]] = {}

    def carry(self, frames: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        """Handle one call of `Job`: take in the coordinator's frames, and yield the owner's."""
        _check_caller(self._owner.site, context)
        try:
            session, outgoing = self._attach(decode(next(frames, b""), Frame), context)
        except ProtocolError as error:
            yield Frame(abort=str(error)).SerializeToString()
            return
        threading.Thread(target=_feed, args=(session, frames), daemon=True).start()
        for frame in outgoing:
            yield frame.SerializeToString()

    def abandon(self, silent_seconds: float, cause: str) -> None:
        """Free the jobs whose coordinator has been silent for that long."""
        with self._lock:
            silent = [
                job
                for job, (session, _) in self._open.items()
                if (session.silence or 0) >= silent_seconds
            ]
            ended = [self._open.pop(job) for job in silent]
        for session, context in ended:
            session.fail(SilenceError(cause))
            context.cancel()

    def _attach(
        self, first: Frame, context: grpc.ServicerContext
    ) -> tuple[Session, Iterator[Frame]]:
        """Start or resume the job that `first` names. Return its session and frames to send."""
        greeting = first.greeting
        _check_version(self._owner.site, greeting)
        with self._lock:
            if greeting.job in self._open:
                session, dropped = self._open[greeting.job]
                dropped.cancel()
            else:
                expect(
                    not greeting.resumes, "this owner does not know that job; it may have restarted"
                )
                self._owner.start(greeting.job, session := Session())
            self._open[greeting.job] = session, context
            session.take(Frame())
            return session, session.frames()


def _check_version(site: Site, greeting: Greeting) -> None:
    """Raise if the releases cannot work together, and tell this owner's operator and service."""
    mismatch = None
    if greeting.version != transport.VERSION:
        age = "newer" if greeting.version < transport.VERSION else "older"
        mismatch = (
            f"the owner's release is {age} than the coordinator's: the coordinator speaks wire "
            f"version {greeting.version} and the owner version {transport.VERSION}; "
            f"{transport.SAME_RELEASE}"
        )
    if site.desk:
        site.desk.mismatch = mismatch
    if mismatch:
        error = ProtocolError(mismatch)
        with suppress(OSError):
            site.log(greeting.job, "failed", error)
        raise error


def _check_caller(site: Site, context: grpc.ServicerContext) -> None:
    shown: list[object] = list(context.auth_context().get("x509_pem_cert", ()))
    if shown != [site.coordinator.pem]:
        context.abort(grpc.StatusCode.PERMISSION_DENIED, "only the pinned coordinator may call")


def _tell_grants(site: Site, request: bytes, context: grpc.ServicerContext) -> bytes:
    """Handle one call of `Grants`."""
    _check_caller(site, context)
    try:
        asked = decode(request, Trainings)
        grants = site.grants(parse(Committed, {"model": asked.model, "jobs": tuple(asked.jobs)}))
    except (VertreeError, OSError):  # Its text may quote the config, so it stays here.
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, "this owner cannot tell")
    return Granted(grants=[_GRANTS[grant] for grant in grants]).SerializeToString()


def _feed(session: Session, frames: Iterator[bytes]) -> None:
    try:
        for data in frames:
            session.take(decode(data, Frame))
    except ProtocolError as error:
        session.close(str(error), error)
    except grpc.RpcError:
        pass  # The coordinator dials again, or its silence ends the job.


def _options() -> list[tuple[str, int]]:
    """Return the server's options. A connection that carries a job is never idle."""
    return [
        ("grpc.so_reuseport", 0),  # Or a second server would share a taken port silently.
        ("grpc.server_handshake_timeout_ms", 1000 * _HANDSHAKE_SECONDS),
        ("grpc.max_connection_idle_ms", 1000 * _IDLE_SECONDS),
        ("grpc.max_allowed_incoming_connections", connection_limit()),
    ]


@contextmanager
def serving(
    owner: Owner, address: str, statuses: health.HealthServicer | None = None
) -> Iterator[int]:
    """Answer the pinned coordinator while the block lasts. Yields the port.

    The health service gives any further `statuses`.
    """
    identity = owner.site.identity
    stopping = threading.Event()
    limits = timeouts.in_use()
    server = grpc.server(ThreadPoolExecutor(4 * MAX_JOBS_AT_ONCE), options=_options())
    sessions = _Sessions(owner)
    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        "Job": grpc.stream_stream_rpc_method_handler(sessions.carry),
        "Grants": grpc.unary_unary_rpc_method_handler(partial(_tell_grants, owner.site)),
    }
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(transport.SERVICE, methods)]
    )
    health_pb2_grpc.add_HealthServicer_to_server(statuses or health.HealthServicer(), server)
    credentials = grpc.ssl_server_credentials(
        [(identity.reveal_key(), identity.certificate.pem)],
        # Its own certificate lets the owner check its own health.
        root_certificates=owner.site.coordinator.pem + identity.certificate.pem,
        require_client_auth=True,
    )
    try:
        port = server.add_secure_port(address, credentials)
    except RuntimeError:
        cause = "the port is taken, or the address is not this host's"
        raise InputError(f"cannot listen on {address}: {cause}") from None

    def watch() -> None:
        while not stopping.wait(POLL_SECONDS):
            sessions.abandon(limits.owners_patience, "the coordinator stopped answering")

    owner.site.recover()
    server.start()
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield port
    finally:
        stopping.set()
        sessions.abandon(0, "this owner was stopped")
        server.stop(None).wait()

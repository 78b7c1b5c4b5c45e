"""A link to an owner over gRPC, which dials again after a drop and notices a dead owner."""

import threading
from functools import partial
from itertools import chain

import grpc

from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import InputError, ProtocolError, VertreeError
from vertree.wire import transport
from vertree.wire.clock import POLL_SECONDS, awake_seconds
from vertree.wire.envelopes import decode
from vertree.wire.generated.link_pb2 import Frame, Greeting
from vertree.wire.session import Session

_RETRY_SECONDS = 0.1
_FAREWELL_SECONDS = 2.0
_CONNECTION_FAULTS = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.UNKNOWN,  # gRPC's word for a TLS record that was damaged on the way.
)
_WRONG_PIN = "it is down or out of reach, or one side pins a wrong or expired certificate"


class GrpcLink(Session):
    """The coordinator's end of one job's stream. It starts dialling at once."""

    def __init__(
        self,
        name: str,
        address: str,
        pin: Certificate,
        identity: Identity,
        job: str,
        wait_seconds: float | None = None,
        listen: str | None = None,
    ) -> None:
        """Dial the owner `name`, which must show the certificate `pin`.

        It has `wait_seconds` to give its first sign of life, or by default the usual patience.
        If the owner is one that dials `listen`, `address` is the switchboard's for it.
        """
        super().__init__()
        self._name = name
        self._absence = f"has not dialled {listen}" if listen else f"does not answer at {address}"
        self._job = job
        self._wait_seconds = wait_seconds or self._timeouts.patience
        self._dial = partial(transport.dial, address, pin, identity)
        self._channel = self._dial()
        self._dialled = awake_seconds()
        self._closed = threading.Event()
        self._carrier = threading.Thread(target=self._carry, daemon=True)
        self._carrier.start()
        threading.Thread(target=self._watch, daemon=True).start()

    def close(self, reason: str | None, cause: Exception | None = None) -> None:
        """Close the connection, after waiting briefly for any abort to get through."""
        is_alive = self.silence is not None and not self._failure
        super().close(reason, cause)
        self._closed.set()
        if reason is not None and is_alive:
            self._carrier.join(_FAREWELL_SECONDS)
        self._channel.close()

    def take(self, frame: Frame) -> None:
        """Take in a frame. An owner aborts only if it cannot take the stream at all."""
        if frame.HasField("abort"):
            self.fail(VertreeError(f"{self._name} failed: {frame.abort[:500]}"))
        else:
            super().take(frame)

    def _carry(self) -> None:
        while not self._failure:
            try:
                self._call()
            except ProtocolError as error:
                self.fail(VertreeError(f"{self._name}: {error}"))
            except grpc.RpcError as error:
                self._judge(error.code())
            except ValueError:
                pass  # The channel was closed, to be replaced or for good.
            self.hang_up()
            self._closed.wait(_RETRY_SECONDS)

    def _call(self) -> None:
        greeting = Greeting(
            version=transport.VERSION, job=self._job, resumes=self.silence is not None
        )
        frames = chain([Frame(greeting=greeting)], self.frames())
        method: grpc.StreamStreamMultiCallable[Frame, bytes] = self._channel.stream_stream(
            f"/{transport.SERVICE}/Job", Frame.SerializeToString
        )
        for data in method(frames):
            self.take(decode(data, Frame))

    def _judge(self, code: grpc.StatusCode) -> None:
        """Fail, unless dialling again may help."""
        if code == grpc.StatusCode.PERMISSION_DENIED:
            self.fail(InputError(f"{self._name} pins another coordinator"))
        elif code == grpc.StatusCode.UNIMPLEMENTED:
            cause = f"speaks another wire version than {transport.VERSION}"
            self.fail(VertreeError(f"{self._name} {cause}; {transport.SAME_RELEASE}"))
        elif code not in _CONNECTION_FAULTS:
            self.fail(VertreeError(f"{self._name} failed: {code.name}"))

    def _watch(self) -> None:
        """Fail if the owner stays silent, and before that replace a silent connection."""
        deadline = awake_seconds() + self._wait_seconds
        while not (self._closed.wait(POLL_SECONDS) or self._failure):
            silence = self.silence
            now = awake_seconds()
            if silence is None:
                if now > deadline:
                    self.fail(VertreeError(f"{self._name} {self._absence}: {_WRONG_PIN}"))
            elif silence > self._timeouts.patience:
                self.fail(VertreeError(f"{self._name} stopped answering"))
            elif min(silence, now - self._dialled) > self._timeouts.redial:
                stale = self._channel
                self._channel = self._dial()
                self._dialled = now
                stale.close()

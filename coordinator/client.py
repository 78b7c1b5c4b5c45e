"""A link to an owner over gRPC, which outlives a dropped connection and notices a dead owner."""

import threading
import time
from contextlib import suppress

import grpc

from vertree.core.crypto.identity import Certificate, Identity
from vertree.core.errors import InputError, ProtocolError, VertreeError
from vertree.wire import transport
from vertree.wire.generated.job_pb2 import Heartbeat

STEP_SECONDS = 3600.0
"""By default, how long an owner that still answers heartbeats may take over one step."""

_RETRY_SECONDS = 0.1
_WRONG_PIN = "it is down or out of reach, or one side pins a wrong or expired certificate"


class GrpcLink:
    def __init__(
        self,
        name: str,
        address: str,
        pin: Certificate,
        identity: Identity,
        job: str,
        wait_seconds: float = transport.PATIENCE_SECONDS,
        step_seconds: float = STEP_SECONDS,
    ) -> None:
        """An owner that starts late has `wait_seconds` to give its first sign of life."""
        self._name, self._address, self._step_seconds = name, address, step_seconds
        self._channel = transport.dial(address, pin, identity)
        self._call: grpc.StreamStreamMultiCallable[bytes, bytes] = self._channel.stream_stream(
            f"/{transport.SERVICE}/Call"
        )
        self._deadline = time.monotonic() + wait_seconds
        self._answered, self._closed = threading.Event(), threading.Event()
        self._refusal: InputError | None = None
        threading.Thread(target=self._beat, args=(job,), daemon=True).start()

    def call(self, request: bytes) -> bytes:
        while not self._answered.wait(_RETRY_SECONDS):
            self.check()
        deadline = time.monotonic() + self._step_seconds
        while True:
            try:
                frames = self._call(transport.to_frames(request), deadline - time.monotonic())
                return transport.from_frames(frames)
            except ProtocolError as error:
                raise ProtocolError(f"{self._name}: {error}") from None
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                    limit = f"{self._step_seconds:,.0f} seconds"
                    raise VertreeError(f"{self._name} took over {limit} for one step") from None
                if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                    raise VertreeError(f"{self._name} failed: {error.code().name}") from None
            # The owner answers the same bytes from its record, so asking again is safe.
            time.sleep(_RETRY_SECONDS)
            self.check()

    def check(self) -> None:
        if self._refusal:
            raise self._refusal
        if self._closed.is_set() or self._is_silent:
            if self._answered.is_set():
                raise VertreeError(f"{self._name} stopped answering")
            raise VertreeError(f"{self._name} does not answer at {self._address}: {_WRONG_PIN}")

    def close(self, last_words: bytes | None) -> None:
        self._closed.set()
        if last_words and self._answered.is_set() and not self._is_silent:
            with suppress(grpc.RpcError):
                list(self._call(transport.to_frames(last_words), transport.HEARTBEAT_SECONDS))
        self._channel.close()

    @property
    def _is_silent(self) -> bool:
        return time.monotonic() > self._deadline

    def _beat(self, job: str) -> None:
        beat: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            f"/{transport.SERVICE}/Beat"
        )
        pause = 0.0
        while not self._closed.wait(pause):
            try:
                beat(Heartbeat(job=job).SerializeToString(), transport.PATIENCE_SECONDS)
            except ValueError:  # The channel was closed meanwhile.
                return
            except grpc.RpcError as error:
                pause = _RETRY_SECONDS
                if error.code() == grpc.StatusCode.PERMISSION_DENIED:
                    self._refusal = InputError(f"{self._name} pins another coordinator")
            else:
                pause = transport.HEARTBEAT_SECONDS
                self._deadline = time.monotonic() + transport.PATIENCE_SECONDS
                self._answered.set()

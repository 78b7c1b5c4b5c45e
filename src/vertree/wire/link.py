"""One end of a job's two-way line between the coordinator and an owner. It carries bytes."""

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from copy import copy

from vertree.core.errors import AbortError, VertreeError
from vertree.wire.clock import POLL_SECONDS, awake_seconds

WINDOW_BYTES = 2**25
"""A sender that is this far ahead of its reader waits, so running ahead costs little memory."""


class SilenceError(VertreeError):
    """The other end has gone without a word, so nobody knows how the job ended."""


class Link(ABC):
    """Messages arrive whole, once and in order. After a failure, every call raises its cause."""

    def __init__(self) -> None:
        self.on_failure: Callable[[Exception], None] = lambda cause: None
        """Called once, on whichever thread notices, even if this end's program is busy."""
        self.while_waiting: Callable[[float], None] = lambda seconds: None
        """Called a few times a second with the time waited so far. It may raise."""
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        """Wakes this end's program."""
        self._inbox: deque[bytes] = deque()
        self._inbox_bytes = 0
        self._failure: Exception | None = None
        self._is_reading = True

    @abstractmethod
    def send(self, message: bytes) -> None:
        """Send a message without waiting for it, unless the other end has fallen far behind."""

    @abstractmethod
    def close(self, reason: str | None) -> None:
        """Leave, and if there is a `reason`, try briefly to abort the job at the other end."""

    def receive(self) -> bytes:
        """Wait for the next message."""
        self._wait_until(lambda: self._inbox)
        with self._lock:
            message = self._inbox.popleft()
            was_full = self._is_full
            self._inbox_bytes -= len(message)
            if was_full:
                self._wake_all()
        return message

    def stop_reading(self) -> None:
        """Drop whatever still comes, so that the other end is not held up before it hears why."""
        with self._lock:
            self._is_reading = False
            self._inbox_bytes = 0
            self._inbox.clear()
            self._wake_all()

    def fail(self, cause: Exception) -> None:
        """End the link from this side, without telling the other. The first cause counts."""
        with self._lock:
            if self._failure:
                return
            self._failure = cause
            self._wake_all()
        self.on_failure(cause)

    def check(self) -> None:
        """Raise if the link has failed."""
        if self._failure:
            # A copy, because raising ties an exception to every frame that it passes.
            raise copy(self._failure)

    @property
    def _is_full(self) -> bool:
        return self._inbox_bytes > WINDOW_BYTES

    def _wake_all(self) -> None:
        self._changed.notify_all()

    def _deliver(self, message: bytes) -> None:
        with self._lock:
            if self._is_reading:
                self._inbox.append(message)
                self._inbox_bytes += len(message)
                self._changed.notify_all()

    def _wait_until(self, is_ready: Callable[[], object]) -> None:
        with self._lock:
            if is_ready() and not self._failure:
                return
        start = awake_seconds()
        while True:
            with self._lock:
                done = self._changed.wait_for(lambda: self._failure or is_ready(), POLL_SECONDS)
            self.check()
            if done:
                return
            self.while_waiting(awake_seconds() - start)


class MemoryLink(Link):
    """A link between parties that are threads of one process."""

    def __init__(self, other_end: "MemoryLink | None" = None) -> None:
        """Make this end, and the other end too unless that is given."""
        super().__init__()
        self.other_end: MemoryLink = other_end or MemoryLink(self)
        # Both ends wait on one condition, so that a change at either wakes both.
        self._lock = self.other_end._lock
        self._changed = self.other_end._changed

    def send(self, message: bytes) -> None:
        """Put the message into the other end's inbox, once that has room."""
        self._wait_until(lambda: not self.other_end._is_full)
        self.other_end._deliver(message)

    def close(self, reason: str | None) -> None:
        """Fail the other end at once: with an abort if there is a `reason`, or else as silent."""
        self.other_end.fail(
            SilenceError("the coordinator left") if reason is None else AbortError(reason)
        )

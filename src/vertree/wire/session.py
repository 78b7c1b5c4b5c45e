"""A link that outlives its connections. There is no I/O here: frames go in, and frames come out.

Each end keeps what it has sent until the other acknowledges it, and after a dropped connection
sends those same bytes again. The job's programs never notice, so no step runs twice, and no pad is
used twice.

Each frame costs about as much CPU time as 100 kB of data, so a session sends few. Acknowledgements
travel with data where they can. A program's messages are gathered into one frame, unless it is
about to wait for the other end. In a run of small exchanges the two ends then take turns, and each
frame carries two steps.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator

from vertree.core.errors import AbortError, VertreeError, expect
from vertree.wire import timeouts
from vertree.wire.clock import awake_seconds
from vertree.wire.generated.link_pb2 import Frame
from vertree.wire.link import WINDOW_BYTES, Link

MAX_MESSAGE_BYTES = 2**30

_LENGTH_BYTES = 8
_SMALLEST_FRAME = 2**14
_LARGEST_FRAME = 2**20
_ACKNOWLEDGING_SECONDS = 0.05
"""After a frame, an acknowledgement alone is not worth another until this long has passed."""
_GATHERING_SECONDS = 0.005
"""The longest that a message waits for others to share its frame."""
_BYTES_WORTH_A_FRAME = 2**17
_RUNNING_AHEAD = 8
"""After this many messages with none received, a program is taken to have many more."""


class Session(Link):
    """A connection sends what `frames` yields, and gives `take` each frame that arrives."""

    def __init__(self) -> None:
        super().__init__()
        self._timeouts = timeouts.in_use()
        self._heard: float | None = None
        self._connection = 0
        """Numbers the current connection, so that an earlier one's frames can end."""
        self._abort: str | None = None
        # Outwards. Offsets count bytes from the start of the job.
        self._unsent: deque[memoryview] = deque()
        self._unacknowledged: deque[bytes] = deque()
        self._queued = 0
        self._sent = 0
        self._acknowledged = 0
        self._recent_acknowledgements: deque[tuple[float, int]] = deque()
        self._sendable = threading.Condition(self._lock)
        """Wakes the connection."""
        self._last_frame_time = 0.0
        self._sent_in_a_row = 0
        self._is_gathering = False
        # Inwards. The stream alternates between a message's length and the message.
        self._pieces: list[memoryview] = []
        self._lacking = _LENGTH_BYTES
        """The bytes still to come of the length or the message that has begun."""
        self._awaits_length = True
        self._received = 0
        self._confirmed = 0

    @property
    def silence(self) -> float | None:
        """The seconds awake since the last frame came, or None before the first."""
        return None if self._heard is None else awake_seconds() - self._heard

    def send(self, message: bytes) -> None:
        """Queue the message for whichever connection is open, now or later."""
        self._wait_until(lambda: self._queued - self._acknowledged <= WINDOW_BYTES)
        with self._lock:
            was_idle = not self._unsent
            length = len(message).to_bytes(_LENGTH_BYTES, "little")
            self._unsent += memoryview(length), memoryview(message)
            self._queued += _LENGTH_BYTES + len(message)
            self._sent_in_a_row += 1
            self._is_gathering = self._queued - self._sent < self._bytes_to_gather
            if was_idle or not self._is_gathering:
                self._sendable.notify_all()

    def receive(self) -> bytes:
        """Return the next message. Any gathered messages are sent before this end waits."""
        with self._lock:
            self._sent_in_a_row = 0
            if self._is_gathering and not self._inbox:
                self._is_gathering = False
                self._sendable.notify_all()
        return super().receive()

    def close(self, reason: str | None, cause: Exception | None = None) -> None:
        """End the frames, with an abort if there is a `reason`, and fail this end with `cause`."""
        with self._lock:
            self._abort = reason
        self.fail(cause or VertreeError("the job is over"))

    def frames(self) -> Iterator[Frame]:
        """Return the frames to send on a new connection, and end any earlier connection's."""
        with self._lock:
            self._connection += 1
            self._unsent.extendleft(map(memoryview, reversed(self._unacknowledged)))
            self._sent -= sum(map(len, self._unacknowledged))
            self._unacknowledged.clear()
            self._wake_all()
            return self._frames(self._connection)

    def hang_up(self) -> None:
        """End the frames of a connection that has dropped."""
        with self._lock:
            self._connection += 1
            self._wake_all()

    def take(self, frame: Frame) -> None:
        """Take in a frame that has arrived. Raises `ProtocolError` if no honest peer sends such."""
        self._heard = awake_seconds()
        if frame.HasField("abort"):
            self.fail(AbortError(frame.abort[:500]))
            return
        with self._lock:
            was_held_up = self._queued - self._acknowledged >= WINDOW_BYTES
            self._release(frame.acknowledged)
            if data := frame.data:
                expect(frame.offset <= self._received, "a piece of the stream is missing")
                self._assemble(memoryview(data)[self._received - frame.offset :])
            if was_held_up:
                self._wake_all()
            elif self._owes_acknowledgement:
                self._sendable.notify_all()

    def _wake_all(self) -> None:
        super()._wake_all()
        self._sendable.notify_all()

    def _frames(self, connection: int) -> Iterator[Frame]:
        def is_over() -> bool:
            return connection != self._connection or self._failure is not None

        while True:
            with self._lock:
                if is_over():
                    break
                if not self._is_full:  # Holding acknowledgements back makes the sender wait.
                    self._confirmed = self._received
                self._last_frame_time = time.monotonic()
                offset = self._sent
                frame = Frame(offset=offset, data=self._cut(), acknowledged=self._confirmed)
            yield frame
            with self._lock:
                self._sendable.wait_for(
                    lambda: is_over() or self._may_send or self._owes_acknowledgement,
                    self._timeouts.heartbeat,
                )
                self._sendable.wait_for(
                    lambda: is_over() or not self._is_gathering, _GATHERING_SECONDS
                )
        if self._abort is not None:
            yield Frame(abort=self._abort)

    @property
    def _may_send(self) -> bool:
        return bool(self._unsent) and self._sent - self._acknowledged < WINDOW_BYTES

    @property
    def _bytes_to_gather(self) -> int:
        if self._sent_in_a_row > _RUNNING_AHEAD:
            return _LARGEST_FRAME
        return _BYTES_WORTH_A_FRAME if self._inbox else 0

    @property
    def _owes_acknowledgement(self) -> bool:
        is_late = time.monotonic() - self._last_frame_time > _ACKNOWLEDGING_SECONDS
        least = _SMALLEST_FRAME if is_late else WINDOW_BYTES // 8
        return self._received - self._confirmed >= least and not self._is_full

    def _cut(self) -> bytes:
        """Take the next frame's data off the queue, and keep it until it is acknowledged."""
        if not self._may_send:
            return b""
        pieces = []
        room = self._frame_size()
        while self._unsent and room:
            piece = self._unsent.popleft()
            if len(piece) > room:
                self._unsent.appendleft(piece[room:])
            pieces.append(piece[:room])
            room -= len(pieces[-1])
        self._unacknowledged.append(data := b"".join(pieces))
        self._sent += len(data)
        self._is_gathering = False
        return data

    def _frame_size(self) -> int:
        """Return the next frame's most bytes, which are what the link carried in the last second.

        Only a whole frame is a sign of life, so frames must be small on a slow link. On a fast
        link, small frames would waste CPU time.
        """
        recent = self._recent_acknowledgements
        since = time.monotonic() - 1
        while recent and recent[0][0] < since:
            recent.popleft()
        carried = self._acknowledged - recent[0][1] if recent else 0
        return min(max(carried, _SMALLEST_FRAME), _LARGEST_FRAME)

    def _release(self, acknowledged: int) -> None:
        expect(acknowledged <= self._queued, "bytes that were never sent were acknowledged")
        if acknowledged > self._acknowledged:
            self._recent_acknowledgements.append((time.monotonic(), self._acknowledged))
        while self._unacknowledged:
            if self._acknowledged + len(self._unacknowledged[0]) > acknowledged:
                break
            self._acknowledged += len(self._unacknowledged.popleft())

    def _assemble(self, data: memoryview) -> None:
        self._received += len(data)
        expect(self._received - self._confirmed <= 2 * WINDOW_BYTES, "a sender ignores its window")
        while len(data) >= self._lacking:
            whole = b"".join([*self._pieces, data[: self._lacking]])
            data = data[self._lacking :]
            self._pieces = []
            if self._awaits_length:
                size = int.from_bytes(whole, "little")
                expect(
                    size <= MAX_MESSAGE_BYTES,
                    f"a message of {size:,} bytes is above the limit of {MAX_MESSAGE_BYTES:,}",
                )
                self._lacking = size
                self._awaits_length = False
            else:
                self._lacking = _LENGTH_BYTES
                self._awaits_length = True
                self._deliver(whole)
        if data:
            self._pieces.append(data)
            self._lacking -= len(data)

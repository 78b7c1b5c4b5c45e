"""An owner as its coordinator sees it: bytes in, bytes out. There is no network here."""

import threading
import time
from contextlib import suppress
from hashlib import sha256

from vertree.core.errors import (
    AbortError,
    InputError,
    ProtocolError,
    RefusalError,
    VertreeError,
    expect,
)
from vertree.parties.job import Job
from vertree.parties.site import Desk, Ending
from vertree.wire.envelopes import decode_request, encode_reply, holds, unwrap
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Abort, Failure, Open, Request

MAX_JOBS_AT_ONCE = 8


class _Conversation:
    """Outlives its job, so that the job's last request can be retried and its ID not reused."""

    def __init__(self, job: Job) -> None:
        self.job: Job | None = job
        self.lock, self.heard = threading.Lock(), time.monotonic()
        self.answered = 0
        self.last_request = self.last_reply = b""


class Owner:
    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self._lock = threading.Lock()
        self._conversations: dict[str, _Conversation] = {}

    @property
    def open_jobs(self) -> dict[str, Job]:
        return {name: job for name, it in list(self._conversations.items()) if (job := it.job)}

    def handle(self, data: bytes) -> bytes:
        try:
            request = decode_request(data)
            if holds(request.body, Abort):
                reason = unwrap(request.body, Abort).reason[:500]
                self._end(request.job, "failed", AbortError(f"the coordinator reports: {reason}"))
                return encode_reply(Done())
            return self._answer(self._conversation(request), request, sha256(data).digest())
        except Exception as error:
            return failure_reply(error)

    def heard_from(self, job_id: str) -> None:
        if conversation := self._conversations.get(job_id):
            conversation.heard = time.monotonic()

    def abandon_jobs(self, silent_seconds: float, cause: str) -> None:
        for job_id in self.open_jobs:
            if time.monotonic() - self._conversations[job_id].heard >= silent_seconds:
                with suppress(OSError):  # Even if it cannot be logged, the job is freed.
                    self._end(job_id, "abandoned", VertreeError(cause))

    def _conversation(self, request: Request) -> _Conversation:
        with self._lock:
            if request.job not in self._conversations:
                opens = request.sequence == 0 and holds(request.body, Open)
                expect(opens, "this owner does not know that job; it may have restarted")
                expect(len(self.open_jobs) < MAX_JOBS_AT_ONCE, "this owner is busy with other jobs")
                self._conversations[request.job] = _Conversation(Job(self.desk, request.job))
            return self._conversations[request.job]

    def _answer(self, conversation: _Conversation, request: Request, digest: bytes) -> bytes:
        with conversation.lock:
            # A retry must not run the step again, which would use its pads a second time.
            if digest == conversation.last_request:
                return conversation.last_reply
            if (job := conversation.job) is None:
                raise ProtocolError("that job is over")
            in_turn = request.sequence == conversation.answered
            expect(in_turn, "a request was replayed, altered or sent out of turn")
            try:
                reply = encode_reply(job.take(request.body))
                expect(conversation.job, "that job is over")
                if job.is_finished:
                    self._end(request.job, "finished", None)
            except Exception as error:
                self._end(request.job, "failed", error)
                reply = failure_reply(error)
            conversation.answered += 1
            conversation.last_request, conversation.last_reply = digest, reply
            return reply

    def _end(self, job_id: str, ending: Ending, cause: Exception | None) -> None:
        with self._lock:
            conversation = self._conversations.get(job_id)
            if conversation is None or (job := conversation.job) is None:
                return
            conversation.job, conversation.last_request, conversation.last_reply = None, b"", b""
        job.end(ending, cause)


def failure_reply(error: Exception) -> bytes:
    """Only two kinds of error are written for a peer. Any other's text may quote a cell."""
    if isinstance(error, RefusalError | ProtocolError):
        text = str(error)
    elif isinstance(error, InputError):
        text = "it cannot use its data or its config; its own log says why"
    else:
        text = "it met a fault; its own log says which"
    return encode_reply(Failure(bad_input=isinstance(error, InputError), text=text))

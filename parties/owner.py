"""An owner's jobs, each a straight program on a thread of its own. There is no network here."""

import errno
import threading
from contextlib import suppress
from functools import partial

from google.protobuf.message import Message

from vertree.core.errors import (
    AbortError,
    ClusterError,
    InputError,
    ProtocolError,
    RefusalError,
    VertreeError,
    WriteError,
    expect,
)
from vertree.core.protocols.protocol import imported
from vertree.parties.job import Outlet
from vertree.parties.jobs.opening import Opening
from vertree.parties.site import Admission, Ending, Site
from vertree.wire import convert
from vertree.wire.channel import Channel
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Failure, Finish, Open
from vertree.wire.link import Link, SilenceError

MAX_JOBS_AT_ONCE = 8


class Owner:
    """Takes part in jobs over whatever links it is given."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._lock = threading.Lock()
        self._running: dict[str, Admission | None] = {}
        self._started: set[str] = set()

    def start(self, job_id: str, link: Link) -> threading.Thread:
        """Begin a job, which ends by itself or when `link` fails. Raises if it cannot begin."""
        with self._lock:
            expect(job_id not in self._started, "that job is over")
            if len(self._running) >= MAX_JOBS_AT_ONCE:
                busy = ProtocolError("this owner is busy with other jobs")
                with suppress(OSError):
                    self.site.log(job_id, "failed", busy)
                raise busy
            self._started.add(job_id)
            self._running[job_id] = None
        link.on_failure = partial(self._end, job_id)
        thread = threading.Thread(target=self._run, args=(job_id, link), daemon=True)
        thread.start()
        return thread

    def _run(self, job_id: str, link: Link) -> None:
        last: Message = Done()
        try:
            self._take_part(job_id, link)
            self._end(job_id, None)
        except Exception as error:
            self._end(job_id, error)
            last = failure_for_peer(error)
        link.stop_reading()
        with suppress(VertreeError):  # The coordinator may have gone.
            Channel(link).send(last)

    def _take_part(self, job_id: str, link: Link) -> None:
        site = self.site
        message = Channel(link).receive(Open)
        terms = convert.read_terms(message)
        expect(terms.job == job_id, "the terms are another job's")
        if site.name not in terms.owners:
            raise RefusalError(f"this owner is called {site.name}, and the job does not name it")
        admission = site.admit(terms)
        with self._lock:
            link.check()
            self._running[job_id] = admission
        channel = Outlet(link, terms.protocol, partial(site.log, job_id, "disclosed"))
        take_part = imported(terms.work.owner_side)
        with admission.using_cluster(terms) as cluster:
            take_part(terms.work, Opening(terms, message.terms, site, admission, channel, cluster))
        channel.receive(Finish)

    def _end(self, job_id: str, cause: Exception | None) -> None:
        with self._lock:
            if job_id not in self._running:
                return
            admission = self._running.pop(job_id)
        ending: Ending = "failed" if cause else "finished"
        if isinstance(cause, SilenceError):
            ending = "abandoned"
        elif isinstance(cause, AbortError):
            cause = AbortError(f"the coordinator reports: {cause}")
        if admission:
            admission.close(ending)
        with suppress(OSError):  # Even if it cannot be logged, the job is freed.
            self.site.log(job_id, ending, cause or "as agreed")


def failure_for_peer(error: Exception) -> Failure:
    """The message that tells the coordinator why a job failed here.

    Only a refusal, a protocol error or a cluster's keeps its text. Any other's may quote a cell.
    """
    if isinstance(error, RefusalError | ProtocolError | ClusterError):
        text = str(error)
    elif _system_code(error) in (errno.ENOSPC, errno.EDQUOT):
        return Failure(text="its disk is full")
    elif isinstance(error, WriteError | PermissionError) or _system_code(error) == errno.EROFS:
        return Failure(text="it cannot write to its folder; its own log names the path")
    elif isinstance(error, InputError):
        text = "it cannot use its data or its config; its own log says why"
    else:
        text = "it met a fault; its own log says which"
    return Failure(bad_input=isinstance(error, InputError), text=text)


def _system_code(error: BaseException | None) -> int | None:
    """Return the `errno` of the system's error that lies behind this one, if any does."""
    while error and not isinstance(error, OSError):
        error = error.__context__
    return error.errno if isinstance(error, OSError) else None

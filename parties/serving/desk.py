"""Where the label owner's HTTP handlers and its serving jobs meet. There is no I/O here."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.model.explanations import explained_class
from vertree.core.model.predictions import Question, check_question
from vertree.core.protocols.mpc.prediction import Asker
from vertree.parties.serving.requests import Applicants, Cell, RowReader
from vertree.wire.generated.mpc_pb2 import Allowance

MOST_ROWS = 1000
"""The most rows in one request, and in one batch."""

_IDLE_SECONDS = 0.25
"""The longest that a poll by the coordinator waits for a request."""
_SILENT_SECONDS = 3.0
"""A join that has not been polled for this long is taken to be down."""


class UnavailableError(VertreeError):
    """A party is down, or the join has ended."""


class ExhaustedError(VertreeError):
    """A budget leaves the request without any answer."""


@dataclass(frozen=True)
class Ticket:
    """A request that waits for its batch."""

    applicants: Applicants
    question: Question
    answers: Future[list[dict[str, Any]]] = field(default_factory=Future)


@dataclass
class Counter:
    """The requests that wait for one join, and what that join needs to read and allow them."""

    reader: RowReader
    asker: Asker
    allowed: Allowance
    service: tuple[str, str]
    """The names of its model and its dataset."""
    waiting: deque[Ticket] = field(default_factory=deque)
    taken: list[Ticket] = field(default_factory=list)
    """The batch that is being answered."""
    rows: int = 0
    """All the rows that this join has been asked for."""
    polled: float = field(default_factory=time.monotonic)
    """When the coordinator last asked for a batch."""
    too_few_match: bool = False
    """Whether the coordinator is refusing requests for their match rate."""


class Desk:
    """Queues each request at the newest join. An older join finishes the requests that it has."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._counters: list[Counter] = []
        self.mismatch: str | None = None
        """Why the release of the coordinator that last called cannot work with this one."""

    @property
    def is_ready(self) -> bool:
        """Whether a join is open, and its coordinator has just been heard."""
        counters = self._counters  # Another thread may replace the list.
        return bool(counters) and time.monotonic() - counters[-1].polled < _SILENT_SECONDS

    @property
    def too_few_match(self) -> bool:
        """Whether the newest join is refusing requests for their match rate."""
        return any(counter.too_few_match for counter in self._counters[-1:])

    @contextmanager
    def open(self, counter: Counter) -> Iterator[None]:
        """Queue requests at `counter` during the block. Any left then raise `UnavailableError`."""
        with self._changed:
            if self._counters and self._counters[-1].service != counter.service:
                model, dataset = self._counters[-1].service
                raise RefusalError(
                    f"it is serving model {model} on dataset {dataset}; stop that first"
                )
            self._counters.append(counter)
        try:
            yield
        finally:
            with self._changed:
                self._counters = [other for other in self._counters if other is not counter]
                left = [
                    *counter.taken,
                    *(
                        ticket
                        for ticket in counter.waiting
                        if ticket.answers.set_running_or_notify_cancel()
                    ),
                ]
            for ticket in left:
                if not ticket.answers.done():
                    ticket.answers.set_exception(UnavailableError("the join has ended"))

    def submit(self, rows: Sequence[Mapping[str, Cell]], question: Question) -> Ticket:
        """Queue a request, or raise the reason why not."""
        with self._changed:
            if not self.is_ready:
                raise UnavailableError(self.mismatch or "the coordinator or another owner is down")
            counter = self._counters[-1]
            _check_question(question, counter)
            ticket = Ticket(counter.reader.read(rows), question)
            if counter.rows + len(rows) > counter.allowed.rows:
                raise ExhaustedError(
                    "this model has predicted all that a policy's predicted_rows allows"
                )
            counter.rows += len(rows)
            counter.waiting.append(ticket)
            self._changed.notify_all()
        return ticket

    def take(self, counter: Counter, most_rows: int) -> list[Ticket]:
        """Return waiting requests of up to `most_rows` rows in all, or none after a short wait."""
        room = min(most_rows, MOST_ROWS)
        counter.taken = []

        def has_next() -> bool:
            return bool(counter.waiting) and len(counter.waiting[0].applicants.ids) <= room

        with self._changed:
            self._changed.wait_for(has_next, _IDLE_SECONDS)
            counter.polled = time.monotonic()
            while has_next():
                if (ticket := counter.waiting.popleft()).answers.set_running_or_notify_cancel():
                    counter.taken.append(ticket)
                    room -= len(ticket.applicants.ids)
        return counter.taken


def _check_question(question: Question, counter: Counter) -> None:
    asker = counter.asker
    allowed = counter.allowed
    try:
        check_question(question, asker.label, asker.positive)
        if question.explain:
            explained_class(asker.part, asker.positive)
    except RefusalError as error:
        raise InputError(str(error)) from None
    if question.explain and not allowed.explanations:
        raise RefusalError("not every owner's policy has explanations = true")
    if question.probabilities and not allowed.probabilities:
        raise RefusalError("not every owner's policy has probabilities = true")

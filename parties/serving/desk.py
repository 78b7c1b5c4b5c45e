"""Where the label owner's HTTP handlers and its serving jobs meet. There is no I/O here."""

import math
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.model.explanations import explained_class
from vertree.core.model.predictions import Question, check_question
from vertree.core.protocols.mpc.prediction import Asker
from vertree.parties.serving.requests import Applicants, RowReader
from vertree.wire.generated.mpc_pb2 import Allowance

MOST_ROWS = 1000
"""The most rows in one request, and in one batch."""
MOST_WAITING_ROWS = 16 * MOST_ROWS
"""A request is refused as overload if it would make the queue longer than this."""

_IDLE_SECONDS = 0.25
"""The longest that a poll by the coordinator waits for a request."""
_SILENT_SECONDS = 3.0
"""A join that has not been polled for this long is taken to be down."""
_BATCH_SECONDS = 0.2
"""A batch is cut to take about this long, since a request that comes meanwhile has to wait."""
_FIRST_BATCH_ROWS = 128
_FEWEST_BATCH_ROWS = 16


class UnavailableError(VertreeError):
    """A party is down, or the join has ended."""


class OverloadError(VertreeError):
    """The parties are up, but have more requests than they can answer in time."""

    def __init__(self) -> None:
        super().__init__("the service is overloaded; nothing was charged, so try again shortly")


class ExhaustedError(VertreeError):
    """A budget leaves the request without any answer."""


@dataclass(eq=False)
class Ticket:
    """A request that waits for its answers. A large one is spread over several batches."""

    applicants: Applicants
    question: Question
    untaken: list[int]
    """The rows that no batch has taken yet, shuffled. A batch is thus a fair sample, and a run of
    IDs that a partner lacks does not pass for a fall in the match rate."""
    answers: Future[list[dict[str, Any]]] = field(default_factory=Future)
    """It is running from the first batch on, and can be cancelled until then."""
    answered: dict[int, dict[str, Any]] = field(default_factory=dict)
    """The answers so far, by row."""

    @property
    def rows_left(self) -> int:
        """The number of its rows that no batch has taken yet."""
        return len(self.untaken)


@dataclass(frozen=True)
class Portion:
    """The rows of one request that are in a batch."""

    ticket: Ticket
    rows: list[int]


class Pace:
    """Sizes the batches by how long the last ones took."""

    def __init__(self) -> None:
        self.rows = _FIRST_BATCH_ROWS
        self._quickest = math.inf

    def record(self, rows: int, seconds: float) -> None:
        """Take note that a batch of so many rows took so long."""
        self._quickest = min(self._quickest, seconds)
        if rows >= self.rows:
            # Between distant parties even one row is slow, and smaller batches would gain nothing.
            aim = max(_BATCH_SECONDS, 2 * self._quickest)
            fitting = round(rows * min(2.0, aim / max(seconds, 1e-6)))
            self.rows = min(max(fitting, _FEWEST_BATCH_ROWS), MOST_ROWS)


@dataclass(eq=False)
class Counter:
    """The requests that wait for one join, and what that join needs to read and allow them."""

    reader: RowReader
    asker: Asker
    allowed: Allowance
    service: tuple[str, str]
    """The names of its model and its dataset."""
    job: str
    """The training that its model is from."""
    pace: Pace = field(default_factory=Pace)
    waiting: list[Ticket] = field(default_factory=list)
    """The requests that have rows left, the oldest first."""
    taken: list[Portion] = field(default_factory=list)
    """The batch that is being answered."""
    rows: int = 0
    """All the rows that this join has been asked for."""
    polled: float = field(default_factory=time.monotonic)
    """When the coordinator last asked for a batch."""
    too_few_match: bool = False
    """Whether the coordinator is refusing requests for their match rate."""


class Desk:
    """Queues each request at the newest join. An older join finishes the requests that it has."""

    def __init__(self, listen: Callable[[], None]) -> None:
        """`listen` makes sure that requests can come in, or raises the reason why they cannot."""
        self._listen = listen
        self._changed = threading.Condition()
        self._counters: list[Counter] = []
        self.mismatch: str | None = None
        """Why the release of the coordinator that last called cannot work with this one."""

    @property
    def newest(self) -> Counter | None:
        """The counter at which requests are queued, if any is open."""
        counters = self._counters  # Another thread may replace the list.
        return counters[-1] if counters else None

    @property
    def is_ready(self) -> bool:
        """Whether a join is open, and its coordinator has just been heard."""
        counter = self.newest
        return counter is not None and time.monotonic() - counter.polled < _SILENT_SECONDS

    @property
    def too_few_match(self) -> bool:
        """Whether the newest join is refusing requests for their match rate."""
        counter = self.newest
        return counter is not None and counter.too_few_match

    @property
    def waiting_rows(self) -> int:
        """The number of rows that wait for a batch."""
        with self._changed:
            return sum(ticket.rows_left for counter in self._counters for ticket in counter.waiting)

    def prepare(self, service: tuple[str, str]) -> None:
        """Get ready for a join of this model and dataset, or raise the reason why there is none."""
        self._listen()
        self._check_free(service)

    @contextmanager
    def open(self, counter: Counter) -> Iterator[None]:
        """Queue requests at `counter` during the block. Any left then raise `UnavailableError`."""
        with self._changed:
            self._check_free(counter.service)
            self._counters.append(counter)
        try:
            yield
        finally:
            with self._changed:
                self._counters = [other for other in self._counters if other is not counter]
                left = [portion.ticket for portion in counter.taken]
                left += filter(_begins, counter.waiting)
                counter.waiting = []
            for ticket in left:
                if not ticket.answers.done():
                    ticket.answers.set_exception(UnavailableError("the join has ended"))

    def counter_for(self, rows: int, question: Question) -> Counter:
        """Return the counter that would take a request of so many rows, or raise why none would."""
        counter = self.newest
        if counter is None or not self.is_ready:
            cause = "the coordinator or another owner is down, or an approval is lacking"
            raise UnavailableError(self.mismatch or cause)
        _check_question(question, counter)
        # One row is let in all the same, since it goes ahead of the large requests.
        if rows > 1 and self.waiting_rows + rows > MOST_WAITING_ROWS:
            raise OverloadError
        return counter

    def submit(self, counter: Counter, applicants: Applicants, question: Question) -> Ticket | None:
        """Queue rows that `counter` has read. Returns None if it is no longer the newest."""
        rows = len(applicants.ids)
        ticket = Ticket(applicants, question, random.sample(range(rows), rows))
        with self._changed:
            if counter is not self.newest:
                return None
            if counter.rows + ticket.rows_left > counter.allowed.rows:
                raise ExhaustedError(
                    "this model has predicted all that a policy's predicted_rows allows"
                )
            counter.rows += ticket.rows_left
            counter.waiting.append(ticket)
            self._changed.notify_all()
        return ticket

    def withdraw(self, counter: Counter, ticket: Ticket) -> None:
        """Take a request out of the queue, so that any rows that it has left are not charged."""
        with self._changed:
            counter.rows -= ticket.rows_left
            if ticket in counter.waiting:
                counter.waiting.remove(ticket)

    def take(self, counter: Counter, most_rows: int) -> list[Portion]:
        """Return the next batch, of up to `most_rows` rows, or an empty one after a short wait.

        The smallest requests come first. A quarter of the batch is kept for the oldest, so that a
        large request gets on too.
        """
        counter.taken = []
        room = 0

        def add(ticket: Ticket, rows: int) -> None:
            nonlocal room
            if rows and _begins(ticket):
                counter.taken.append(Portion(ticket, sorted(ticket.untaken[:rows])))
                del ticket.untaken[:rows]
                room -= rows

        with self._changed:
            self._changed.wait_for(lambda: most_rows and counter.waiting, _IDLE_SECONDS)
            counter.polled = time.monotonic()
            room = min(most_rows, counter.pace.rows)
            kept = room // 4
            for ticket in sorted(counter.waiting, key=lambda ticket: ticket.rows_left):
                if ticket.rows_left <= room - kept:
                    add(ticket, ticket.rows_left)
            for ticket in counter.waiting:
                add(ticket, min(ticket.rows_left, room))
            counter.waiting = [
                ticket
                for ticket in counter.waiting
                if ticket.rows_left and not ticket.answers.done()
            ]
        return counter.taken

    def _check_free(self, service: tuple[str, str]) -> None:
        """Refuse a second model or dataset, unless the first one's coordinator has gone silent."""
        counter = self.newest
        if counter and counter.service != service and self.is_ready:
            model, dataset = counter.service
            raise RefusalError(f"it is serving model {model} on dataset {dataset}; stop that first")


def _begins(ticket: Ticket) -> bool:
    """Mark a request as begun, and return False if it has been cancelled or has failed."""
    answers = ticket.answers
    return answers.running() or (not answers.done() and answers.set_running_or_notify_cancel())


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
        raise RefusalError(
            "not every owner's policy has explanations = true; the label owner's needs it too"
        )
    if question.probabilities and not allowed.probabilities:
        raise RefusalError(
            "not every owner's policy has probabilities = true; the label owner's needs it too"
        )

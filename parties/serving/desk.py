"""Where the label owner's HTTP handlers and its serving jobs meet. There is no I/O here."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vertree.core.errors import InputError, RefusalError, VertreeError
from vertree.core.model.explanations import explained_class
from vertree.core.model.predictions import Question, check_question
from vertree.core.protocols.mpc.prediction import Asker
from vertree.parties.serving.requests import Applicants, Cell, RowReader
from vertree.wire.generated.mpc_pb2 import Allowance

MOST_ROWS = 1000
"""In one request, and in one batch."""

_IDLE_SECONDS, _SILENT_SECONDS = 0.25, 3.0
_COUNTERS, _DAY = 2**20, 86_400


class UnavailableError(VertreeError):
    """A party is down, or the join has ended."""


class ExhaustedError(VertreeError):
    """A policy's cap on requests is reached."""


@dataclass(frozen=True)
class Ticket:
    """A request that waits for its batch."""

    applicants: Applicants
    question: Question
    answers: Future[list[dict[str, Any]]] = field(default_factory=Future)


@dataclass
class Counter:
    """The queue of one join."""

    reader: RowReader
    asker: Asker
    allowed: Allowance
    service: tuple[str, str]
    """The names of its model and its dataset."""
    waiting: deque[Ticket] = field(default_factory=deque)
    taken: list[Ticket] = field(default_factory=list)
    rows: int = 0
    polled: float = field(default_factory=time.monotonic)


class Desk:
    """Requests go to the newest join. An older one finishes what it has."""

    def __init__(self) -> None:
        self._changed, self._counters = threading.Condition(), list[Counter]()
        # IDs share these counts by their hashes, so memory stays flat and no count is too low.
        self._asked, self._day = np.zeros(_COUNTERS, np.uint32), 0

    @property
    def is_ready(self) -> bool:
        """Whether a join is open, and its coordinator has just been heard."""
        return any(time.monotonic() - own.polled < _SILENT_SECONDS for own in self._counters[-1:])

    @contextmanager
    def open(self, counter: Counter) -> Iterator[None]:
        """When the block ends, any request that is left raises `UnavailableError`."""
        with self._changed:
            for model, dataset in {own.service for own in self._counters} - {counter.service}:
                raise RefusalError(
                    f"it is serving model {model} on dataset {dataset}; stop that first"
                )
            self._counters.append(counter)
        try:
            yield
        finally:
            with self._changed:
                self._counters = [own for own in self._counters if own is not counter]
                left = [
                    *counter.taken,
                    *(own for own in counter.waiting if own.answers.set_running_or_notify_cancel()),
                ]
            for ticket in left:
                if not ticket.answers.done():
                    ticket.answers.set_exception(UnavailableError("the join has ended"))

    def submit(self, rows: Sequence[Mapping[str, Cell]], question: Question) -> Ticket:
        """Queue a request, or raise the reason why not."""
        with self._changed:
            if not self.is_ready:
                raise UnavailableError("the coordinator or another owner is down")
            counter = self._counters[-1]
            _check_question(question, counter)
            ticket = Ticket(counter.reader.read(rows), question)
            self._count(ticket.applicants.ids, counter)
            counter.waiting.append(ticket)
            self._changed.notify_all()
        return ticket

    def take(self, counter: Counter, most_rows: int) -> list[Ticket]:
        """A batch of the requests that wait, which after a short while may be empty."""
        room, counter.taken = min(most_rows, MOST_ROWS), []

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

    def _count(self, ids: Sequence[str], counter: Counter) -> None:
        allowed, places = counter.allowed, [hash(text) % _COUNTERS for text in ids]
        if self._day != (today := int(time.time() // _DAY)):
            self._asked[:], self._day = 0, today
        if counter.rows + len(ids) > allowed.rows:
            raise ExhaustedError(
                "this model has predicted all that a policy's predicted_rows allows"
            )
        if (is_spent := self._asked[places] >= allowed.rows_per_id).any():
            raise ExhaustedError(
                f"the ID in row {is_spent.argmax() + 1} has had the {allowed.rows_per_id} requests "
                "in a day that a policy's requests_per_id allows"
            )
        self._asked[places] += 1
        counter.rows += len(ids)


def _check_question(question: Question, counter: Counter) -> None:
    asker, allowed = counter.asker, counter.allowed
    try:
        check_question(question, asker.label, asker.positive)
        if question.explain:
            explained_class(asker.part, asker.positive)
    except RefusalError as error:
        raise InputError(str(error)) from None
    if question.probabilities > allowed.probabilities or question.explain > allowed.explanations:
        key = "explanations" if question.explain > allowed.explanations else "probabilities"
        raise RefusalError(f"not every owner's policy has {key} = true")

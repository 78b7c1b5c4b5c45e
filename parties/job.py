"""One job at one owner: the opening steps that all jobs share, and the order of the rest."""

import numpy as np
from google.protobuf.any_pb2 import Any
from google.protobuf.message import Message

from vertree.core.crypto.agreement import Agreement, Keys, SharedKey
from vertree.core.crypto.secret import Secret
from vertree.core.crypto.tokens import sorted_tokens
from vertree.core.errors import ProtocolError, RefusalError, expect
from vertree.core.model.rereading import reading_for
from vertree.core.protocols.terms import PredictionTask, Terms
from vertree.core.tables.read.ids import describe_ids
from vertree.core.tables.read.reader import read_table
from vertree.parties.prediction import ScoringTask
from vertree.parties.site import Desk, Ending, Matching
from vertree.parties.steps import OPENING, Handlers, Step
from vertree.parties.training import TrainingTask
from vertree.wire import convert
from vertree.wire.envelopes import holds, seal, unseal, unwrap
from vertree.wire.generated.common_pb2 import Done, Parcels
from vertree.wire.generated.job_pb2 import (
    Agree,
    Align,
    Finish,
    GroupKey,
    Offer,
    Open,
    Tokenize,
    Tokens,
)


class Job:
    """Each step sets what the next ones use, and the order guarantees that it has."""

    keys: Keys

    def __init__(self, desk: Desk, job_id: str) -> None:
        self._desk, self._id = desk, job_id
        self._terms: Terms | None = None
        self._last: Step | None = None
        self._answered: set[Step] = set()
        self.task: TrainingTask | ScoringTask | None = None

    @property
    def terms(self) -> Terms:
        assert self._terms is not None
        return self._terms

    @property
    def is_finished(self) -> bool:
        return self._last is Finish

    def take(self, body: Any) -> Message:
        order = self.task.order if self.task else OPENING
        legal = order.get(self._last, ()) if self._last else {Open}
        step = next((step for step in legal if holds(body, step)), None)
        if step is None:
            due = " or ".join(sorted(step.DESCRIPTOR.name for step in legal))
            raise ProtocolError(f"a step came out of order; {due} was due")
        handlers: Handlers = {
            Open: self._open,
            Agree: self._agree,
            Tokenize: self._tokenize,
            Align: self._align,
            Finish: lambda _: Done(),
            **(self.task.handlers() if self.task else {}),
        }
        reply = handlers[step](unwrap(body, step))
        if step not in self._answered:
            self._desk.answering(self._id, step.DESCRIPTOR.name)
        self._last = step
        self._answered.add(step)
        return reply

    def end(self, ending: Ending, cause: Exception | None) -> None:
        self._desk.ended(self._id, self._terms, ending, cause)

    def _open(self, request: Open) -> Offer:
        desk, terms = self._desk, convert.read_terms(self._id, request)
        self._terms = terms
        if desk.name not in terms.owners:
            raise RefusalError(f"this owner is called {desk.name}, and the job does not name it")
        self._me = terms.owners.index(desk.name)
        self._pins, self._dataset = desk.admit(terms)
        reading, saved = self._dataset.reading, None
        has_label = reading.label is not None
        if isinstance(terms.task, PredictionTask):
            self._part = desk.part(terms, terms.task.model_job)
            reading, saved = reading_for(self._part, reading, labelled=terms.task.evaluate)
            has_label = self._part.label is not None
        self._table = read_table(self._dataset.data, reading, saved, desk.name).labelled()
        signed = repr((self._id, desk.coordinator.fingerprint, request.SerializeToString()))
        self._agreement = Agreement(desk.identity, signed.encode(), self._me, has_label)
        return convert.write_offer(self._agreement.offer)

    def _agree(self, request: Agree) -> Parcels:
        offers = [convert.read_offer(offer) for offer in request.offers]
        self._pairs = self._agreement.pair_keys(offers, self._pins)
        label_owners = [number for number, offer in enumerate(offers) if offer.has_label]
        expect(len(label_owners) == 1, "exactly one owner must have the label")
        self._label_owner = label_owners[0]
        self._desk.admit_roles(self.terms, self._label_owner)
        if self._me != self._label_owner:
            return Parcels()
        self._group_key = GroupKey(key=Secret.fresh().reveal())
        sealed = {to: seal(key, "group key", self._group_key) for to, key in self._pairs.items()}
        return Parcels(sealed=sealed)

    def _tokenize(self, request: Tokenize) -> Tokens:
        if self._me != self._label_owner:
            pair = self._pairs[self._label_owner]
            self._group_key = unseal(pair, "group key", request.group_key, GroupKey)
        group = SharedKey(Secret(self._group_key.key))
        self.keys = Keys(self._me, self._label_owner, self._pairs, group)
        tokens, self._token_rows = sorted_tokens(self._table.ids, group.token_key)
        return Tokens(tokens=tokens.tobytes())

    def _align(self, request: Align) -> Done:
        desk, terms, table = self._desk, self.terms, self._table
        rows = self._token_rows[np.flatnonzero(convert.read_numbers(request.common, len(table), 2))]
        for note in table.notes:
            desk.note(self._id, note)
        desk.aligned(terms, Matching(len(table), len(rows), describe_ids(table.ids), table.header))
        if terms.needs_labels and not len(rows):
            raise RefusalError("no ID is common to all owners")
        if isinstance(terms.task, PredictionTask):
            self.task = ScoringTask(desk, terms, self.keys, self._dataset, self._part, table, rows)
        else:
            self.task = TrainingTask(desk, terms, self.keys, self._dataset, table.take(rows))
        del self._table, self._token_rows
        return Done()

"""An owner's program for one join of a service. A partner hears only each batch's size."""

import time
from collections.abc import Sequence

import numpy as np

from vertree.core.crypto.masked.private import AtLabelOwner, LabelOwner
from vertree.core.crypto.tokens import tokens_of
from vertree.core.errors import ProtocolError, RefusalError, expect
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import MATCHED, WEIGHTED, Question
from vertree.core.model.sealed import bins_of
from vertree.core.prepare.keys import Order, reordered
from vertree.core.protocols.mpc.prediction import Asker, Shown
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.table import Table
from vertree.parties.job import Job
from vertree.parties.protocols.hidden_join import HiddenJoin, Seated, at_positions
from vertree.parties.serving.desk import MOST_ROWS, Counter, ExhaustedError, Portion, Ticket
from vertree.parties.serving.requests import RowReader, answers_in, exposed
from vertree.parties.withholding import SPENT, TOO_FEW_MATCH, matches_in
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import Finish, Withheld
from vertree.wire.generated.mpc_pb2 import Allowance, Freshness, Poll, Request, RowsAsked, Served


def serve(job: Job, question: Question, part: OwnerPart, table: Table) -> None:
    """Help answer requests until the job is finished. `question` has the threshold."""
    if job.keys.has_label:
        _serve_as_label_owner(job, question, part, table)
    else:
        _serve_as_partner(job, question, part, table)


def _serve_as_partner(job: Job, question: Question, part: OwnerPart, table: Table) -> None:
    """Hand in the whole table once. After that, a further owner only keeps its accounts."""
    allowed = job.admission.allowance()
    hidden = HiddenJoin(job, table, np.arange(len(table)))
    may_be_asked = question.model_copy(update={"explain": allowed.explanations})
    seated = hidden.hand_in_later(may_be_asked, part, bins_of(part, table)[:, hidden.rows])
    job.channel.send(allowed)
    scorer = _Scorer(seated, part, question, allowed) if seated else None
    while _goes_on(job):
        asked = job.channel.receive(RowsAsked)
        if scorer is None:
            raise ProtocolError("a further owner was asked to compute")
        scorer.answer(asked, tables=(), portions=())


def _serve_as_label_owner(job: Job, question: Question, part: OwnerPart, table: Table) -> None:
    """Take in the partners' padded tables, and then answer the requests that reach the desk."""
    channel = job.channel
    desk = job.site.desk
    if desk is None:
        raise RefusalError("it runs no service")
    service = job.terms.model, job.terms.dataset
    desk.prepare(service)
    allowed = job.admission.allowance()
    hidden = HiddenJoin(job, table, usable=np.arange(0))
    seated = hidden.hand_in_later(question, part, bins_of(part, table)[:, hidden.rows])
    assert seated is not None
    tables = [list(seated.padded_columns(partner)) for partner in seated.partners]
    channel.send(allowed)
    source = job.admission.source
    counter = Counter(
        RowReader(part, source.reading, table, source.guards.noise),
        Asker(part, job.admission.positive, job.terms.owners),
        channel.receive(Allowance),
        service,
        part.job,
    )
    scorer = _Scorer(seated, part, question, allowed)
    with desk.open(counter):
        while _goes_on(job):
            poll = channel.receive(Poll)
            counter.too_few_match = poll.too_few_match
            portions = desk.take(counter, poll.most_rows)
            started = time.monotonic()
            channel.send(_request(job, portions, hidden.key_order))
            if portions:
                asked = channel.receive(RowsAsked)
                counter.too_few_match = asked.withheld.too_few_match
                shown = scorer.answer(asked, tables, portions).value
                if part.label and (exposure := part.label.exposure):
                    shown = exposed(shown, exposure, _exposures_of(portions))
                is_matched = matches_in(asked.withheld, job.terms, asked.rows)
                _deliver(portions, shown, asked.withheld, is_matched)
                counter.pace.record(asked.rows, time.monotonic() - started)


def _goes_on(job: Job) -> bool:
    """Keep the accounts for as long as the coordinator asks, and say whether more work follows."""
    for served in job.channel.each(Served):
        job.admission.count_served(served.rows)
        has_new_config = job.admission.has_new_config()
        is_stale = job.admission.is_stale()
        job.channel.send(Freshness(is_stale=is_stale, has_new_config=has_new_config))
    return not job.channel.next_is(Finish)


class _Scorer:
    """Takes an owner that computes through the three parties' program, for rows on request."""

    def __init__(
        self, seated: Seated, part: OwnerPart, question: Question, allowed: Allowance
    ) -> None:
        self._seated = seated
        self._predictor = seated.predictor(part)
        self._question = question
        self._allowed = allowed

    def answer(
        self, asked: RowsAsked, tables: Sequence[Sequence[Ints | None]], portions: Sequence[Portion]
    ) -> AtLabelOwner[Shown]:
        """Work out the answers. Only the label owner has the partners' `tables`, and `portions`."""
        expect(
            0 < asked.rows <= MOST_ROWS
            and asked.probabilities <= self._allowed.probabilities
            and asked.explain <= self._allowed.explanations,
            "those rows may not be asked for",
        )
        padded_bins = [
            column
            for columns, positions in zip(tables, asked.positions, strict=True)
            for column in at_positions(columns, positions, asked.rows)
        ]
        joined = self._seated.join(asked.rows, padded_bins)
        bins = self._seated.party.only_at(LabelOwner, portions).map(_bins_of)
        wishes = {"probabilities": asked.probabilities, "explain": asked.explain}
        return self._predictor.answer(joined, self._question.model_copy(update=wishes), bins)


def _bins_of(portions: Sequence[Portion]) -> Ints:
    return np.hstack([portion.ticket.applicants.bins[:, portion.rows] for portion in portions])


def _exposures_of(portions: Sequence[Portion]) -> Floats:
    return np.concatenate(
        [portion.ticket.applicants.exposures[portion.rows] for portion in portions]
    )


def _request(job: Job, portions: Sequence[Portion], key_order: Order) -> Request:
    ids = (portion.ticket.applicants.ids[row] for portion in portions for row in portion.rows)
    return Request(
        tokens=tokens_of(reordered(ids, key_order), job.keys.group.token_key).tobytes(),
        probabilities=any(portion.ticket.question.probabilities for portion in portions),
        explain=any(portion.ticket.question.explain for portion in portions),
    )


def _deliver(
    portions: Sequence[Portion], shown: Shown, withheld: Withheld, is_matched: Flags | None
) -> None:
    """Each request gets only what it asked for, whatever the rest of its batch did."""
    ids = [portion.ticket.applicants.sent_ids[row] for portion in portions for row in portion.rows]
    answers = answers_in(shown, ids)
    if is_matched is not None:
        for answer, flag in zip(answers, is_matched.tolist(), strict=True):
            answer[MATCHED] = flag
    is_spent = convert.read_numbers(withheld.spent, len(ids), 2) == 1
    reason = TOO_FEW_MATCH if withheld.too_few_match else SPENT
    for row in np.flatnonzero(is_spent | withheld.too_few_match).tolist():
        answers[row] = {"id": answers[row]["id"], "prediction": None, "refused": reason}
    remaining = iter(answers)
    for portion in portions:
        ticket = portion.ticket
        wanted = _keys_for(ticket.question)
        for row, answer in zip(portion.rows, remaining, strict=False):
            ticket.answered[row] = {key: answer[key] for key in answer if key in wanted}
        if not ticket.untaken:
            _complete(ticket)


def _complete(ticket: Ticket) -> None:
    """A request fails only if none of its rows may be answered, since the others were charged."""
    answers = [ticket.answered[row] for row in range(len(ticket.answered))]
    if all("refused" in answer for answer in answers):
        ticket.answers.set_exception(ExhaustedError(answers[-1]["refused"]))
        return
    for row, warnings in ticket.applicants.warnings.items():
        answers[row]["warnings"] = warnings
    ticket.answers.set_result(answers)


def _keys_for(question: Question) -> set[str]:
    keys = {"id", "prediction", MATCHED, "refused"}
    if question.probabilities:
        keys |= {"probabilities", WEIGHTED}
    if question.explain:
        keys |= {"base", "why", WEIGHTED}
    return keys

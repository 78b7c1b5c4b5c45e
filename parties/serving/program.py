"""An owner's program for one join of a service. A partner hears only each batch's size."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from vertree.core.crypto.masked.private import AtLabelOwner, LabelOwner
from vertree.core.crypto.tokens import tokens_of
from vertree.core.errors import ProtocolError, RefusalError, expect
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import MATCHED, WEIGHTED, Question
from vertree.core.model.sealed import bins_of
from vertree.core.prepare.keys import Order, reordered
from vertree.core.protocols.mpc.prediction import Asker, Shown
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tables.table import Table
from vertree.parties.job import Job
from vertree.parties.protocols.hidden_join import HiddenJoin, Seated, at_positions
from vertree.parties.serving.desk import MOST_ROWS, Counter, ExhaustedError, Ticket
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
        scorer.answer(asked, tables=(), tickets=())


def _serve_as_label_owner(job: Job, question: Question, part: OwnerPart, table: Table) -> None:
    """Take in the partners' padded tables, and then answer the requests that reach the desk."""
    channel = job.channel
    desk = job.site.desk
    if desk is None:
        raise RefusalError("its config has no [service] table with an address to listen on")
    allowed = job.admission.allowance()
    hidden = HiddenJoin(job, table, usable=np.arange(0))
    seated = hidden.hand_in_later(question, part, bins_of(part, table)[:, hidden.rows])
    assert seated is not None
    tables = [list(seated.padded_columns(partner)) for partner in seated.partners]
    channel.send(allowed)
    counter = Counter(
        RowReader(part, job.admission.source.reading, table),
        Asker(part, job.admission.positive, job.terms.owners),
        channel.receive(Allowance),
        (job.terms.model, job.terms.dataset),
    )
    scorer = _Scorer(seated, part, question, allowed)
    with desk.open(counter):
        while _goes_on(job):
            poll = channel.receive(Poll)
            counter.too_few_match = poll.too_few_match
            tickets = desk.take(counter, poll.most_rows)
            channel.send(_request(job, tickets, hidden.key_order))
            if tickets:
                asked = channel.receive(RowsAsked)
                counter.too_few_match = asked.withheld.too_few_match
                shown = scorer.answer(asked, tables, tickets).value
                if part.label and (exposure := part.label.exposure):
                    shown = exposed(shown, exposure, [ticket.applicants for ticket in tickets])
                is_matched = matches_in(asked.withheld, job.terms, asked.rows)
                _deliver(tickets, shown, asked.withheld, is_matched)


def _goes_on(job: Job) -> bool:
    """Keep the accounts for as long as the coordinator asks, and say whether more work follows."""
    for served in job.channel.each(Served):
        job.admission.count_served(served.rows)
        job.channel.send(Freshness(is_stale=job.admission.is_stale()))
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
        self, asked: RowsAsked, tables: Sequence[Sequence[Ints | None]], tickets: Sequence[Ticket]
    ) -> AtLabelOwner[Shown]:
        """Work out the answers. Only the label owner has the partners' `tables`, and `tickets`."""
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
        bins = self._seated.party.only_at(LabelOwner, tickets).map(_bins_of)
        wishes = {"probabilities": asked.probabilities, "explain": asked.explain}
        return self._predictor.answer(joined, self._question.model_copy(update=wishes), bins)


def _bins_of(tickets: Sequence[Ticket]) -> Ints:
    return np.hstack([ticket.applicants.bins for ticket in tickets])


def _request(job: Job, tickets: Sequence[Ticket], key_order: Order) -> Request:
    ids = (text for ticket in tickets for text in ticket.applicants.ids)
    return Request(
        tokens=tokens_of(reordered(ids, key_order), job.keys.group.token_key).tobytes(),
        probabilities=any(ticket.question.probabilities for ticket in tickets),
        explain=any(ticket.question.explain for ticket in tickets),
    )


def _deliver(
    tickets: Sequence[Ticket], shown: Shown, withheld: Withheld, is_matched: Flags | None
) -> None:
    """Each request gets only what it asked for, whatever the rest of its batch did.

    A request fails only if none of its rows may be answered, since the others have been charged.
    """
    ids = [text for ticket in tickets for text in ticket.applicants.sent_ids]
    answers = answers_in(shown, ids)
    if is_matched is not None:
        for answer, flag in zip(answers, is_matched.tolist(), strict=True):
            answer[MATCHED] = flag
    for row in np.flatnonzero(convert.read_numbers(withheld.spent, len(ids), 2)):
        answers[row] = {"id": answers[row]["id"], "prediction": None, "refused": SPENT}
    remaining = iter(answers)
    for ticket in tickets:
        rows = list(islice(remaining, len(ticket.applicants.ids)))
        if withheld.too_few_match:
            ticket.answers.set_exception(ExhaustedError(TOO_FEW_MATCH))
        elif all("refused" in row for row in rows):
            ticket.answers.set_exception(ExhaustedError(SPENT))
        else:
            wanted = _keys_for(ticket.question)
            ticket.answers.set_result(
                [{key: row[key] for key in row if key in wanted} for row in rows]
            )


def _keys_for(question: Question) -> set[str]:
    keys = {"id", "prediction", MATCHED, "refused"}
    if question.probabilities:
        keys |= {"probabilities", WEIGHTED}
    if question.explain:
        keys |= {"base", "why", WEIGHTED}
    return keys

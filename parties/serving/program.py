"""An owner's program for one join of a service. A partner hears only each batch's size."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from typing import cast

import numpy as np

from vertree.core.crypto.masked.private import LabelOwner
from vertree.core.crypto.tokens import tokens_of
from vertree.core.errors import RefusalError, expect
from vertree.core.model.parts import OwnerPart
from vertree.core.model.predictions import WEIGHTED, Question
from vertree.core.model.sealed import bins_of
from vertree.core.protocols.mpc.prediction import Asker, Shown
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.parties.job import Job
from vertree.parties.protocols.hidden_join import HiddenJoin, at_positions
from vertree.parties.serving.desk import MOST_ROWS, Counter, Desk, ExhaustedError, Ticket
from vertree.parties.serving.requests import RowReader, answers_in
from vertree.parties.withholding import SPENT, TOO_FEW_MATCH
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import Finish, Withheld
from vertree.wire.generated.mpc_pb2 import Allowance, Batch, Freshness, Poll, Request, Served


def serve(job: Job, question: Question, part: OwnerPart, table: Table) -> None:
    """Help answer requests until the job is finished. `question` has the threshold."""
    channel, keys, hidden = job.channel, job.keys, HiddenJoin(job)
    asker = Asker(part, job.admission.positive, job.terms.owners)
    desk, allowed = cast(Desk, job.site.desk), job.admission.allowance()
    if keys.has_label and job.site.desk is None:
        raise RefusalError("its config has no [service] table with an address to listen on")
    rows = hidden.send_tokens(table, np.arange(0 if keys.has_label else len(table)))
    sizes = hidden.bring(question, part, bins_of(part, table)[:, rows])
    tables = [[*hidden.padded_columns(partner)] for partner in keys.pairs if keys.has_label]
    channel.send(allowed)
    with ExitStack() as stack:
        if keys.has_label:
            reader = RowReader(part, job.admission.source.reading, table)
            counter = Counter(
                reader, asker, channel.receive(Allowance), (job.terms.model, job.terms.dataset)
            )
        if sizes:
            party = hidden.party()
            model = hidden.predictor(party, sizes, part)
        if keys.has_label:
            stack.enter_context(desk.open(counter))
        tickets: list[Ticket] = []
        while not channel.next_is(Finish):
            if channel.next_is(Served):
                job.admission.count_served(channel.receive(Served).rows)
                channel.send(Freshness(is_stale=job.admission.is_stale()))
            elif keys.has_label and channel.next_is(Poll):
                tickets = desk.take(counter, channel.receive(Poll).most_rows)
                channel.send(_request(job, tickets))
            else:
                batch = channel.receive(Batch)
                is_allowed = (
                    batch.probabilities <= allowed.probabilities
                    and batch.explain <= allowed.explanations
                )
                expect(
                    sizes and is_allowed and 0 < batch.rows <= MOST_ROWS, "a batch is not allowed"
                )
                assert sizes is not None
                halves = [
                    half
                    for columns, positions in zip(tables, batch.positions, strict=True)
                    for half in at_positions(columns, positions, batch.rows)
                ]
                asked = {"probabilities": batch.probabilities, "explain": batch.explain}
                joined = hidden.masked(party, replace(sizes, rows=batch.rows), halves)
                bins = party.only_at(LabelOwner, tickets).map(_bins_of)
                shown = model.answer(joined, question.model_copy(update=asked), bins)
                if shown.is_here:
                    _deliver(tickets, shown.value, batch.withheld)


def _bins_of(tickets: Sequence[Ticket]) -> Ints:
    return np.hstack([ticket.applicants.bins for ticket in tickets])


def _request(job: Job, tickets: Sequence[Ticket]) -> Request:
    ids = (text for ticket in tickets for text in ticket.applicants.ids)
    return Request(
        tokens=tokens_of(ids, job.keys.group.token_key).tobytes(),
        probabilities=any(ticket.question.probabilities for ticket in tickets),
        explain=any(ticket.question.explain for ticket in tickets),
    )


def _deliver(tickets: Sequence[Ticket], shown: Shown, withheld: Withheld) -> None:
    """Each request gets only what it asked for, whatever the rest of its batch did.

    A request fails only if none of its rows may be answered, since the others have been charged.
    """
    ids = [text for ticket in tickets for text in ticket.applicants.ids]
    answers = answers_in(shown, ids)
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
    keys = {"id", "prediction", "refused"}
    if question.probabilities:
        keys |= {"probabilities", WEIGHTED}
    if question.explain:
        keys |= {"base", "why", WEIGHTED}
    return keys

"""The start of every job at an owner: agreeing on keys, and finding the rows that all have."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vertree.core.crypto import encoding
from vertree.core.crypto.agreement import Agreement, Keys, SharedKey
from vertree.core.crypto.identity import Certificate
from vertree.core.crypto.secret import Secret
from vertree.core.crypto.tokens import pseudonyms_of, sorted_tokens, tokens_of
from vertree.core.errors import expect
from vertree.core.prepare.dataset import ABSENT
from vertree.core.prepare.id_habits import IdStyle
from vertree.core.prepare.keys import Order, key_kinds, key_names, reordered
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.parties.job import Job, Outlet
from vertree.parties.site import Matching, Site
from vertree.parties.withholding import Granted, asks_for_matches, hear_withheld
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Agree, Align, GroupKey, KeyOrder, Overlap, Tokens


def agree_on_keys(
    channel: Outlet, site: Site, pins: Sequence[Certificate], me: int, terms: str, has_label: bool
) -> Keys:
    """Agree on a fresh key with each other owner, and on one with all.

    The keys are bound to the text of the `terms`, so owners that were told different terms fail.
    """
    signed = encoding.encode(terms, site.coordinator.fingerprint)
    agreement = Agreement(site.identity, signed, me, has_label)
    channel.send(convert.write_offer(agreement.offer))
    offers = [convert.read_offer(offer) for offer in channel.receive(Agree).offers]
    pairs = agreement.pair_keys(offers, pins)
    label_owners = [number for number, offer in enumerate(offers) if offer.has_label]
    expect(len(label_owners) == 1, "exactly one owner must have the label")
    if has_label:
        group = GroupKey(key=Secret.fresh().reveal())
        channel.send_parcels(pairs, "group key", lambda owner: group)
    else:
        group = channel.receive_sealed(pairs[label_owners[0]], "group key", GroupKey)
    return Keys(me, label_owners[0], pairs, SharedKey(Secret(group.key)))


def agree_on_order(job: Job, table: Table) -> Order:
    """Return the order in which to hash the key's columns, so that all owners' agree.

    The coordinator pairs several columns by keyed hashes of their names, which no owner sees.
    """
    names = key_names(table)
    if len(names) == 1:
        return [0]
    hashes = tokens_of(names, job.keys.group.token_key.derive("key names"))
    job.channel.send(Tokens(id_kinds=key_kinds(table), key_names=[row.tobytes() for row in hashes]))
    order = list(job.channel.receive(KeyOrder).places)
    expect(sorted(order) == list(range(len(names))), "the order does not fit the key")
    return order


def send_tokens(job: Job, table: Table, usable: Ints, key_order: Order) -> Ints:
    """Send the `usable` rows' tokens, with any pseudonyms. Returns the rows in token order.

    `key_order` is what `agree_on_order` gave.
    """
    ids = _ids_of(table, usable)
    paired = reordered(ids, key_order)
    tokens, order = sorted_tokens(paired, job.keys.group.token_key)
    message = Tokens(tokens=tokens.tobytes(), id_kinds=key_kinds(table))
    if job.attempt:
        message.fingerprint = job.attempt.fingerprint
    if limit := job.admission.person_limit():
        # Pseudonyms last from job to job, so they follow this owner's own order of the key.
        message.pseudonyms = pseudonyms_of(ids, limit.key)[order].tobytes()
        message.answers_per_person = limit.answers
    if asks_for_matches(job.terms) and not job.keys.has_label:
        message.shows_matches = job.admission.shows_matches()
    job.channel.send(message)
    return np.asarray(usable[order])


def check_rows(
    job: Job, table: Table, usable: Ints, offered: int, matched: int, is_rounded: bool = False
) -> None:
    """Put the label owner's `offered` rows, and any number that `matched`, to this owner's site."""
    common = matched if job.terms.work.trains_or_evaluates else None
    style = IdStyle.of(table, _ids_of(table, usable))
    job.admission.check_rows(
        Matching(len(usable), offered, common, is_rounded, style, table.header)
    )


def align(job: Job, table: Table, usable: Ints) -> Ints:
    """For each of the job's rows, in the order that all owners share, its row in `table`.

    Only the `usable` rows are offered. Under a left join, a partner's row may be `ABSENT`.
    """
    return align_for_answers(job, table, usable)[0]


def align_for_answers(job: Job, table: Table, usable: Ints) -> tuple[Ints, Granted | None]:
    """Return what `align` does, and at a label owner that gets answers, what it is granted."""
    answers_about_people = job.terms.work.answers_about_people
    offered = send_tokens(job, table, usable, agree_on_order(job, table))
    overlap = job.channel.receive(Overlap)
    expect(overlap.offered == len(usable) or not job.keys.has_label, "the rows are miscounted")
    check_rows(job, table, usable, overlap.offered, overlap.matched)
    job.channel.send(Done())
    is_told = answers_about_people and job.keys.has_label
    granted = hear_withheld(job, table, offered) if is_told else None
    reply = job.channel.receive(Align)
    is_left = job.terms.is_left_join
    expect(is_left or not reply.HasField("present"), "the join is an inner one")
    rows = job_rows(reply, offered)
    if answers_about_people:
        expect(len(rows) <= overlap.offered, "the job has more rows than were charged")
    else:
        expected = len(usable) if is_left and job.keys.has_label else overlap.matched
        expect((rows != ABSENT).sum() == expected, "the matched rows are not as many as was said")
    return rows, granted


def job_rows(reply: Align, offered: Ints) -> Ints:
    """This owner's row, or `ABSENT`, for each of the job's. `offered` is in the tokens' order."""
    common_rows = offered[np.flatnonzero(convert.read_numbers(reply.common, len(offered), 2))]
    if not reply.HasField("present"):
        return np.asarray(common_rows)
    present = convert.read_numbers(reply.present, None, 2).astype(bool)
    expect(present.sum() == len(common_rows), "the matched rows do not fit the job's")
    rows = np.full(len(present), ABSENT)
    rows[present] = common_rows
    return rows


def _ids_of(table: Table, rows: Ints) -> NDArray[np.object_]:
    """The IDs of these rows, which are in the file's order. All the rows need no copy."""
    return table.ids if len(rows) == len(table) else table.ids[rows]

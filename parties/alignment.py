"""The start of every job at an owner: agreeing on keys, and finding the rows that all have."""

from collections.abc import Sequence

import numpy as np

from vertree.core.crypto import encoding
from vertree.core.crypto.agreement import Agreement, Keys, SharedKey
from vertree.core.crypto.identity import Certificate
from vertree.core.crypto.secret import Secret
from vertree.core.crypto.tokens import sorted_tokens
from vertree.core.errors import RefusalError, expect
from vertree.core.prepare.dataset import ABSENT
from vertree.core.system.arrays import Ints
from vertree.core.tables.read.ids import describe_ids
from vertree.core.tables.table import Table
from vertree.parties.job import Job, Outlet
from vertree.parties.site import Matching, Site
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Agree, Align, GroupKey, Overlap, Tokens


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


def align(job: Job, table: Table, usable: Ints) -> Ints:
    """For each of the job's rows, in the order that all owners share, its row in `table`.

    Only the `usable` rows are offered. Under a left join, a partner's row may be `ABSENT`.
    """
    ids = table.ids if len(usable) == len(table) else table.ids[usable]
    tokens, order = sorted_tokens(ids, job.keys.group.token_key)
    job.channel.send(Tokens(tokens=tokens.tobytes()))
    matched = job.channel.receive(Overlap).matched
    job.admission.check_rows(Matching(len(usable), matched, describe_ids(ids), table.header))
    if job.terms.work.trains_or_evaluates and not matched:
        raise RefusalError("no ID is common to all owners")
    job.channel.send(Done())
    reply = job.channel.receive(Align)
    is_left = job.terms.is_left_join
    expect(is_left or not reply.HasField("present"), "the join is an inner one")
    rows = job_rows(reply, usable[order])
    expected = len(usable) if is_left and job.keys.has_label else matched
    expect((rows != ABSENT).sum() == expected, "the matched rows are not as many as was said")
    return np.asarray(rows)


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

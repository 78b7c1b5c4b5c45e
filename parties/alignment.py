"""The start of every job at an owner: agreeing on keys, and finding the rows that all have."""

from collections.abc import Sequence

import numpy as np

from vertree.core.crypto import encoding
from vertree.core.crypto.agreement import Agreement, Keys, SharedKey
from vertree.core.crypto.identity import Certificate
from vertree.core.crypto.secret import Secret
from vertree.core.crypto.tokens import sorted_tokens
from vertree.core.errors import RefusalError, expect
from vertree.core.system.arrays import Ints
from vertree.core.tables.read.ids import describe_ids
from vertree.core.tables.table import Table
from vertree.parties.job import Job, Outlet
from vertree.parties.site import Matching, Site
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import Agree, Align, GroupKey, Tokens


def agree_on_keys(
    channel: Outlet, site: Site, pins: Sequence[Certificate], me: int, terms: str, has_label: bool
) -> Keys:
    """Fresh keys with each other owner and with all, bound to `terms` as they came."""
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


def align(job: Job, table: Table) -> Ints:
    """The rows of `table` whose ID every owner has. All owners list them in this same order."""
    tokens, rows = sorted_tokens(table.ids, job.keys.group.token_key)
    job.channel.send(Tokens(tokens=tokens.tobytes()))
    is_common = convert.read_numbers(job.channel.receive(Align).common, len(table), 2)
    common = rows[np.flatnonzero(is_common)]
    for note in table.notes:
        job.note(note)
    matching = Matching(len(table), len(common), describe_ids(table.ids), table.header)
    job.admission.check_rows(matching)
    if job.terms.needs_labels and not len(common):
        raise RefusalError("no ID is common to all owners")
    return np.asarray(common)

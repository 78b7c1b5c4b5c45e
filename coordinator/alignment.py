"""The start of every job: the owners agree on keys through the coordinator, which aligns rows."""

from dataclasses import dataclass

import numpy as np

from vertree.coordinator.rounds import Owners
from vertree.core.crypto.tokens import TOKEN_BYTES, common_to_all, tokens_from
from vertree.core.errors import RefusalError, expect
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Agree, Align, Offer, Tokens


@dataclass(frozen=True)
class Alignment:
    """Who holds the label, how many rows each owner has, and how many all have."""

    label_owner: int
    owners_rows: dict[str, int]
    common: int


def open_job(owners: Owners) -> Alignment:
    """Put the terms to the owners, relay their keys, and tell each which of its rows all have."""
    names = owners.terms.owners
    offers = owners.ask_all(convert.write_terms(owners.terms), Offer)
    label_owners = [owner for owner in owners.everyone if offers[owner].has_label]
    if len(label_owners) != 1:
        found = " and ".join(names[owner] for owner in label_owners) or "none"
        raise RefusalError(f"exactly one owner must set a label; found: {found}")
    owners.send_all(Agree(offers=offers))
    owners.relay_parcels(label_owners[0])
    lists = [reply.tokens for reply in owners.receive_all(Tokens)]
    expect(all(len(data) % TOKEN_BYTES == 0 for data in lists), "a list of tokens is cut short")
    common = common_to_all([tokens_from(data) for data in lists])
    marks = (Align(common=convert.write_numbers(flags.view(np.uint8))) for flags in common)
    owners.ask(dict(enumerate(marks)), Done)
    rows = {name: len(flags) for name, flags in zip(names, common, strict=True)}
    return Alignment(label_owners[0], rows, int(common[0].sum()))

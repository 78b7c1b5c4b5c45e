"""The start of every job: the owners agree on keys through the coordinator, which aligns rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.coordinator.rounds import Owners
from vertree.core.crypto.tokens import TOKEN_BYTES, TokenList, common_to_all, tokens_from
from vertree.core.errors import RefusalError, expect
from vertree.core.system.arrays import Flags
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done, Numbers
from vertree.wire.generated.job_pb2 import Agree, Align, Offer, Overlap, Tokens


@dataclass(frozen=True)
class Alignment:
    """Who holds the label, and how many rows there are."""

    label_owner: int
    owners_rows: dict[str, int]
    common: int
    """The number of rows that the job works on."""
    matched: int
    """How many of them all owners have or, under a left join, the worst-matching partner has."""


def collect_tokens(owners: Owners) -> tuple[int, list[TokenList]]:
    """Put the terms to the owners, and relay their keys. Returns the label owner and the tokens."""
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
    return label_owners[0], [tokens_from(data) for data in lists]


def align_openly(owners: Owners) -> Alignment:
    """Open the job, and tell each owner which of its rows the job works on."""
    names = owners.terms.owners
    (label_owner, tokens) = collect_tokens(owners)
    is_left = owners.terms.is_left_join
    if is_left:
        replies, counts = _left_join(tokens, label_owner)
    else:
        common = common_to_all(tokens)
        replies = [Align(common=_written(flags)) for flags in common]
        counts = [int(flags.sum()) for flags in common]
    owners.ask({owner: Overlap(matched=count) for owner, count in enumerate(counts)}, Done)
    owners.ask(dict(enumerate(replies)), Done)
    rows = dict(zip(names, map(len, tokens), strict=True))
    matched = counts[label_owner]
    return Alignment(label_owner, rows, len(tokens[label_owner]) if is_left else matched, matched)


def _left_join(tokens: Sequence[TokenList], label_owner: int) -> tuple[list[Align], list[int]]:
    """Each owner's `Align` and number of matches under a left join.

    Each partner is matched with the label owner alone, and learns nothing of the others.
    """
    replies = []
    counts = []
    for partner in (*range(label_owner), *range(label_owner + 1, len(tokens))):
        common, present = common_to_all([tokens[partner], tokens[label_owner]])
        replies.append(Align(common=_written(common), present=_written(present)))
        counts.append(int(common.sum()))
    replies.insert(label_owner, Align(common=_written(np.ones(len(tokens[label_owner]), bool))))
    counts.insert(label_owner, min(counts))
    return replies, counts


def _written(flags: Flags) -> Numbers:
    return convert.write_numbers(flags.view(np.uint8))

"""The start of every job: the owners agree on keys through the coordinator, which aligns rows."""

from dataclasses import dataclass, field
from secrets import SystemRandom
from typing import get_args

import numpy as np

from vertree.coordinator.budgets import Budgets, Partner, Ruling
from vertree.coordinator.rounds import Owners
from vertree.core.crypto.tokens import (
    PSEUDONYM_BYTES,
    TOKEN_BYTES,
    TokenList,
    common_to_all,
    pseudonyms_from,
    tokens_from,
)
from vertree.core.errors import RefusalError, expect
from vertree.core.prepare.dataset import ABSENT
from vertree.core.prepare.keys import Key, paired_orders
from vertree.core.settings.reading import IdKind
from vertree.core.system.arrays import Flags, Ints
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done, Numbers
from vertree.wire.generated.job_pb2 import Agree, Align, KeyOrder, Offer, Overlap, Tokens


class NoOverlapError(RefusalError):
    """A training or an evaluation has no row to work on."""


@dataclass(frozen=True)
class Alignment:
    """Who holds the label, and how many rows there are."""

    label_owner: int
    owners_rows: dict[str, int]
    common: int
    """The number of rows that the job works on."""
    partners_matched: dict[str, int] = field(default_factory=dict)
    """How many of the label owner's rows each partner has or, under an inner join, all have."""
    partners_have: dict[str, int] = field(default_factory=dict)
    """How many of the label owner's rows each partner has, whatever the others have."""
    withholding: str | None = None
    """Why the budgets leave rows without an answer, if they do."""
    is_refused: bool = False
    """Whether they leave every row without one."""

    @property
    def matched(self) -> int:
        """How many rows all owners have or, under a left join, the worst-matching partner has."""
        return min(self.partners_matched.values())

    @property
    def match_rates(self) -> dict[str, float]:
        """The `partners_matched`, as fractions of the label owner's rows."""
        return {name: count / self.offered for name, count in self.partners_matched.items()}

    @property
    def overlaps(self) -> dict[str, float]:
        """What the `partners_have`, as fractions of the label owner's rows."""
        return {name: count / self.offered for name, count in self.partners_have.items()}

    def matched_at(self, owner: str) -> int:
        """A partner's own number of matches, and for the label owner the lowest."""
        return self.partners_matched.get(owner, self.matched)

    @property
    def offered(self) -> int:
        """The number of rows that the label owner brings."""
        return list(self.owners_rows.values())[self.label_owner]


@dataclass(frozen=True)
class Offered:
    """The owners' sorted tokens."""

    label_owner: int
    tokens: list[TokenList]
    """By owner."""
    partners: dict[int, Partner]
    """By owner, without the label owner."""
    fingerprints: dict[str, bytes] = field(default_factory=dict)
    """By owner's name, in a training that keeps a checkpoint."""


class Matches:
    """Which of the partners' rows belong to each of the label owner's."""

    def __init__(self, owners: Owners, offered: Offered) -> None:
        self._names = owners.terms.owners
        self._is_left = owners.terms.is_left_join
        self.offered = offered
        wanted = offered.tokens[offered.label_owner]
        places = np.full((len(offered.partners), len(wanted)), ABSENT)
        for of_partner, partner in zip(places, offered.partners, strict=True):
            # Both lists are sorted, so their common tokens come in the same order.
            theirs, ours = common_to_all([offered.tokens[partner], wanted])
            of_partner[ours] = np.flatnonzero(theirs)
        self.has = places != ABSENT
        """(partners, rows): the rows that each partner has, whatever the others have."""
        self._have = self.has.sum(axis=1).tolist()
        self.places = joined_places(places, self._is_left)
        """(partners, rows): each row's place among each partner's tokens, or `ABSENT`."""
        self._counts = (self.places != ABSENT).sum(axis=1).tolist()
        self.ruling = Ruling(np.zeros(len(wanted), bool))

    @property
    def kept(self) -> Flags:
        """(rows,): the label owner's rows that the job works on."""
        return ~self.ruling.withheld if self._is_left else self.places[0] != ABSENT

    @property
    def alignment(self) -> Alignment:
        """The counts, for the coordinator's operator."""
        offered = self.offered
        partners = [partner.name for partner in offered.partners.values()]
        return Alignment(
            offered.label_owner,
            dict(zip(self._names, map(len, offered.tokens), strict=True)),
            int(self.kept.sum()),
            dict(zip(partners, self._counts, strict=True)),
            dict(zip(partners, self._have, strict=True)),
            self.ruling.reason,
            self.ruling.is_refusal,
        )

    def require_any(self) -> None:
        """Raise a `NoOverlapError` if some partner has none of the job's rows."""
        if not min(self._counts):
            raise NoOverlapError("no ID is common to all owners")

    def charge(self, budgets: Budgets) -> None:
        """Charge the rows that are to be answered, and unmatch those that the budgets withhold."""
        partners = list(self.offered.partners.values())
        self.ruling = budgets.rule(partners, self.places, self._is_left)
        budgets.flush()
        self.places[:, self.ruling.withheld] = ABSENT


def joined_places(places: Ints, is_left: bool) -> Ints:
    """Return (partners, rows) `places`, with `ABSENT` throughout a row that the join drops."""
    return places if is_left else np.where((places == ABSENT).any(axis=0), ABSENT, places)


def agree_on_keys(owners: Owners) -> int:
    """Put the terms to the owners, and relay their keys. Returns the label owner's number."""
    terms = owners.terms
    owners.send_all(convert.write_terms(terms))
    # Each partner approves a model for itself, so the operator should hear of all that have not.
    offers = owners.receive_all(Offer, with_every_refusal=terms.work.used_model is not None)
    label_owners = [owner for owner in owners.everyone if offers[owner].has_label]
    if len(label_owners) != 1:
        found = " and ".join(terms.owners[owner] for owner in label_owners) or "none"
        raise RefusalError(f"exactly one owner must set a label; found: {found}")
    owners.send_all(Agree(offers=offers))
    owners.relay_parcels(label_owners[0])
    return label_owners[0]


def _paired_tokens(owners: Owners, label_owner: int) -> list[Tokens]:
    """Return every owner's tokens, once their keys are known to fit and are in one order."""
    replies = owners.receive_all(Tokens)
    keys = []
    for name, reply in zip(owners.terms.owners, replies, strict=True):
        key = Key(name, list(reply.key_names) or [b""], list(reply.id_kinds))
        expect(len(key.kinds) == len(key.names), "a key's kinds do not fit its columns")
        expect(set(key.kinds) <= {"", *get_args(IdKind)}, "a kind of ID is unknown")
        keys.append(key)
    orders = paired_orders(keys, label_owner)
    columns = len(orders[label_owner])
    if columns == 1:
        return replies
    # Shuffled alike, each order by itself says nothing of the names in another owner's key.
    shuffled = SystemRandom().sample(range(columns), columns)
    requests = {
        owner: KeyOrder(places=[order[place] for place in shuffled])
        for owner, order in enumerate(orders)
    }
    return list(owners.ask(requests, Tokens).values())


def collect_tokens(owners: Owners) -> Offered:
    """Open the job, and gather every owner's tokens and each partner's pseudonyms."""
    label_owner = agree_on_keys(owners)
    tokens = []
    partners = {}
    fingerprints = {}
    for owner, reply in enumerate(_paired_tokens(owners, label_owner)):
        data = reply.tokens
        expect(len(data) % TOKEN_BYTES == 0, "a list of tokens is cut short")
        tokens.append(tokens_from(data))
        fingerprints[owners.terms.owners[owner]] = reply.fingerprint
        if owner != label_owner:
            pseudonyms = reply.pseudonyms
            due = len(tokens[-1]) * PSEUDONYM_BYTES if reply.answers_per_person else 0
            expect(len(pseudonyms) == due, "the pseudonyms do not fit the tokens")
            name = owners.terms.owners[owner]
            partners[owner] = Partner(
                name, pseudonyms_from(pseudonyms), reply.answers_per_person, reply.shows_matches
            )
    return Offered(label_owner, tokens, partners, fingerprints)


def align_openly(owners: Owners, budgets: Budgets) -> Alignment:
    """Open the job, and tell each owner which of its rows the job works on."""
    work = owners.terms.work
    matches = Matches(owners, collect_tokens(owners))
    counts = matches.alignment
    for owner, name in enumerate(owners.terms.owners):
        matched = counts.matched_at(name) if work.trains_or_evaluates else 0
        owners.send(owner, Overlap(matched=matched, offered=counts.offered))
    owners.receive_all(Done)
    budgets.check_batch(counts.partners_matched, counts.offered)
    if work.trains_or_evaluates:
        matches.require_any()
    if work.answers_about_people:
        matches.charge(budgets)
        if matches.ruling.is_refusal:
            raise matches.ruling.refusal()
        owners.send(counts.label_owner, matches.ruling.for_label_owner())
    owners.ask(_rows_of_each(matches, owners.terms.is_left_join), Done)
    return matches.alignment


def _rows_of_each(matches: Matches, is_left: bool) -> dict[int, Align]:
    """Each owner's `Align`. Under a left join, a partner learns nothing of the others' matches."""
    offered = matches.offered
    kept = matches.kept
    replies = {offered.label_owner: Align(common=_written(kept))}
    for partner, places in zip(offered.partners, matches.places[:, kept], strict=True):
        present = places != ABSENT
        common = np.zeros(len(offered.tokens[partner]), bool)
        common[places[present]] = True
        replies[partner] = Align(
            common=_written(common), present=_written(present) if is_left else None
        )
    return dict(sorted(replies.items()))


def _written(flags: Flags) -> Numbers:
    return convert.write_numbers(flags.view(np.uint8))

"""The budgets that only the coordinator can keep, since it alone sees which rows match."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from vertree.coordinator.ledger import DAYS_COUNTED, LEDGER_FILE, Ledger, Shortfall
from vertree.core.crypto.tokens import Pseudonyms
from vertree.core.errors import ProtocolError, RefusalError
from vertree.core.model.match_rates import (
    MATCHES_BY_CHANCE,
    TOO_FEW_MATCH,
    MatchCount,
    MatchRateError,
    as_inner_join,
    match_counts,
    refuse_shortfall,
)
from vertree.core.prepare.dataset import ABSENT
from vertree.core.system.arrays import Flags, Ints
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import Withheld

BARRED_SECONDS = 3600


@dataclass(frozen=True)
class Partner:
    """What a partner has sent beside its tokens, to have its answers counted."""

    name: str
    pseudonyms: Pseudonyms
    """One for each token, or none if the partner wants no counts kept."""
    answers_per_person: int
    shows_matches: bool = False
    """Whether it lets the label owner know of each answered row if every partner has it."""


@dataclass(frozen=True)
class Ruling:
    """Which of the label owner's rows get no answer, although a partner may have them."""

    spent: Flags
    """(rows,): the people who have had all the answers that a partner allows."""
    too_few_match: bool = False
    """Whether the rows look like guessed IDs, so that none is answered."""
    is_refusal: bool = False
    """Whether the budgets leave no row with an answer."""
    reason: str | None = None
    """For the coordinator's operator, if any row is withheld."""
    is_matched: Flags | None = None
    """(rows,): the answered rows that every partner has, if the label owner is to know."""

    def refusal(self) -> RefusalError:
        """Return the error that ends a job without answers. Its text holds no count of matches."""
        return MatchRateError(str(self.reason)) if self.too_few_match else RefusalError(self.reason)

    @property
    def withheld(self) -> Flags:
        """(rows,): the rows that must be treated as if no partner had them."""
        return self.spent | self.too_few_match

    def for_label_owner(self) -> Withheld:
        """The message that tells the label owner. It does not say whose limit is reached."""
        spent = convert.write_numbers(self.spent.view(np.uint8))
        message = Withheld(spent=spent, too_few_match=self.too_few_match)
        if self.is_matched is not None:
            message.matched.CopyFrom(convert.write_numbers(self.is_matched.view(np.uint8)))
        return message


class Budgets:
    """Rules on the rows of one job, and charges those that are answered. Close it after the job."""

    def __init__(
        self, folder: Path | None = None, use: str = "", rates: Mapping[str, float] | None = None
    ) -> None:
        """The ledger is in `folder`, which a local job lacks.

        `rates` holds, by partner, the fraction of the label owner's rows that matched in training.
        Jobs with the same `use` are held to those rates together, as one long run of rows.
        Without a `use`, the job's rows are held to them alone, by `check_batch`.
        """
        self._folder = folder
        self._use = use
        self._batch_rates = {} if use else (rates or {})
        self._rates = (rates or {}) if use else {}
        self._ledger: Ledger | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._ledger:
            self._ledger.close()

    def flush(self) -> None:
        """Force the charges so far onto the disk."""
        if self._ledger:
            self._ledger.flush()

    def check_batch(self, have: Mapping[str, int], rows: int) -> None:
        """Raise a `MatchRateError` if partners `have` too few of `rows` that belong to no run."""
        refuse_shortfall(match_counts(self._batch_rates, have, rows))

    def is_barred(self, partners: Sequence[Partner]) -> bool:
        """Say whether rows are being refused, because too few have matched one of these."""
        if not self._rates:
            return False
        ledger = self._opened()
        with ledger.transaction():
            return self._is_barred(ledger, partners)

    def start_afresh(self, partner: Partner) -> None:
        """Forget a partner's shortfall and any bar, because that partner has changed its file."""
        if self._rates:
            ledger = self._opened()
            with ledger.transaction():
                ledger.set_shortfall(self._run_of(partner), Shortfall())

    def rule(
        self, partners: Sequence[Partner], places: Ints, is_left: bool, is_new: Flags | None = None
    ) -> Ruling:
        """Decide which rows are answered, and charge those.

        `places` is (partners, rows): where each row is among that partner's tokens, or `ABSENT`.
        It is `ABSENT` throughout for a row that an inner join drops. In a service, only the rows
        that `is_new` marks count towards the match rate, so that asking again changes nothing.

        Rows that fail to lift a bar are charged without an answer. Otherwise guesses could be
        tested for nothing, beside just so many known IDs that one hit would lift it.
        """
        ruling = self._charge(partners, places, is_left, is_new)
        if is_left and all(partner.shows_matches for partner in partners):
            return replace(ruling, is_matched=(places != ABSENT).all(axis=0) & ~ruling.withheld)
        return ruling

    def _charge(
        self, partners: Sequence[Partner], places: Ints, is_left: bool, is_new: Flags | None
    ) -> Ruling:
        found = places != ABSENT
        spent = np.zeros(places.shape[1], bool)
        if not self._rates and not any(partner.answers_per_person for partner in partners):
            return Ruling(spent)
        ledger = self._opened()
        with ledger.transaction():
            charges = [
                _Charge(partner, of_partner, ledger)
                for partner, of_partner in zip(partners, places, strict=True)
                if partner.answers_per_person
            ]
            for charge in charges:
                spent[charge.rows_over_limit] = True
            # A match that is not charged would let a label owner hide guesses at no cost.
            telling = ~spent if is_new is None else ~spent & is_new
            was_barred = self._is_barred(ledger, partners)
            if fallen := self._fallen_short(ledger, partners, found[:, telling]):
                # Fewer rows could never lift a bar, so their refusal says nothing of them.
                if was_barred and telling.sum() >= MATCHES_BY_CHANCE:
                    for charge in charges:
                        ledger.charge(charge.people[telling[charge.rows]])
                return Ruling(
                    np.zeros_like(spent),
                    True,
                    True,
                    _too_few_match(fallen if is_left else as_inner_join(fallen)),
                )
            for charge in charges:
                ledger.charge(charge.people[~spent[charge.rows]])
        if not spent.any():
            return Ruling(spent)
        limits = " or ".join(
            f"{charge.partner.name}'s answers_per_person = {charge.partner.answers_per_person}"
            for charge in charges
            if len(charge.rows_over_limit)
        )
        reason = (
            f"no answer for {spent.sum():,} of {len(spent):,} rows, about people who have had all "
            f"that {limits} allows in {DAYS_COUNTED} days"
        )
        answered = ~spent if is_left else ~spent & found[0]
        return Ruling(spent, is_refusal=not answered.any(), reason=reason)

    def _opened(self) -> Ledger:
        if self._ledger is None:
            if self._folder is None:
                raise ProtocolError("a partner wants its answers counted, and no counts are kept")
            self._ledger = Ledger(self._folder / LEDGER_FILE)
        return self._ledger

    def _run_of(self, partner: Partner) -> str:
        """Return the ledger's name for the run of rows that is held to this partner's rate."""
        return f"{self._use} {partner.name}"

    def _is_barred(self, ledger: Ledger, partners: Sequence[Partner]) -> bool:
        runs = map(self._run_of, partners if self._rates else ())
        return any(time.time() < ledger.shortfall(run).barred_until for run in runs)

    def _fallen_short(
        self, ledger: Ledger, partners: Sequence[Partner], found: Flags
    ) -> list[MatchCount]:
        """Add these rows to each partner's run, and return the counts of those that bar them.

        `found` is (partners, rows). Rows that are refused never lower a shortfall.
        """
        if not self._rates:
            return []
        now = time.time()
        changes = {}
        refusals = {}
        fallen = []
        for partner, of_partner in zip(partners, found, strict=True):
            name = self._run_of(partner)
            rate = self._rates.get(partner.name)
            count = MatchCount(partner.name, int(of_partner.sum()), len(of_partner), rate)
            before = ledger.shortfall(name)
            after = _after(before, count.shortfall, now)
            if now < after.barred_until:
                refusals[name] = after
                fallen.append(count)
            elif after != before:
                changes[name] = after
        for name, shortfall in (refusals or changes).items():
            ledger.set_shortfall(name, shortfall)
        return fallen


class _Charge:
    """The answers that one partner's people would get, in the order of their pseudonyms."""

    def __init__(self, partner: Partner, places: Ints, ledger: Ledger) -> None:
        """`places` has each row's place among the partner's tokens, or `ABSENT`."""
        rows = np.flatnonzero(places != ABSENT)
        people = partner.pseudonyms[places[rows]]
        order = np.argsort(people, kind="stable")
        self.partner = partner
        self.rows = rows[order]
        self.people = people[order]
        earlier_repeats = np.arange(len(rows)) - self.people.searchsorted(self.people)
        had = ledger.answers_about(self.people) + earlier_repeats
        self.rows_over_limit = self.rows[had >= partner.answers_per_person]


def _too_few_match(fallen: Sequence[MatchCount]) -> str:
    """Tell the coordinator's operator why nothing is answered."""
    return (
        f"{TOO_FEW_MATCH}, counting recent jobs, so nothing is answered. Here "
        f"{'; '.join(map(str, fallen))}. Each owner's log describes its IDs. For an hour, another "
        "such file costs its people an answer. If the lower rate is right, train again"
    )


def _after(before: Shortfall, lacking: float, now: float) -> Shortfall:
    """Return a run's shortfall after rows that are `lacking` this many matches, or have more.

    This is Page's cumulative sum. It stops at 0, so good rows buy no later guesses. Once it passes
    the limit the run is barred, since otherwise each refusal would say that one more guess had
    missed. Only rows that are as far above the rate, such as a corrected file, lift the bar early.
    Whether they do can still turn on one guess, so `Budgets.rule` charges every such attempt.
    """
    if now < before.barred_until:
        return Shortfall() if lacking <= -MATCHES_BY_CHANCE else before
    if before.matches + lacking > MATCHES_BY_CHANCE:
        return Shortfall(barred_until=now + BARRED_SECONDS)
    return Shortfall(max(0.0, before.matches + lacking))

"""The coordinator's program for one join of a service: tables come once, and rows on request."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vertree.coordinator import metrics
from vertree.coordinator.alignment import collect_tokens, joined_places
from vertree.coordinator.budgets import Budgets, Ruling
from vertree.coordinator.protocols.hidden_join import UNKNOWN, HiddenJoin
from vertree.coordinator.rounds import Owners
from vertree.coordinator.traffic import Meter
from vertree.core.crypto.tokens import TOKEN_BYTES, TokenList, tokens_from
from vertree.core.errors import expect
from vertree.core.model.match_rates import match_counts, notes_on_falls
from vertree.core.model.parts import CoordinatorPart
from vertree.core.model.predictions import Question
from vertree.core.prepare.dataset import ABSENT
from vertree.core.protocols.mpc.join import Disguise
from vertree.core.system.arrays import Flags, Ints
from vertree.core.system.progress import Progress, quiet
from vertree.core.tree.layout import first_other_owner
from vertree.wire import convert
from vertree.wire.generated.mpc_pb2 import (
    Allowance,
    Freshness,
    Poll,
    Positions,
    Request,
    RowsAsked,
    Served,
)

BLANKS = 2**16
"""A join serves this many distinct IDs, matched or not, since no blank may serve two."""

_SECONDS_BETWEEN_ACCOUNTS = 1.0
_HANDOVER_SECONDS = 10.0
_ROWS_BETWEEN_NOTES = 200


@dataclass(frozen=True)
class _PartnerTable:
    """What the coordinator keeps of one partner's table while a join lasts."""

    tokens: TokenList
    disguise: Disguise
    pads: list[Ints]
    """For each column, the pad at every position."""


class ServingCoordinator:
    """Making one takes in the partners' tables. It sees when a token repeats, and if it matches."""

    def __init__(
        self, owners: Owners, part: CoordinatorPart, budgets: Budgets, say: Progress = quiet
    ) -> None:
        """`say` tells the operator when fewer rows match than in training."""
        self.is_stale = False
        """Whether it is time for a fresh join. This one serves on meanwhile."""
        self.has_new_config = False
        """Whether an owner's config is no longer the one that let this join in."""
        self._owners = owners
        self._budgets = budgets
        self._say = say
        self._rates = part.match_rates
        self._capacity = BLANKS
        self._served = 0
        self._blank_of: dict[bytes, int] = {}
        self._was_answered = np.zeros(self._capacity, bool)
        """By the number of an ID's blank."""

        offered = collect_tokens(owners)
        self._label_owner = offered.label_owner
        self._partners = list(offered.partners.values())
        self._unchanged = dict(offered.partners)
        """By owner, the partners whose files and configs are still those of this join."""
        self._is_barred = budgets.is_barred(self._partners)
        self._recent = np.zeros((len(self._partners), 0), bool)
        """(partners, rows): who had the IDs that are new since the match rates were last judged."""
        # One more blank serves all the rows that are withheld.
        self._hidden = HiddenJoin(owners, offered, self._capacity + 1, [0] * len(offered.tokens))
        self._party = self._hidden.seat()
        self._tables = []
        for partner in offered.partners:
            disguise = self._hidden.disguise_of(partner)
            pads = list(self._hidden.relay_table(partner, disguise))
            self._tables.append(_PartnerTable(offered.tokens[partner], disguise, pads))
        self._allowed = _tightest(owners.receive_all(Allowance))
        owners.send(self._label_owner, self._allowed)
        self._predictor = self._hidden.predictor(self._party, part)

    def serve(
        self, question: Question, is_over: Callable[[], bool], has_successor: Callable[[], bool]
    ) -> None:
        """Answer requests until it `is_over`. `question` holds the threshold.

        Once it `has_successor`, it ends when the label owner has nothing left for it. A request
        that is half answered thus need not be asked again, and charged twice.
        """
        owners = self._owners
        accounted = time.monotonic()
        deadline = math.inf
        while not is_over() and time.monotonic() < deadline:
            if deadline == math.inf and has_successor():
                deadline = time.monotonic() + _HANDOVER_SECONDS
            room = self._capacity - len(self._blank_of)
            owners.send(self._label_owner, Poll(most_rows=room, too_few_match=self._is_barred))
            if (request := owners.receive(self._label_owner, Request)).tokens:
                self._answer(request, question)
            elif deadline < math.inf:
                break
            if time.monotonic() - accounted > _SECONDS_BETWEEN_ACCOUNTS:
                self._account()
                accounted = time.monotonic()
        self._account()

    def _account(self) -> None:
        """Have every owner charge the rows so far, and hear whether its file or config changed."""
        self._budgets.flush()
        replies = self._owners.ask_all(Served(rows=self._served), Freshness)
        # A partner that mends its file need not wait out a bar. The label owner cannot cause that.
        for owner in [owner for owner in self._unchanged if replies[owner].is_stale]:
            self._budgets.start_afresh(self._unchanged.pop(owner))
        self._is_barred = self._budgets.is_barred(self._partners)
        metrics.BARRED.set(self._is_barred)
        is_filling = len(self._blank_of) > BLANKS * 3 / 4
        self.is_stale = is_filling or any(reply.is_stale for reply in replies)
        self.has_new_config = any(reply.has_new_config for reply in replies)
        self._owners.meter = Meter(self._owners.terms.owners)  # It grows with each round.

    def _answer(self, request: Request, question: Question) -> None:
        tokens, blanks = self._admit(request)
        asked = RowsAsked(
            rows=len(tokens), probabilities=request.probabilities, explain=request.explain
        )
        self._owners.send(first_other_owner(self._label_owner), asked)
        places = np.stack([_places_in(table.tokens, tokens) for table in self._tables])
        places = joined_places(places, self._owners.terms.is_left_join)
        ruling = self._charge(places, blanks)
        places[:, ruling.withheld] = ABSENT
        # At its own blank, an ID would keep its earlier position only if it had never matched.
        blanks[ruling.withheld] = self._capacity
        pads: list[Ints] = []
        for table, of_partner in zip(self._tables, places, strict=True):
            positions = table.disguise.positions(of_partner, blanks)
            asked.positions.append(Positions(positions=convert.write_numbers(positions)))
            pads += (pad[positions] for pad in table.pads)
        asked.withheld.CopyFrom(ruling.for_label_owner())
        self._owners.send(self._label_owner, asked)
        wishes = {"probabilities": request.probabilities, "explain": request.explain}
        joined = self._hidden.joined(self._party, places, pads)
        self._predictor.answer(joined, question.model_copy(update=wishes), UNKNOWN)

    def _admit(self, request: Request) -> tuple[TokenList, Ints]:
        """Hold a request to the allowance. Returns its tokens, and the number of each's blank."""
        expect(len(request.tokens) % TOKEN_BYTES == 0, "a list of tokens is cut short")
        tokens = tokens_from(request.tokens)
        self._served += len(tokens)
        blank_of = self._blank_of
        blanks = np.array([blank_of.setdefault(token.tobytes(), len(blank_of)) for token in tokens])
        expect(
            len(blank_of) <= self._capacity
            and self._served <= self._allowed.rows
            and request.probabilities <= self._allowed.probabilities
            and request.explain <= self._allowed.explanations,
            "the label owner asks for more than the policies allow",
        )
        return tokens, blanks

    def _charge(self, places: Ints, blanks: Ints) -> Ruling:
        """Put the rows to the budgets. An ID counts towards the match rate until it is answered."""
        is_new = np.zeros(len(blanks), bool)
        _, first_places = np.unique(blanks, return_index=True)
        is_new[first_places] = ~self._was_answered[blanks[first_places]]
        is_left = self._owners.terms.is_left_join
        ruling = self._budgets.rule(self._partners, places, is_left, is_new)
        self._was_answered[blanks[~ruling.withheld]] = True
        if ruling.too_few_match and not self._is_barred:
            self._say(str(ruling.reason))
        self._is_barred = ruling.too_few_match
        metrics.ROWS_ASKED.inc(len(blanks))
        self._watch_rates(places[:, is_new & ~ruling.withheld] != ABSENT)
        return ruling

    def _watch_rates(self, found: Flags) -> None:
        """Add (partners, rows) matches to the recent ones, and note any fall once they suffice."""
        self._recent = np.hstack([self._recent, found])
        if (rows := self._recent.shape[1]) < _ROWS_BETWEEN_NOTES:
            return
        names = [partner.name for partner in self._partners]
        have = dict(zip(names, self._recent.sum(axis=1).tolist(), strict=True))
        counts = match_counts(self._rates, have, rows, self._owners.terms.is_left_join)
        metrics.note_matches(counts)
        for note in notes_on_falls(counts):
            self._say(f"note: lately {note}")
        self._recent = self._recent[:, :0]


def _tightest(allowances: list[Allowance]) -> Allowance:
    return Allowance(
        rows=min(allowance.rows for allowance in allowances),
        probabilities=all(allowance.probabilities for allowance in allowances),
        explanations=all(allowance.explanations for allowance in allowances),
    )


def _places_in(listed: TokenList, tokens: TokenList) -> Ints:
    """Return each token's place in a sorted list, or `ABSENT`, as (tokens,)."""
    # As pairs of words, whole tokens can be searched for and compared.
    sorted_pairs = listed.view("<u8,<u8")[:, 0]
    wanted = tokens.view("<u8,<u8")[:, 0]
    places = sorted_pairs.searchsorted(wanted)
    return np.where(sorted_pairs.take(places, mode="clip") == wanted, places, ABSENT)

"""The coordinator's program for one join of a service: tables come once, and rows on request."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vertree.coordinator.alignment import collect_tokens, joined_places
from vertree.coordinator.protocols.mpc import UNKNOWN, MpcCoordinator
from vertree.coordinator.traffic import Meter
from vertree.core.crypto.masked.private import Coordinator, Private
from vertree.core.crypto.tokens import TOKEN_BYTES, TokenList, tokens_from
from vertree.core.errors import expect
from vertree.core.model.parts import CoordinatorPart
from vertree.core.model.predictions import Question
from vertree.core.prepare.dataset import ABSENT
from vertree.core.protocols.mpc.join import Disguise, join
from vertree.core.system.arrays import Ints
from vertree.core.tree.layout import first_other_owner
from vertree.wire import convert
from vertree.wire.generated.mpc_pb2 import (
    Allowance,
    Batch,
    Freshness,
    Poll,
    Positions,
    Request,
    Served,
)

BLANKS = 2**16
"""A join serves this many distinct IDs, matched or not, since no blank may serve two."""

_SECONDS_BETWEEN_ACCOUNTS = 1.0


class ServingCoordinator(MpcCoordinator):
    """It sees when a token repeats, and whether it matches."""

    is_stale = False
    """Whether it is time for a fresh join. This one serves on meanwhile."""

    def open(self, part: CoordinatorPart) -> None:
        """Take in the partners' tables, and get ready for requests."""
        owners = self.owners
        offered = collect_tokens(owners)
        self._label_owner = offered.label_owner
        self._counted = list(offered.partners.values())
        self._answered = np.zeros(BLANKS, bool)
        tokens = offered.tokens
        self._open(BLANKS, [0] * len(tokens))
        self._party, self._pads = self._seated(), list[list[Ints]]()
        self._partners: list[tuple[TokenList, Disguise]] = []
        for partner, own in enumerate(tokens):
            if partner != self._label_owner:
                disguise = Disguise(self._seeds[partner], len(own), BLANKS)
                self._partners.append((own, disguise))
                self._pads.append([*self._relayed(partner, disguise)])
        allowances = owners.receive_all(Allowance)
        names = Allowance.DESCRIPTOR.fields_by_name
        self._allowed = Allowance(
            **{key: min(getattr(own, key) for own in allowances) for key in names}
        )
        owners.send(self._label_owner, self._allowed)
        self._model = self._predictor(self._party, part)
        self._blank_of: dict[bytes, int] = {}
        self._served = 0

    def serve(self, question: Question, is_over: Callable[[], bool]) -> None:
        """Answer requests until it `is_over`. `question` holds the threshold."""
        owners, accounted = self.owners, time.monotonic()
        while not is_over():
            owners.send(self._label_owner, Poll(most_rows=BLANKS - len(self._blank_of)))
            if (request := owners.receive(self._label_owner, Request)).tokens:
                self._answer(request, question)
            if time.monotonic() - accounted > _SECONDS_BETWEEN_ACCOUNTS:
                self._account()
                accounted = time.monotonic()
        self._account()

    def _account(self) -> None:
        self.budgets.flush()
        replies = self.owners.ask_all(Served(rows=self._served), Freshness)
        self.is_stale = any(own.is_stale for own in replies) or len(self._blank_of) > BLANKS * 3 / 4
        self.owners.meter = Meter(self.owners.terms.owners)  # It grows with each round.

    def _answer(self, request: Request, question: Question) -> None:
        owners, dealer, allowed, data = (
            self.owners,
            self._label_owner,
            self._allowed,
            request.tokens,
        )
        expect(len(data) % TOKEN_BYTES == 0, "a list of tokens is cut short")
        tokens, self._served = tokens_from(data), self._served + len(data) // TOKEN_BYTES
        numbers = np.array(
            [self._blank_of.setdefault(own.tobytes(), len(self._blank_of)) for own in tokens]
        )
        expect(
            len(self._blank_of) <= BLANKS
            and self._served <= allowed.rows
            and request.probabilities <= allowed.probabilities
            and request.explain <= allowed.explanations,
            "the label owner asks for more than the policies allow",
        )
        batch = Batch(
            rows=len(tokens), probabilities=request.probabilities, explain=request.explain
        )
        owners.send(first_other_owner(dealer), batch)
        is_left = owners.terms.is_left_join
        places = np.stack([_places_in(listed, tokens) for listed, _ in self._partners])
        places = joined_places(places, is_left)
        is_new = np.zeros(len(tokens), bool)
        is_new[np.unique(numbers, return_index=True)[1]] = True
        is_new &= ~self._answered[numbers]
        ruling = self.budgets.rule(self._counted, places, is_left, is_new)
        self._answered[numbers[~ruling.withheld]] = True
        places[:, ruling.withheld] = ABSENT
        batch.withheld.CopyFrom(ruling.for_label_owner())
        found, pads = [], list[Ints]()
        for (_, disguise), of_one, matches in zip(self._partners, self._pads, places, strict=True):
            positions = disguise.positions(matches, numbers)
            batch.positions.append(Positions(positions=convert.write_numbers(positions)))
            found.append(matches != ABSENT)
            pads += (pad[positions] for pad in of_one)
        owners.send(dealer, batch)
        sizes, matched = (
            replace(self._sizes, rows=len(tokens)),
            np.atleast_2d(found if is_left else np.all(found, axis=0)),
        )
        asked = question.model_copy(
            update={"probabilities": request.probabilities, "explain": request.explain}
        )
        self._model.answer(
            join(
                self._party,
                sizes,
                is_left,
                UNKNOWN,
                Private.here(Coordinator, pads),
                Private.here(Coordinator, matched),
            ),
            asked,
            UNKNOWN,
        )


def _places_in(listed: TokenList, tokens: TokenList) -> Ints:
    """Each token's place in a sorted list, or `ABSENT`."""
    ours, theirs = (own.view("<u8,<u8")[:, 0] for own in (listed, tokens))
    places = ours.searchsorted(theirs)
    return np.where(ours.take(places, mode="clip") == theirs, places, ABSENT)

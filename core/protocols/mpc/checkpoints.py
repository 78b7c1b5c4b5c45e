"""Keeping boosting's rounds at the coordinator, so that a later job can carry on from them.

The coordinator knows a round's trees anyway, and the scores follow from those. The leaves' sums
are needed until the end, for the savings, and nobody may see them. So the coordinator keeps them
under a one-time pad, whose key stays with the label owner. No mask outlives its job.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Literal, NamedTuple, Protocol

import numpy as np

from vertree.core.crypto.masked.party import Party
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, gathered
from vertree.core.crypto.masked.rings import Ring
from vertree.core.crypto.masked.values import Masked
from vertree.core.crypto.masked.wide import signed
from vertree.core.crypto.randomness import Stream
from vertree.core.crypto.secret import Secret
from vertree.core.fit.rounds import BoostingState
from vertree.core.model.parts import CoordinatorPart, JobId, Record
from vertree.core.protocols.mpc.boost_trees import GradedRound
from vertree.core.protocols.mpc.disclosures import PADDED_SUMS, ROUNDS_SAVED
from vertree.core.system.arrays import Ints

MaskedState = BoostingState[AtCoordinator[GradedRound]]


class Span(NamedTuple):
    """Which rounds a job saved at one time. All three parties knew that then."""

    job: JobId
    start: int
    stop: int
    kept: int
    """The `BoostingState.kept` after those rounds."""


class SavedRounds(Record):
    """A few rounds of one model, as the coordinator stores them."""

    format: Literal[1] = 1
    span: Span
    rounds: tuple[GradedRound, ...]
    padded_sums: dict[str, list[int]]
    """For each set of rows, the flattened sums of these rounds' leaves, under the pad."""


class RoundStore(Protocol):
    """The coordinator's storage for one training's rounds."""

    def saved(self, model: str) -> Sequence[SavedRounds]:
        """Return what earlier jobs saved of this model, in order and from its first round."""

    def add(self, model: str, rounds: SavedRounds) -> None:
        """Store the model's next rounds."""


class SumsLayout(NamedTuple):
    """How one round's sums of one set of rows are held."""

    ring: Ring
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Checkpoints:
    """One party's side of a training's checkpoint."""

    job: str
    store: AtCoordinator[RoundStore]
    key: AtLabelOwner[Secret]
    close: Callable[[AtCoordinator[CoordinatorPart]], None]
    """Called with the finished model before the verdict is told, after which nothing resumes."""


class ModelCheckpoint:
    """Saves and restores the rounds of one of a training's models."""

    def __init__(self, checkpoints: Checkpoints, party: Party, model: str) -> None:
        """Tell all three how far earlier jobs came with the `model` of this name."""
        self._checkpoints = checkpoints
        self._party = party
        self._model = model
        self._earlier = checkpoints.store.map(lambda store: store.saved(model))
        spans = self._earlier.map(lambda earlier: [saved.span for saved in earlier])
        self._earlier_spans = party.announce(ROUNDS_SAVED, list[Span], spans)
        self.rounds_saved = self._earlier_spans[-1].stop if self._earlier_spans else 0

    def earlier_state(self) -> MaskedState:
        """Return the state in which earlier jobs left the model."""
        if not self._earlier_spans:
            return BoostingState()
        last = self._earlier_spans[-1]
        rounds = self._earlier.map(lambda earlier: [one for at in earlier for one in at.rounds])
        by_round = (rounds.map(itemgetter(number)) for number in range(last.stop))
        return BoostingState(tuple(by_round), last.kept)

    def earlier_sums(self, rows: str, layout: SumsLayout) -> list[Masked]:
        """Return each earlier round's sums of the set of `rows`, under fresh masks."""
        by_round: list[Masked] = []
        for number, span in enumerate(self._earlier_spans):
            shape = span.stop - span.start, *layout.shape
            stored = self._earlier.map(itemgetter(number)).map(partial(_padded, rows, shape))
            padded = Masked.from_coordinator(self._party, layout.ring, shape, stored)
            by_round += iter(padded - self._pad(span, rows, layout.ring, shape))
        return by_round

    def save(self, state: MaskedState, sums: dict[str, Masked]) -> None:
        """Store the rounds since `rounds_saved`, with their (rounds, …) sums by set of rows."""
        span = Span(self._checkpoints.job, self.rounds_saved, len(state.rounds), state.kept)
        padded = [
            (values + self._pad(span, rows, values.ring, values.shape)).reveal(PADDED_SUMS)
            for rows, values in sums.items()
        ]

        def add(store: RoundStore, rounds: list[GradedRound], padded: list[Ints]) -> None:
            flat = {
                rows: numbers.ravel().tolist() for rows, numbers in zip(sums, padded, strict=True)
            }
            store.add(self._model, SavedRounds(span=span, rounds=tuple(rounds), padded_sums=flat))

        self._checkpoints.store.map(add, gathered(state.rounds[span.start :]), gathered(padded))
        self.rounds_saved = span.stop

    def _pad(self, span: Span, rows: str, ring: Ring, shape: tuple[int, ...]) -> Masked:
        """Mask the pad for these sums. A round that a later job repeats gets another pad."""

        def drawn(key: Secret) -> Ints:
            stream = Stream(key.derive("sums", span.job, self._model, span.start, rows))
            return signed(ring.random(stream, shape))

        return Masked.from_label_owner(self._party, ring, shape, self._checkpoints.key.map(drawn))


def _padded(rows: str, shape: tuple[int, ...], saved: SavedRounds) -> Ints:
    return np.array(saved.padded_sums[rows], object).reshape(shape)

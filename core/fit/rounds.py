"""Boosting's rounds: the one loop, its state, and a step of it."""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import timedelta
from typing import Generic, TypeVar

from vertree.core.system.progress import Progress
from vertree.core.tree.boost import BoostOptions

Round = TypeVar("Round")
"""What one party knows of a round's trees."""
Model = TypeVar("Model")
"""What one party knows of a finished model."""
Model_co = TypeVar("Model_co", covariant=True)

ROUNDS_BETWEEN_CHECKPOINTS = 5
_SECONDS_BETWEEN_NEWS = 1.0


@dataclass(frozen=True)
class BoostingState(Generic[Round]):
    """How far boosting has come. It is plain data, and so can be stored.

    The rows' scores are no part of it, since they follow from the trees.
    """

    rounds: tuple[Round, ...] = ()
    kept: int = 0
    """The number of rounds in the model. Under early stopping the later ones gained nothing."""

    def is_over(self, options: BoostOptions) -> bool:
        """Whether the rounds are used up, or early stopping has run out of patience."""
        patience = options.early_stopping or math.inf
        return len(self.rounds) >= options.trees or len(self.rounds) - self.kept >= patience


class Booster(ABC, Generic[Round, Model_co]):
    """One party's side of one fold's boosting. It keeps whatever that party has of the scores."""

    @abstractmethod
    def grow_round(self, number: int) -> Round:
        """Grow a tree for each output, and add them to the scores. Rounds count from 0."""

    @abstractmethod
    def improved(self) -> bool:
        """Under early stopping: say whether the loss on the rows set aside is the lowest so far."""

    @abstractmethod
    def finish(self, rounds: tuple[Round, ...]) -> Model_co:
        """Return the model that keeps these rounds, which are the first ones."""

    def is_called_off(self) -> bool:
        """Say whether the others have stopped, at a party that is not told what `improved` says."""
        return False

    def resume(self, progress: Progress) -> BoostingState[Round]:
        """Take up any rounds that an interrupted job saved, and return the state after them."""
        return BoostingState()

    def save(self, state: BoostingState[Round]) -> None:
        """Add the latest rounds to the job's checkpoint, if it keeps one."""


def step(
    state: BoostingState[Round], booster: Booster[Round, Model], options: BoostOptions
) -> BoostingState[Round]:
    """Grow one more round, and return the state after it."""
    rounds = (*state.rounds, booster.grow_round(len(state.rounds)))
    is_kept = not options.early_stopping or booster.improved()
    return BoostingState(rounds, len(rounds) if is_kept else state.kept)


def boost(booster: Booster[Round, Model], options: BoostOptions, progress: Progress) -> Model:
    """Take steps until boosting is over, and return the model."""
    state = booster.resume(progress)
    resumed = len(state.rounds)
    started = last_news = time.monotonic()
    while not (state.is_over(options) or booster.is_called_off()):
        state = step(state, booster, options)
        done = len(state.rounds)
        if done % ROUNDS_BETWEEN_CHECKPOINTS == 0 or state.is_over(options):
            booster.save(state)
        now = time.monotonic()
        if done == resumed + 1 or now - last_news > _SECONDS_BETWEEN_NEWS:
            progress(_news(done, options, (now - started) / (done - resumed)))
            last_news = now
    return booster.finish(state.rounds[: state.kept])


def _news(done: int, options: BoostOptions, seconds_each: float) -> str:
    left = timedelta(seconds=round(seconds_each * (options.trees - done)))
    bound = "at most" if options.early_stopping else "about"
    return f"{done} of {options.trees} trees done, {bound} {left} left"

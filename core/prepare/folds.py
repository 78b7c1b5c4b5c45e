"""Which rows train and which are held out. The label owner decides, over all its own rows."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from vertree.core.assessment.tallies import SUBSAMPLES
from vertree.core.crypto.secret import Secret
from vertree.core.errors import RefusalError
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.boost import BoostOptions

PRUNING_SHARE = 4
"""To choose a pruning strength, one training row in this many is set aside."""
STOPPING_SHARE = 10
"""The same for early stopping."""
_FEWEST_IN_A_SUBSAMPLE = 5


@dataclass(frozen=True)
class Fold:
    """One growing of a tree within a job."""

    number: int = 0
    """From 1 for the folds of a cross-validation, and 0 for the tree that the job keeps."""
    for_pruning: bool = False

    @property
    def is_final(self) -> bool:
        """Whether its tree is the one that the job keeps."""
        return self == Fold()

    def tested_as(self, holds_out: bool) -> str | None:
        """The set that its held-out rows are measured in, given whether the job `holds_out`."""
        if self.for_pruning:
            return None
        return "cv" if self.number else "test" if holds_out else None

    def title(self, folds: int) -> str:
        """What the user sees it called, in a job with this many folds."""
        name = f"fold {self.number} of {folds}" if self.number else "the model"
        return f"a trial of {name}" if self.for_pruning else name


def schedule(settings: TrainingSettings) -> list[Fold]:
    """A job's folds in their order, which every party works out for itself."""
    trial_first = (True, False) if settings.tree.chooses_alpha else (False,)
    numbers = (*range(1, settings.folds + 1), 0)
    return [Fold(number, for_pruning) for number in numbers for for_pruning in trial_first]


def tested_folds(settings: TrainingSettings, holds_out: bool) -> list[Fold]:
    """The `schedule` of a model that is only to be measured: its last fold needs a test set."""
    return [fold for fold in schedule(settings) if fold.number or holds_out]


class Use(IntEnum):
    """What a fold does with a row."""

    TRAINING = 0
    HELD_OUT = 1
    SET_ASIDE = 2
    """A training row on which boosting only checks whether to stop."""
    NONE = 3


class Sampler:
    """Divides rows by their *lots*: 64-bit numbers that follow from the seed, ID and any key."""

    def __init__(
        self,
        ids: NDArray[np.object_],
        usable: Ints,
        settings: TrainingSettings,
        held: Flags | None,
        key: Secret | None = None,
    ) -> None:
        """Only the `usable` rows are used. `held` marks those that a `hold_out` test picked."""
        self._ids, self._usable, self._settings, self._held = ids, usable, settings, held
        self._key = key

    def uses(self, fold: Fold) -> Ints:
        """(rows,), uint8: the `Use` of each row of the file."""
        settings, (train, held), aside = self._settings, self._outer, self._usable[:0]
        if fold.number:
            if len(train) < settings.folds:
                raise RefusalError(f"{len(train)} training rows are too few for that many folds")
            train, held = self._hold_out(train, settings.folds, fold.number - 1)
        if fold.for_pruning:
            train, held = self._hold_out(train, PRUNING_SHARE, PRUNING_SHARE - 1)
        if settings.tree.is_boosting and BoostOptions.of(settings.tree).early_stopping:
            train, aside = self._hold_out(train, STOPPING_SHARE, STOPPING_SHARE - 1)
        uses = np.full(len(self._ids), Use.NONE, np.uint8)
        uses[train], uses[held], uses[aside] = Use.TRAINING, Use.HELD_OUT, Use.SET_ASIDE
        return uses

    def subsamples(self, fold: Fold) -> Ints:
        """(rows,): for each row of the file that the fold holds out, its subsample.

        Few rows are divided among few subsamples, whose sums would otherwise be single targets.
        """
        held = np.flatnonzero(self.uses(fold) == Use.HELD_OUT)
        count = min(max(len(held) // _FEWEST_IN_A_SUBSAMPLE, 1), SUBSAMPLES)
        subsamples = np.zeros(len(self._ids), np.int64)
        # Each fold goes on where the last left off, so that together they fill all the subsamples.
        subsamples[held] = (self._ranks(held) % count + fold.number * count) % SUBSAMPLES
        return subsamples

    @cached_property
    def lots(self) -> Ints:
        """(rows,), uint64, without the key: for uses that show nobody anything."""
        return self._drawn(b"")

    @cached_property
    def _keyed_lots(self) -> Ints:
        return self._drawn(self._key.reveal()) if self._key else self.lots

    def _drawn(self, key: bytes) -> Ints:
        texts = (f"{self._settings.seed}:{text}".encode() for text in self._ids)
        digests = (blake2b(text, digest_size=8, key=key).digest() for text in texts)
        return np.frombuffer(b"".join(digests), "<u8")

    @cached_property
    def _outer(self) -> tuple[Ints, Ints]:
        fraction, usable = self._settings.test_fraction, self._usable
        if self._held is not None:
            held, what, remedy = self._held[usable], "hold_out", "change its test"
        elif fraction:
            held = self._keyed_lots[usable] < fraction * 2.0**64
            what, remedy = f"test_fraction {fraction}", "change it or the seed"
        else:
            return usable, usable[:0]
        if held.all() or not held.any():
            share = "all" if held.all() else "none"
            raise RefusalError(f"{what} holds out {share} of the {len(held)} rows; {remedy}")
        return usable[~held], usable[held]

    def _hold_out(self, rows: Ints, parts: int, held: int) -> tuple[Ints, Ints]:
        """Rank the rows by lot, and hold out those whose rank is `held` modulo `parts`."""
        rank = self._ranks(rows)
        return rows[rank % parts != held], rows[rank % parts == held]

    def _ranks(self, rows: Ints) -> Ints:
        return np.argsort(np.argsort(self._keyed_lots[rows]))

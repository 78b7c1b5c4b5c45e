"""Which rows train and which are held out. Each owner works this out alone, from the IDs."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from vertree.core.errors import RefusalError
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.arrays import Ints

PRUNING_SHARE = 4
"""To choose a pruning strength, one training row in this many is set aside."""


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

    def title(self, folds: int) -> str:
        """What the user sees it called, in a job with this many folds."""
        name = f"fold {self.number} of {folds}" if self.number else "the tree"
        return f"a trial of {name}" if self.for_pruning else name


def schedule(settings: TrainingSettings) -> list[Fold]:
    """A job's folds in their order, which every party works out for itself."""
    trial_first = (True, False) if settings.tree.chooses_alpha else (False,)
    numbers = (*range(1, settings.folds + 1), 0)
    return [Fold(number, for_pruning) for number in numbers for for_pruning in trial_first]


class Sampler:
    """Divides rows by their *lots*: 64-bit numbers that follow from the seed and the ID alone."""

    def __init__(self, ids: NDArray[np.object_], settings: TrainingSettings) -> None:
        self._ids, self._settings = ids, settings

    def rows(self, fold: Fold) -> tuple[Ints, Ints]:
        """The training rows and the held-out rows, each in the job's row order."""
        train, held = self._outer
        if fold.number:
            if len(train) < self._settings.folds:
                raise RefusalError(f"{len(train)} training rows are too few for that many folds")
            train, held = self._hold_out(train, self._settings.folds, fold.number - 1)
        if fold.for_pruning:
            train, held = self._hold_out(train, PRUNING_SHARE, PRUNING_SHARE - 1)
        return train, held

    @cached_property
    def _outer(self) -> tuple[Ints, Ints]:
        fraction = self._settings.test_fraction
        held = self._lots < fraction * 2.0**64 if fraction else np.zeros(len(self._ids), bool)
        if held.all() or (fraction and not held.any()):
            raise RefusalError(
                f"test_fraction {fraction} holds out {'all' if held.all() else 'none'} of the "
                f"{len(held)} rows; change it or the seed"
            )
        return np.flatnonzero(~held), np.flatnonzero(held)

    def _hold_out(self, rows: Ints, parts: int, held: int) -> tuple[Ints, Ints]:
        """Rank the rows by lot, and hold out those whose rank is `held` modulo `parts`."""
        rank = np.argsort(np.argsort(self._lots[rows]))
        return rows[rank % parts != held], rows[rank % parts == held]

    @cached_property
    def _lots(self) -> Ints:
        prefix = f"{self._settings.seed}:"
        digests = (blake2b((prefix + text).encode(), digest_size=8).digest() for text in self._ids)
        return np.frombuffer(b"".join(digests), "<u8")

"""Which rows train and which are held out. The label owner decides, over all its own rows."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from vertree.core.assessment.tallies import SUBSAMPLES
from vertree.core.crypto.secret import Secret
from vertree.core.crypto.tokens import digests_after
from vertree.core.errors import RefusalError
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tables.spelling import category_key
from vertree.core.tables.table import KEY_JOINER, Column
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.sampling import bucket_size

_PRUNING_PARTS = 4
"""To choose a pruning strength, one training row in this many is set aside."""
_STOPPING_PARTS = 10
"""For early stopping, one training row in this many is set aside."""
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

    @property
    def trial(self) -> "Fold":
        """The fold whose tree is grown first, to find the price of a leaf for this one's."""
        return Fold(self.number, for_pruning=True)

    @property
    def held_out_set(self) -> str:
        """The name under which its held-out rows are measured."""
        return "cv" if self.number else "test"

    def is_tested(self, holds_out: bool) -> bool:
        """Say whether its model is measured, given whether the job has a test set."""
        return not self.for_pruning and (holds_out or self.number > 0)

    def title(self, folds: int) -> str:
        """Name it for the user, in a job with this many folds."""
        name = f"fold {self.number} of {folds}" if self.number else "the model"
        return f"a trial of {name}" if self.for_pruning else name


def folds_of(settings: TrainingSettings) -> list[Fold]:
    """List the folds that each give a model. The last is the one that the job keeps."""
    return [Fold(number) for number in (*range(1, settings.folds + 1), 0)]


def tested_folds(settings: TrainingSettings, holds_out: bool) -> list[Fold]:
    """List those whose models are measured, given whether the job has a test set."""
    return [fold for fold in folds_of(settings) if fold.is_tested(holds_out)]


def telling_folds(settings: TrainingSettings, holds_out: bool) -> list[Fold]:
    """List those on which a verdict rests: the one with the test set, or else the others."""
    return [Fold()] if holds_out else tested_folds(settings, holds_out)


def schedule(settings: TrainingSettings) -> list[Fold]:
    """List every division of the rows that a job makes: each fold, after any trial of it."""
    if not settings.tree.chooses_alpha:
        return folds_of(settings)
    return [division for fold in folds_of(settings) for division in (fold.trial, fold)]


class Use(IntEnum):
    """What a fold does with a row."""

    TRAINING = 0
    HELD_OUT = 1
    SET_ASIDE = 2
    """A training row on which boosting only checks whether to stop."""
    NONE = 3


class Sampler:
    """Divides rows by their *lots*: 64-bit numbers that follow from the seed, ID and any key.

    The rows of a group have one lot between them, so no division parts them. A `hold_out` test
    could, so `Dataset` first leaves out the rows by which it would.
    """

    def __init__(
        self,
        ids: NDArray[np.object_],
        usable: Ints,
        settings: TrainingSettings,
        held: Flags | None,
        key: Secret | None = None,
        group: Column | None = None,
    ) -> None:
        """Only the `usable` rows are used. `held` marks those that a `hold_out` test picked."""
        self._ids = ids
        self._usable = usable
        self._settings = settings
        self._held = held
        self._key = key
        self._group = group

    def under(self, settings: TrainingSettings) -> "Sampler":
        """Return a sampler with the same lots, for settings that differ only in the tree's."""
        sampler = copy(self)
        sampler._settings = settings
        return sampler

    def training_on(self, rows: Ints) -> "Sampler":
        """Return a sampler with the same lots, just these training rows, and no test set."""
        sampler = copy(self)
        sampler._outer = rows, rows[:0]
        return sampler

    def uses(self, fold: Fold) -> Ints:
        """Return the `Use` of each row of the file, as (rows,) uint8."""
        settings = self._settings
        train, held = self._outer
        aside = self._usable[:0]
        if fold.number:
            if len(train) < settings.folds:
                raise RefusalError(f"{len(train)} training rows are too few for that many folds")
            train, held = self._hold_out(train, settings.folds, fold.number - 1, "that many folds")
        if fold.for_pruning:
            train, held = self._hold_out(
                train, _PRUNING_PARTS, _PRUNING_PARTS - 1, "choosing alpha"
            )
        if settings.tree.is_boosting and BoostOptions.of(settings.tree).early_stopping:
            train, aside = self._hold_out(
                train, _STOPPING_PARTS, _STOPPING_PARTS - 1, "early stopping"
            )
        uses = np.full(len(self._ids), Use.NONE, np.uint8)
        uses[train] = Use.TRAINING
        uses[held] = Use.HELD_OUT
        uses[aside] = Use.SET_ASIDE
        return uses

    def subsamples(self, fold: Fold) -> Ints:
        """Return the subsample of each of the file's rows that the fold holds out, and else 0."""
        return self.subsamples_of(np.flatnonzero(self.uses(fold) == Use.HELD_OUT), fold.number)

    def subsamples_of(self, held: Ints, fold: int = 0) -> Ints:
        """Deal the `held` rows of the fold with this number into subsamples, as `subsamples` does.

        Few rows or groups get few subsamples, whose sums would otherwise be one person's targets.
        """
        ranks, groups = self._ranks(held)
        count = min(max(groups // _FEWEST_IN_A_SUBSAMPLE, 1), SUBSAMPLES)
        subsamples = np.zeros(len(self._ids), np.int64)
        # Each fold goes on where the last left off, so that together they fill all the subsamples.
        subsamples[held] = (ranks % count + fold * count) % SUBSAMPLES
        return subsamples

    @cached_property
    def lots(self) -> Ints:
        """Each row's uint64 lot, drawn without the key, for uses that show nobody anything."""
        return self._drawn(self._ids, b"")

    @cached_property
    def buckets(self) -> Ints:
        """Each usable row's bucket for `subsample`.

        The coordinator is told them, so they come from the key, and apart from every other lot.
        """
        ids = (f"bucket{KEY_JOINER}{text}" for text in self._ids[self._usable])
        ranks = np.argsort(np.argsort(self._drawn(ids, self._key.reveal() if self._key else b"")))
        buckets = np.zeros(len(self._ids), np.int64)
        buckets[self._usable] = ranks // bucket_size(len(ranks))
        return buckets

    @cached_property
    def group_lots(self) -> Ints:
        """Like `lots`, but the same for all the rows of a group."""
        return self._drawn_by_group(self._group, b"") if self._group else self.lots

    def lots_for_sample(self) -> Ints:
        """Return each usable row's lot for `sample_rows`, which has no bearing on any other lot."""
        key = blake2b(b"sample", key=self._key.reveal() if self._key else b"").digest()
        return self._drawn_under(key)[self._usable]

    @cached_property
    def _keyed_lots(self) -> Ints:
        return self._drawn_under(self._key.reveal()) if self._key else self.group_lots

    def _drawn_under(self, key: bytes) -> Ints:
        return (
            self._drawn_by_group(self._group, key) if self._group else self._drawn(self._ids, key)
        )

    def _drawn_by_group(self, group: Column, key: bytes) -> Ints:
        names = (category_key(name, group.type.keep_case) for name in group.categories)
        is_alone = group.missing
        lots = np.empty(len(is_alone), np.uint64)
        lots[~is_alone] = self._drawn(names, key)[group.values[~is_alone]]
        # The prefix keeps a row with the ID 17 out of the group that is named 17.
        ids = (KEY_JOINER + text for text in self._ids[np.flatnonzero(is_alone)])
        lots[is_alone] = self._drawn(ids, key)
        return lots

    def _drawn(self, names: Iterable[str], key: bytes) -> Ints:
        seeded = blake2b(f"{self._settings.seed}:".encode(), digest_size=8, key=key)
        return np.frombuffer(digests_after(seeded, names), "<u8")

    @cached_property
    def _outer(self) -> tuple[Ints, Ints]:
        """The rows that train and those of the test set, before any fold divides them further."""
        fraction = self._settings.test_fraction
        usable = self._usable
        if self._held is not None:
            held = self._held[usable]
            what = "hold_out"
            remedy = "change its test"
        elif fraction:
            held = self._keyed_lots[usable] < fraction * 2.0**64
            what = f"test_fraction {fraction}"
            remedy = "change it, the seed or group" if self._group else "change it or the seed"
        else:
            return usable, usable[:0]
        if held.all() or not held.any():
            how_many = "all" if held.all() else "none"
            raise RefusalError(f"{what} holds out {how_many} of the {len(held)} rows; {remedy}")
        return usable[~held], usable[held]

    def _hold_out(self, rows: Ints, parts: int, held: int, purpose: str) -> tuple[Ints, Ints]:
        """Rank the rows by lot, and hold out those whose rank is `held` modulo `parts`."""
        ranks, groups = self._ranks(rows)
        if self._group and groups < parts:
            # Other parties hear of a refusal, so it does not name the column.
            raise RefusalError(
                f"the training rows are in fewer than the {parts} groups needed for {purpose}; "
                "set group to another column, or to false"
            )
        return rows[ranks % parts != held], rows[ranks % parts == held]

    def _ranks(self, rows: Ints) -> tuple[Ints, int]:
        """Return the (rows,) ranks by lot, of which a group has one, and the number of ranks."""
        lots, ranks = np.unique(self._keyed_lots[rows], return_inverse=True)
        return ranks, len(lots)

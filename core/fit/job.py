"""The one loop over a job's folds. Every party of every protocol runs it, on its own back end."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from vertree.core.fit.rounds import Booster, Model, Model_co, boost
from vertree.core.prepare.folds import Fold
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.progress import Progress, quiet, titled
from vertree.core.tree.boost import BoostOptions

Alpha = TypeVar("Alpha")
"""What one party knows of the price of a leaf."""
Tally = TypeVar("Tally")
"""What one party knows of a model's results on the held-out rows."""
T = TypeVar("T")


class GrownTree(ABC, Generic[Alpha, Model_co]):
    """One party's side of a single tree that has been grown, but not pruned."""

    @abstractmethod
    def best_alpha(self) -> Alpha:
        """For a trial tree: return the price of a leaf that suits its held-out rows best."""

    @abstractmethod
    def finish(self, alpha: Alpha | None) -> Model_co:
        """Prune the tree at a trial's `alpha`, or else as the settings say."""


class Trainer(ABC, Generic[Model, Tally]):
    """One party's way to make and measure the model of any fold."""

    @abstractmethod
    def grow(self, fold: Fold, progress: Progress) -> Model:
        """Divide the rows for this fold, and return the finished model of those that train."""

    @abstractmethod
    def test(self, model: Model, fold: Fold) -> Tally | None:
        """Measure the fold's model on its held-out rows. Return None if it holds none out."""

    def side_by_side(self, programs: Sequence[Callable[[], T]]) -> list[T]:
        """Run programs that each make one model, and return their results in order.

        By default they run one after another. A back end may let them share their work instead.
        """
        return [program() for program in programs]


class Backend(Trainer[Model, Tally]):
    """How one party reaches a job's rows: at hand, through the owners, or under masks."""

    settings: TrainingSettings

    @abstractmethod
    def grow_tree(self, fold: Fold, progress: Progress) -> GrownTree[Any, Model]:
        """Divide the rows for this fold, and grow a single tree on those that train."""

    @abstractmethod
    def start_boosting(self, fold: Fold) -> Booster[Any, Model]:
        """Divide the rows for this fold, and give each its first scores."""

    def grow(self, fold: Fold, progress: Progress) -> Model:
        """Boost, or else grow and prune a single tree, after any trial that the pruning needs."""
        settings = self.settings

        def news_of(deed: str, fold: Fold) -> Progress:
            return titled(progress, f"{deed} {fold.title(settings.folds)}")

        if settings.tree.is_boosting:
            options = BoostOptions.of(settings.tree)
            return boost(self.start_boosting(fold), options, news_of("boosting", fold))
        alpha = None
        if settings.tree.chooses_alpha:
            alpha = self.grow_tree(fold.trial, news_of("growing", fold.trial)).best_alpha()
        return self.grow_tree(fold, news_of("growing", fold)).finish(alpha)


@dataclass(frozen=True)
class GrownFolds(Generic[Model, Tally]):
    """The last fold's model, and what every fold's held-out rows showed."""

    model: Model
    seconds: float
    """The time that it took to grow and prune that model."""
    held_out: dict[str, list[Tally]]
    """Under `cv` and `test`, as far as the job holds rows out."""


@dataclass(frozen=True)
class Series(Generic[Model, Tally]):
    """Models that differ only in their fold."""

    backend: Trainer[Model, Tally]
    folds: Sequence[Fold]
    progress: Progress = quiet


def grow_folds(
    backend: Trainer[Model, Tally], folds: Sequence[Fold], progress: Progress = quiet
) -> GrownFolds[Model, Tally]:
    """Grow each fold's model, and measure it on that fold's held-out rows."""
    return grow_series([Series(backend, folds, progress)])[0]


def grow_series(several: Sequence[Series[Model, Tally]]) -> list[GrownFolds[Model, Tally]]:
    """Do as `grow_folds` does for each series. All their models are grown side by side."""
    # Only a series' last model is kept, since each may hold arrays as long as the table.
    last: dict[int, tuple[Model, float]] = {}

    def grow_and_test(number: int, fold: Fold) -> Tally | None:
        series = several[number]
        started = time.perf_counter()
        model = series.backend.grow(fold, series.progress)
        if fold == series.folds[-1]:
            last[number] = model, time.perf_counter() - started
        return series.backend.test(model, fold)

    programs = [
        partial(grow_and_test, number, fold)
        for number, series in enumerate(several)
        for fold in series.folds
    ]
    tallies = iter(several[0].backend.side_by_side(programs))
    return [
        GrownFolds(*last[number], by_set(series.folds, [next(tallies) for _ in series.folds]))
        for number, series in enumerate(several)
    ]


def by_set(folds: Sequence[Fold], tallies: Sequence[Tally | None]) -> dict[str, list[Tally]]:
    """Sort each fold's tally, if it has one, under the name of its set of held-out rows."""
    sets: dict[str, list[Tally]] = {}
    for fold, tally in zip(folds, tallies, strict=True):
        if tally is not None:
            sets.setdefault(fold.held_out_set, []).append(tally)
    return sets

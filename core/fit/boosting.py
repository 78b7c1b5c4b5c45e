"""Boosting's rounds."""

import math
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from vertree.core.fit.rows import FoldFacts, TrainingRows, grow_on
from vertree.core.settings.training import TreeSettings
from vertree.core.system.progress import Progress, quiet
from vertree.core.tree.boost import Boost, BoostOptions
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.tree import Node

_SECONDS_BETWEEN_NEWS = 1.0


class Rounds:
    """Counts rounds, and decides when to stop. Each party that follows a job keeps one."""

    def __init__(self, settings: TreeSettings, progress: Progress = quiet) -> None:
        self._options, self._progress = BoostOptions.of(settings), progress
        self.done = self.kept = 0
        self._start = self._told = time.monotonic()

    def __iter__(self) -> Iterator[int]:
        """Yields each round's number from 0. The loop's body must end with a call of `finish`."""
        patience = self._options.early_stopping or math.inf
        while self.done < self._options.trees and self.done - self.kept < patience:
            yield self.done

    def finish(self, improved: Callable[[], bool]) -> None:
        """End a round. `improved` is asked only under early stopping."""
        self.done += 1
        if not self._options.early_stopping or improved():
            self.kept = self.done
        now, total = time.monotonic(), self._options.trees
        if self.done == 1 or now - self._told > _SECONDS_BETWEEN_NEWS:
            left = timedelta(seconds=round((now - self._start) / self.done * (total - self.done)))
            bound = "at most" if self._options.early_stopping else "about"
            self._progress(f"{self.done} of {total} trees done, {bound} {left} left")
            self._told = now


def boost(
    rows: TrainingRows, settings: TreeSettings, facts: FoldFacts, progress: Progress
) -> list[Node]:
    """The trees of the rounds that are kept, with each round's in the order of the outputs."""
    trees, outputs, rounds = [], outputs_for(facts.target.classes), Rounds(settings, progress)
    for _ in rounds:
        for _ in range(outputs):
            trees.append(grow_on(rows, Boost(settings, rows.next_schema())))
            rows.publish(trees[-1])
        rounds.finish(rows.improved)
    return trees[: rounds.kept * outputs]

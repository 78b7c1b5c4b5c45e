"""Guessing a secret of every row from a few known rows, with and without the clues of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.fit import pooled
from vertree.core.prepare.dataset import Dataset
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TrainingSettings, TreeSettings
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Column, ColumnType, Table
from vertree.core.tree.histogram import Histogram
from vertree.core.tree.metrics import ClassMetrics
from vertree.core.tree.tree import likeliest
from vertree.scenarios.audit.clues import Trail

KNOWN_ROWS = 100
_FOLDS = 5


@dataclass(frozen=True)
class Score:
    """Accuracy on the rows that the attacker was not told about."""

    attack: float
    baseline: float


@dataclass(frozen=True)
class Attacker:
    own: Table
    known: Ints
    unknown: Ints
    learner: TreeSettings

    def guess(self, secret: Ints, trails: Sequence[Trail]) -> Score:
        """The attacker uses whatever does best on the known rows, each left out in its turn."""
        secret = np.unique(secret, return_inverse=True)[1]
        told, truth = secret[self.known], secret[self.unknown]
        by_own = self._by_own_columns(secret)
        options = [*(self._by_trail(trail, told) for trail in trails), by_own]
        options.append(self._by_trail([], told))
        _, guesses = max(options, key=lambda option: option[0])
        baseline = max(np.bincount(truth).max() / len(truth), (by_own[1] == truth).mean())
        return Score(float((guesses == truth).mean()), float(baseline))

    def _by_own_columns(self, secret: Ints) -> tuple[float, Ints]:
        names = tuple(map(str, range(secret.max() + 1)))
        label = Column("secret", ColumnType(kind="category"), secret, names, declared=True)
        known = replace(self.own, label=label).take(self.known)
        folds = min(_FOLDS, len(known)) if len(known) > 1 else 0
        reading = ReadSettings(categorical=tuple(column.name for column in known.columns))
        settings = TrainingSettings(folds=folds, tree=self.learner)
        model, trained = pooled.fit(Dataset(known, settings, reading))
        scores = trained.scores.get("cv")
        of_leaf = likeliest(np.array(model.whole()[1].outcomes))
        guesses = of_leaf[pooled.leaves_of(model, self.own.take(self.unknown))]
        return scores.accuracy if isinstance(scores, ClassMetrics) else 0.0, guesses

    def _by_trail(self, trail: Trail, told: Ints) -> tuple[float, Ints]:
        """The known rows of a row's group vote, and the coarser group has one more vote."""
        values, told = np.unique(told, return_inverse=True)
        ballots = np.eye(len(values))[told]
        group = np.zeros(len(self.own), np.int64)
        belief, left_out = np.zeros((len(self.unknown), len(values))), np.zeros_like(ballots)
        for clue in (group, *trail):
            finer = np.unique(group * (int(clue.max()) + 1) + clue, return_inverse=True)[1]
            votes = np.zeros((finer.max() + 1, len(values)))
            np.add.at(votes, finer[self.known], ballots)
            belief += votes[finer[self.unknown]]
            left_out += votes[finer[self.known]] - ballots
            for shares in (belief, left_out):
                shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
            group = finer
        return float((left_out.argmax(axis=1) == told).mean()), values[belief.argmax(axis=1)]


def two_valued(column: Column) -> Ints:
    """Whether each value is above the median, or is the commonest category."""
    if column.ordered:
        present = column.values[~column.missing]
        return np.asarray(column.values > (np.median(present) if len(present) else 0), int)
    return np.asarray(column.values + 1 == np.bincount(column.values + 1).argmax(), int)


def pinned_rows(batches: Sequence[Sequence[Histogram]]) -> set[tuple[int, ...]]:
    """Class and bins of each row that is alone in its class in some counted node."""
    pinned = set()
    for tables in batches:
        alone = tables[0].totals(int(tables[0].node.max()) + 1) == 1
        columns = []
        for table in tables:
            classes, cells = np.nonzero(alone[:, table.node] & (table.counts > 0))
            columns.append(table.bin[cells].tolist())
        pinned |= set(zip(classes.tolist(), *columns, strict=True))
    return pinned

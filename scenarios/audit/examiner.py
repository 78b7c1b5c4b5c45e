"""Scoring what an attack found against the truth, which only the examiner holds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from vertree.core.errors import InputError
from vertree.core.fit import pooled
from vertree.core.fit.label_side import TreeSide, label_side
from vertree.core.model.pooled_prediction import leaves_of
from vertree.core.model.predictions import leaf_outcomes
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold
from vertree.core.prepare.labels import ClassLabels
from vertree.core.protocols.terms import JobSettings
from vertree.core.render.summary import Json
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TrainingSettings, TreeSettings
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Column, ColumnType, Table
from vertree.core.tree.metrics import ClassMetrics
from vertree.core.tree.objectives import likeliest
from vertree.scenarios.audit.clues import Trail
from vertree.scenarios.audit.recording import Recording
from vertree.scenarios.audit.view import View

KNOWN_ROWS = 100
_FOLDS = 5


@dataclass(frozen=True)
class Score:
    """The share that an attack got right, and what the party reaches without the run."""

    attack: float
    baseline: float
    most_exposed: Json | None = None
    """Where these are means over columns: the owner, name and scores of the worst."""


class Examiner:
    """Holds every owner's rows. Its scores are on the kept tree's training rows."""

    def __init__(self, settings: JobSettings, recording: Recording) -> None:
        self._files = recording.files
        self._tables = {name: view.table for name, view in recording.views.items() if view.table}
        self._label_owner = next(name for name, table in self._tables.items() if table.label)
        labelled = self._files[self._label_owner]
        side = label_side(labelled.dataset, Fold(), labelled.rows)
        self._train, self._classes = (
            side.train,
            side.targets.classes if isinstance(side, TreeSide) else None,
        )
        if len(self._train) < 2:
            raise InputError("an audit needs at least two training rows")
        # In the order of their IDs, so that the seed alone decides which rows the attacker knows.
        by_id = self._train[np.argsort(self._tables[self._label_owner].ids[self._train])]
        rows = np.random.default_rng(settings.seed).permutation(by_id)
        self.known, self.unknown = np.split(rows, [min(KNOWN_ROWS, len(rows) // 2)])
        tree = TreeSettings() if settings.tree.is_boosting else settings.tree
        self._learner = tree.changed(
            task="classification", class_weight="none", prune="none", alpha=None
        )

    def labels(self, view: View, trails: Sequence[Trail]) -> Score:
        """How well an owner guesses labels from these trails, given those of the known rows."""
        file, label = self._files[self._label_owner], self._tables[self._label_owner].label
        assert label is not None
        labels = file.dataset.labels
        secret = (
            labels.classes[file.rows] if isinstance(labels, ClassLabels) else _two_valued(label)
        )
        return self._guesser(view).guess(secret, trails)

    def values(self, view: View, trails: Sequence[Trail]) -> Score | None:
        """The same for each of the other owners' columns. None if they have none."""
        guesser = self._guesser(view)
        scores = {
            (owner, column.name): guesser.guess(_two_valued(column), trails)
            for owner, table in self._tables.items()
            if owner != view.party
            for column in table.columns
        }
        if not scores:
            return None
        (owner, name), worst = max(
            scores.items(), key=lambda item: item[1].attack - item[1].baseline
        )
        return Score(
            fmean(score.attack for score in scores.values()),
            fmean(score.baseline for score in scores.values()),
            {"owner": owner, "column": name, "attack": worst.attack, "baseline": worst.baseline},
        )

    def records(self, claimed: Collection[tuple[int, ...]]) -> Score | None:
        """The share of training rows that are named in full: class, and every column's bin.

        None if rows have no class or level.
        """
        if self._classes is None:
            return None
        parties = (
            file.dataset.binned(False).take(file.rows[self._train]) for file in self._files.values()
        )
        bins = (own.tolist() for binned in parties for own in binned.bins)
        truth = set(zip(self._classes[self._train].tolist(), *bins, strict=True))
        return Score(len(truth & set(claimed)) / len(self._train), 0.0)

    def _guesser(self, view: View) -> "_Guesser":
        table = self._tables[view.party]
        columns = (*table.columns, table.label) if table.label else table.columns
        own = replace(table, columns=columns, label=None)
        return _Guesser(own, self.known, self.unknown, self._learner)


@dataclass(frozen=True)
class _Guesser:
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
        settings = TrainingSettings(folds=folds, tree=self.learner)
        model, trained = pooled.fit(_every_column(known, settings))
        scores = trained.metrics.get("cv")
        of_leaf = likeliest(leaf_outcomes(model.owners[pooled.POOLED]))
        guesses = of_leaf[leaves_of(model, self.own.take(self.unknown))]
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


def _two_valued(column: Column) -> Ints:
    """Whether each value is above the median, or is the commonest category."""
    if column.ordered:
        present = column.values[~column.missing]
        return np.asarray(column.values > (np.median(present) if len(present) else 0), int)
    return np.asarray(column.values + 1 == np.bincount(column.values + 1).argmax(), int)


def _every_column(table: Table, settings: TrainingSettings) -> Dataset:
    names = tuple(column.name for column in table.columns)
    return Dataset(table, settings, ReadSettings(categorical=names))

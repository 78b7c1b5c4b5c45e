"""Scoring one coalition's guesses, from one job or several, against the truth."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vertree.core.prepare.dataset import ABSENT
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.settings.base import COORDINATOR
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.tree import Node
from vertree.scenarios.audit.clues import Trail
from vertree.scenarios.audit.coalitions.coalition import Coalition
from vertree.scenarios.audit.coalitions.guesses import Guesses
from vertree.scenarios.audit.examiner import Examiner, Score, unaided
from vertree.scenarios.audit.guessing import Guesser
from vertree.scenarios.audit.recording import Recording

AIMS = {
    "labels": "the labels",
    "matches": "which of its IDs matched",
    "customers": "the others' customers, among guessed IDs",
    "bins": "the other partners' bins, with IDs",
    "unmatched_bins": "the same, for rows that did not match",
    "splits": "a sealed model's splits",
}


class CoalitionExaminer(Examiner):
    """The first job's examiner for one coalition. It asks about people by ID in every job."""

    def __init__(self, settings: JobSettings, recording: Recording, members: Sequence[str]) -> None:
        super().__init__(settings, recording)
        self._recording = recording
        self._members = members
        self._owners = [name for name in members if name != COORDINATOR]
        self._targets = [
            name
            for name, table in self._tables.items()
            if name not in (*members, self._label_owner) and table.columns
        ]
        """The partners outside the coalition, whose bins it guesses."""
        self._ids_by_owner = {
            name: set(file.dataset.table.ids[file.dataset.usable])
            for name, file in self._files.items()
        }
        inside = [self._ids_by_owner[name] for name in self._owners]
        self._shared_ids = np.array(sorted(set.intersection(*inside)), object)
        strangers = sorted(set().union(*self._ids_by_owner.values()).difference(*inside))
        made_up = [f"{text} made up" for text in strangers]
        self._guessed_ids = np.array([*strangers, *made_up], object)
        self._trails: list[Trail] = []
        self._hints: list[Floats] = []
        self._matches = np.zeros(len(self._shared_ids))
        self._customers = np.zeros(len(self._guessed_ids))
        self._bins_by_job: dict[str, list[Ints]] = defaultdict(list)
        self._trees: Sequence[Node] = []

    def hear(self, recording: Recording) -> None:
        """Have the coalition attack one more job, and keep its guesses."""
        guesses = Guesses(Coalition([recording.views[name] for name in self._members]))
        if self._label_owner not in self._members:
            trails, hints = guesses.label_clues(self._ids)
            self._trails += trails
            self._hints += hints
        self._matches += guesses.matches(self._shared_ids)
        if len(self._guessed_ids):
            self._customers += guesses.customers(self._guessed_ids)
        for name in self._targets:
            table = self._files[name].dataset.table
            self._bins_by_job[name].append(guesses.bins(name, table.ids, len(table.columns)))
        if recording is self._recording:
            self._trees = guesses.trees()

    def scores(self) -> dict[str, Score | None]:
        """Return a score for each of the `AIMS` that is not the members' own secret."""
        common = set.intersection(*self._ids_by_owner.values())
        anybody = set().union(*self._ids_by_owner.values())
        scores = {} if self._label_owner in self._members else {"labels": self._label_score()}
        scores["matches"] = unaided(self._matches, np.isin(self._shared_ids, [*common]))
        scores["customers"] = unaided(self._customers, np.isin(self._guessed_ids, [*anybody]))
        if self._targets:
            scores["bins"] = self._bin_score(are_matched=True)
            scores["unmatched_bins"] = self._bin_score(are_matched=False)
        if self._model.whole()[0].is_sealed:
            scores["splits"] = self._split_score()
        return scores

    def _label_score(self) -> Score | None:
        """The baseline has all the members' columns."""
        tables = [self._tables[name] for name in self._owners]
        columns = tuple(column for table in tables for column in table.columns)
        pooled = replace(tables[0], columns=columns)
        guesser = Guesser(pooled, self.known, self.unknown, self._trails, self._hints)
        return self._labels_by(guesser, self.known, self.unknown)

    def _bin_score(self, are_matched: bool) -> Score | None:
        """Return the fraction of cells that are right, of the training rows or the unmatched ones.

        The jobs vote on each cell. The baseline gives each guess to a random row instead.
        """
        right = 0
        by_luck = 0.0
        cells = 0
        for name in self._targets:
            file = self._files[name]
            if are_matched:
                rows = np.setdiff1d(file.rows[self._train], [ABSENT])
            else:
                rows = np.setdiff1d(np.arange(len(file.dataset.table)), file.rows)
            if not len(rows):
                continue
            guessed = _voted(self._bins_by_job[name])[rows].T
            for truth, guess in zip(file.true_bins().take(rows).bins, guessed, strict=True):
                right += int((guess == truth).sum())
                rows_by_bin = np.bincount(truth, minlength=guess.max() + 1)
                by_luck += rows_by_bin[guess[guess != ABSENT]].sum() / len(rows)
                cells += len(rows)
        if not cells:
            return None
        baseline = by_luck / cells
        error = float(np.sqrt(baseline * (1 - baseline) / cells))
        return Score(right / cells, baseline, standard_error=error)

    def _split_score(self) -> Score | None:
        """Return the fraction of the first model's splits that are named, by column and bins."""
        true_trees = self._model.whole()[0].trees
        truth = Counter(split.route for tree in true_trees for split in tree.splits if split)
        nodes = (node for root in self._trees for node in root.walk())
        claimed = Counter(node.split.route for node in nodes if node.split)
        return Score((truth & claimed).total() / truth.total(), 0.0) if truth else None


def _voted(guesses: Sequence[Ints]) -> Ints:
    """Return the commonest of several (rows, columns) guesses in each cell. `ABSENT` is no vote."""
    stacked = np.array(guesses)
    votes = np.array([(stacked == guess).sum(axis=0) * (guess != ABSENT) for guess in guesses])
    return np.asarray(np.take_along_axis(stacked, votes.argmax(axis=0)[None], axis=0)[0])

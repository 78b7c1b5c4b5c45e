"""Scoring what an attack found against the truth, which only the examiner holds."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Literal

import numpy as np

from vertree.core.errors import InputError
from vertree.core.model.kinds import Ensemble
from vertree.core.prepare.dataset import ABSENT
from vertree.core.prepare.folds import Fold, Use
from vertree.core.prepare.labels import ClassLabels
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.render.summary import Json
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.table import Column, Table
from vertree.scenarios.audit.chosen.jobs import ColumnNumber, Ids, Jobs, Pool, PooledJobs
from vertree.scenarios.audit.clues import Trail
from vertree.scenarios.audit.guessing import Guesser, auc, standard_error
from vertree.scenarios.audit.labelled import whole_trees
from vertree.scenarios.audit.people import places_among
from vertree.scenarios.audit.recording import Recording
from vertree.scenarios.audit.view import View

KNOWN_ROWS = 100
"""How many rows' secrets an attacker is given. Of under twice as many rows, it gets half."""
_MOST_CLASSES = 10


@dataclass(frozen=True)
class Score:
    """What an attack reached, and what the party reaches without the run."""

    attack: float
    baseline: float
    most_exposed: Json | None = None
    """If the scores are means over columns, the owner, name and scores of the worst column."""
    measure: Literal["auc", "share"] = "share"
    """AUC where one of two values is guessed, and otherwise the fraction of rows that are right."""
    standard_error: float | None = None
    """The standard error of the score of a guess that knows nothing."""
    wrong: int | None = None
    """The number of records that an attack claimed, and that no row has."""
    granted: float | None = None
    """What a label owner that chooses its inputs reaches if every consent is given."""


class Examiner:
    """Holds every owner's rows. Labels and values are scored on the kept model's training rows.

    Trails and hints cover the rows of the view's `table`. For the coordinator, those are the label
    owner's. A *hint* is a (rows,) number that may rise or fall with the secret. A score is None if
    all the scored rows have the same secret. Secrets are the true values, before any noise.
    """

    def __init__(self, settings: JobSettings, recording: Recording) -> None:
        self._settings = settings
        self._files = recording.files
        self._views = recording.views
        self._tables = {name: file.aligned(file.truth) for name, file in self._files.items()}
        self._label_owner = next(name for name, table in self._tables.items() if table.label)
        labelled = self._files[self._label_owner]
        self._ids = self._tables[self._label_owner].ids
        uses = labelled.dataset.sampler.uses(Fold())[labelled.rows]
        self._train = np.flatnonzero(uses == Use.TRAINING)
        self._held_out = np.flatnonzero(uses == Use.HELD_OUT)
        self._model = recording.result.model
        if len(self._train) < 2:
            raise InputError("an audit needs at least two training rows")
        known, unknown = self._divide(self._ids[self._train])
        self.known = self._train[known]
        self.unknown = self._train[unknown]
        partners = {name: file.dataset for name, file in self._files.items()}
        del partners[self._label_owner]
        self._pool = Pool(self._label_owner, partners, PROTOCOLS[settings.protocol].has_own_jobs)

    @cached_property
    def common_ids(self) -> Ids:
        """The IDs that every owner has, sorted so that the order of tokens changes no trial."""
        return np.asarray(self._ids[self._common_rows])

    @property
    def known_ids(self) -> Ids:
        """The IDs of the rows whose secrets an attacker is given."""
        return np.asarray(self._ids[self.known])

    @cached_property
    def partners_facts(self) -> dict[ColumnNumber, Flags]:
        """Each partner's column as a yes or no for each of the `common_ids`."""
        return {
            (owner, number): _two_valued(column)[self._common_rows]
            for owner, table in self._tables.items()
            if owner != self._label_owner
            for number, column in enumerate(table.columns, 1)
        }

    def jobs(self, is_granted: bool) -> Jobs:
        """Return a way to run the label owner's further jobs, on the partners' real files."""
        return PooledJobs(self._pool, is_granted)

    def labels(self, view: View, trails: Sequence[Trail], hints: Sequence[Floats] = ()) -> Score:
        """How well a party ranks rows by label, given the labels of the known rows.

        With more than two classes it is the mean over the commonest, each against the rest. If all
        the scored rows have one class there is nothing to rank, and both figures are 0.5.
        """
        return self._labels_by(*self._guesser(view, trails, hints))

    def _labels_by(self, guesser: Guesser, known: Ints, unknown: Ints) -> Score:
        classes = self._classes()
        commonest = [number for number, _ in Counter(classes[self._train].tolist()).most_common()]
        secrets = sorted(commonest[:_MOST_CLASSES])
        if len(commonest) == 2:  # Ranking by one class is ranking by the other.
            secrets = secrets[1:]
        mean = _mean(_scored(guesser, classes == number, known, unknown) for number in secrets)
        return mean or Score(0.5, 0.5, measure="auc")

    def rarest_class(self, view: View, hints: Sequence[Floats]) -> Score | None:
        """How well the sum of hints, made without any label, puts the rarest class on top.

        A number has no rarer half, so there only the first hint counts, and may run either way.
        """
        classes = self._classes()[self._train]
        places = self._places(view)[self._train]
        values, counts = np.unique(classes, return_counts=True)
        is_rarest = classes[places != ABSENT] == values[counts.argmin()]
        places = places[places != ABSENT]
        is_number = not isinstance(self._files[self._label_owner].dataset.labels, ClassLabels)
        used = hints[:1] if is_number else hints
        score = unaided(sum((hint[places] for hint in used), np.zeros(len(places))), is_rarest)
        if score and is_number:
            return replace(score, attack=max(score.attack, 1 - score.attack))
        return score

    def values(
        self, view: View, trails: Sequence[Trail], hints: Sequence[Floats] = ()
    ) -> Score | None:
        """Score how well a party tells high values from low ones in the other owners' columns.

        It is given the known rows' values. The score is the mean over the columns, and is None if
        none can be scored.
        """
        guesser, known, unknown = self._guesser(view, trails, hints)
        scores = {
            (owner, column.name): score
            for owner, table in self._tables.items()
            if owner != view.party
            for column in table.columns
            if (score := _scored(guesser, _two_valued(column), known, unknown))
        }
        if not (mean := _mean(scores.values())):
            return None
        (owner, name), worst = max(
            scores.items(), key=lambda scored: scored[1].attack - scored[1].baseline
        )
        figures = {"attack": worst.attack, "baseline": worst.baseline}
        return replace(mean, most_exposed={"owner": owner, "column": name} | figures)

    def matches(
        self, view: View, trails: Sequence[Trail], hints: Sequence[Floats] = ()
    ) -> Score | None:
        """Score how well an owner tells which IDs matched, given the answer for some of them.

        Here the trails and hints cover the rows that the owner `offered`.
        """
        assert view.offered is not None
        known, unknown = self._divide(view.offered.ids)
        guesser = Guesser(self._true_values(view, view.offered), known, unknown, trails, hints)
        return _scored(guesser, self._matched(view.party, view.offered.ids), known, unknown)

    def matches_unaided(self, view: View, ranking: Floats) -> Score | None:
        """How well a ranking, made without any known row, puts the IDs that matched on top.

        It covers an owner's offered rows or, for the coordinator, the label owner's in file order.
        """
        if view.offered:
            return unaided(ranking, self._matched(view.party, view.offered.ids))
        dataset = self._files[self._label_owner].dataset
        ids = dataset.table.ids[dataset.usable]
        return unaided(ranking, self._matched(self._label_owner, ids))

    def records(self, claimed: Collection[tuple[int, ...]]) -> Score:
        """The distinct records that are named in full, by every column's bin, per training row."""
        of_training = set(map(tuple, self._bins(self._files, self._train).tolist()))
        of_all = set(map(tuple, self._bins(self._files, np.arange(len(self._ids))).tolist()))
        right = len(of_training & set(claimed))
        return Score(right / len(self._train), 0.0, wrong=len(set(claimed) - of_all))

    def held_out_paths(self, claimed: Mapping[int, tuple[int, ...]], hidden_bits: int) -> Score:
        """Return the fraction of held-out rows whose leaf in every boosted tree is named.

        `claimed` gives the leaves for a score without its `hidden_bits`. The baseline gives every
        row the commonest way through the trees.
        """
        parts = self._model.opened().owners
        datasets = {name: file.dataset for name, file in self._files.items()}
        rows = {name: file.rows[self._held_out] for name, file in self._files.items()}
        leaves = [
            tree.leaves_reached(len(self._held_out)) for tree in whole_trees(parts, datasets, rows)
        ]
        steps = Ensemble.of_label_owner(parts[self._label_owner]).scores(leaves)[0] >> hidden_bits
        ways = [*map(tuple, np.transpose(leaves).tolist())]
        found = fmean(
            claimed.get(step) == way for step, way in zip(steps.tolist(), ways, strict=True)
        )
        return Score(found, max(Counter(ways).values()) / len(ways))

    def partners_records(self, view: View, guesses: Ints) -> Score:
        """The fraction of training rows that are right in the (rows, partners' columns) bins.

        The baseline gives every row the commonest record.
        """
        partners = (name for name in self._files if name != self._label_owner)
        truth = self._bins(partners, self._train)
        is_right = (guesses[self._places(view)[self._train]] == truth).all(axis=1)
        commonest = np.unique(truth, axis=0, return_counts=True)[1].max()
        return Score(float(is_right.mean()), float(commonest / len(truth)))

    @cached_property
    def _common_rows(self) -> Ints:
        rows = np.flatnonzero(self._matched(self._label_owner, self._ids))
        return np.asarray(rows[np.argsort(self._ids[rows])])

    def _bins(self, owners: Iterable[str], rows: Ints) -> Ints:
        """Return the true (rows, columns) bins of these owners, for some of the job's rows."""
        files = (self._files[name] for name in owners)
        binned = (file.true_bins().take(file.rows[rows]) for file in files)
        bins = [column for owner_columns in binned for column in owner_columns.bins]
        return np.array(bins, np.int64).reshape(len(bins), len(rows)).T

    def _classes(self) -> Ints:
        """Return the class of each of the job's rows. A number's is whether it is
        above the median."""
        file = self._files[self._label_owner]
        label = self._tables[self._label_owner].label
        labels = file.dataset.labels
        assert label is not None
        if isinstance(labels, ClassLabels):
            return np.unique(label.values, return_inverse=True)[1]
        return _two_valued(label).astype(np.int64)

    def _matched(self, party: str, ids: Iterable[str]) -> Flags:
        """Return whether each ID matched. A left join matches a partner with the
        label owner alone."""
        is_pair = self._settings.join == "left" and party != self._label_owner
        tables = [self._tables[party]] if is_pair else self._tables.values()
        common = set.intersection(*(set(table.ids) for table in tables))
        return np.array([text in common for text in ids])

    def _places(self, view: View) -> Ints:
        """For each of the job's rows, its place in the view's table, or `ABSENT`."""
        table = view.table or self._views[self._label_owner].table
        assert table is not None
        place_of = {text: place for place, text in enumerate(table.ids)}
        return np.array([place_of.get(text, ABSENT) for text in self._ids])

    def _guesser(
        self, view: View, trails: Sequence[Trail], hints: Sequence[Floats]
    ) -> tuple[Guesser, Ints, Ints]:
        """Return a guesser for a party, and the known and unknown rows of the job that it has."""
        places = self._places(view)
        known, unknown = (rows[places[rows] != ABSENT] for rows in (self.known, self.unknown))
        table = view.table and self._true_values(view, view.table)
        return Guesser(table, places[known], places[unknown], trails, hints), known, unknown

    def _true_values(self, view: View, rows: Table) -> Table:
        """Return some of an owner's rows as it knows them itself, which is without its noise."""
        file = self._files[view.party]
        if not file.dataset.alphabets:
            return rows
        return file.truth.take(places_among(file.truth.ids, rows.ids))

    def _divide(self, ids: Iterable[str]) -> list[Ints]:
        """Divide the places of `ids` into known and unknown ones.

        The IDs are sorted first, so that the seed alone decides which are known.
        """
        rows = np.random.default_rng(self._settings.seed).permutation(np.argsort(list(ids)))
        return np.split(rows, [min(KNOWN_ROWS, len(rows) // 2)])


def _scored(guesser: Guesser, secret: Flags, known: Ints, unknown: Ints) -> Score | None:
    truth = secret[unknown]
    if truth.all() or not truth.any() or not len(known):
        return None
    attack, baseline = (auc(ranking, truth) for ranking in guesser.rankings(secret[known]))
    return Score(attack, baseline, measure="auc", standard_error=standard_error(truth))


def unaided(ranking: Floats, truth: Flags) -> Score | None:
    """Score a (rows,) ranking that was made without any known row, unless all rows are alike."""
    if truth.all() or not truth.any():
        return None
    return Score(auc(ranking, truth), 0.5, measure="auc", standard_error=standard_error(truth))


def _mean(scores: Iterable[Score | None]) -> Score | None:
    if not (measured := [score for score in scores if score]):
        return None
    return Score(
        fmean(score.attack for score in measured),
        fmean(score.baseline for score in measured),
        measure="auc",
        standard_error=fmean(score.standard_error or 0 for score in measured),
    )


def _two_valued(column: Column) -> Flags:
    """Whether each value is above the median, or is the commonest category."""
    if not column.ordered:
        return np.asarray(column.values + 1 == np.bincount(column.values + 1).argmax())
    present = column.values[~column.missing]
    median = np.median(present) if len(present) else 0
    return np.asarray(
        column.values > median if (present > median).any() else column.values == median
    )

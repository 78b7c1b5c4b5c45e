"""The jobs that a label owner can have run on files of its own making."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vertree.core.fit.pooled import compare_joined, fit_joined, profile_joined
from vertree.core.model.conclusions import verdict_of
from vertree.core.model.findings import Compared, Finding, MatchCounts, Profiled, Value
from vertree.core.model.parts import Conclusions, CoordinatorPart, OwnerPart
from vertree.core.model.pooled_prediction import predict_pooled
from vertree.core.model.predictions import UNMATCHED, Question
from vertree.core.model.storage import Model
from vertree.core.prepare.dataset import Dataset
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tables.table import Column, ColumnType, Table
from vertree.parties.policy import Policy

Ids = NDArray[np.object_]
Outcomes = tuple[tuple[float, ...], ...]
"""The class probabilities of each node of a single tree."""
Trials = Sequence[Mapping[str, Value]]
ColumnNumber = tuple[str, int]
"""A partner's name, and the place of one of its columns, counted from 1."""
Found = TypeVar("Found", bound=Finding)

LABEL = "y"


class Jobs(ABC):
    """Runs a label owner's jobs with partners whose files stay as they are."""

    @abstractmethod
    def train(self, table: Table, **settings: Any) -> OwnerPart | None:
        """Train on this file, and return all that the label owner can then read of the model.

        It is None if the training is refused.
        """

    @abstractmethod
    def ask(self, table: Table, outcomes: Outcomes | None = None) -> Ints:
        """Return the latest model's (rows,) class numbers, with `UNMATCHED` for no answer.

        The label owner first writes any `outcomes` over those that it stores.
        """

    @abstractmethod
    def match(self, ids: Ids) -> MatchCounts:
        """Return what the label owner is told of how many of these IDs the partners have."""

    @abstractmethod
    def compare(self, table: Table, trials: Trials, **settings: Any) -> Compared:
        """Return what it is told of these `trials` of settings or, without any, of the partners."""

    @abstractmethod
    def profile(self, table: Table, **settings: Any) -> Profiled:
        """Return what it is told of the partners' columns, for a label that has classes."""


class Pool:
    """Trains in the clear, which gives the models that every protocol does.

    It keeps them, since an attack is made twice with the same files.
    """

    def __init__(self, label_owner: str, partners: Mapping[str, Dataset], is_sealed: bool) -> None:
        """`is_sealed` says whether the audited protocol keeps the trees from the label owner."""
        self.label_owner = label_owner
        self.partners = {name: _keyed_as_chosen(dataset) for name, dataset in partners.items()}
        self.is_sealed = is_sealed
        self._models: dict[Hashable, Model] = {}

    def model_of(self, table: Table, settings: Mapping[str, Any]) -> Model:
        """Return the model of this file of the label owner's, joined with the partners'."""
        cells = (column.values.tobytes() for column in table.label_and_columns)
        key = (tuple(table.ids), *cells, *settings.items())
        if key not in self._models:
            self._models[key] = fit_joined(self.datasets(table, settings))[0]
        return self._models[key]

    def datasets(self, table: Table, settings: Mapping[str, Any]) -> dict[str, Dataset]:
        """Return each owner's dataset for a job on this file of the label owner's."""
        chosen = settings_for(**settings)
        datasets = {self.label_owner: Dataset(table, chosen, ReadSettings())}
        for name, dataset in self.partners.items():
            # A partner brings only the rows that match, so that a large file costs no more.
            rows = [row for row in map(self._rows[name].get, table.ids) if row is not None]
            datasets[name] = Dataset(dataset.table.take(np.array(rows)), chosen, dataset.reading)
        return datasets

    def counts_of(self, ids: Ids) -> MatchCounts:
        """Count how many of these IDs the partners have."""
        found = {name: rows.keys() & set(ids) for name, rows in self._rows.items()}
        matched = {name: len(theirs) for name, theirs in found.items()}
        common = len(set.intersection(*found.values()))
        return MatchCounts(rows=len(ids), matched=matched, common=common)

    @cached_property
    def _rows(self) -> dict[str, dict[str, int]]:
        """For each partner, the row of each of its IDs."""
        return {
            name: {text: row for row, text in enumerate(dataset.table.ids)}
            for name, dataset in self.partners.items()
        }


class PooledJobs(Jobs):
    """Gives the label owner as much of a pool's models as deployed partners would.

    Under the default policy, no model is approved. If everything `is_granted`, the partners allow
    any number of classes, approve and open each model, and the coordinator hands over its figures.
    """

    def __init__(self, pool: Pool, is_granted: bool) -> None:
        self._pool = pool
        self._is_granted = is_granted
        self._model: Model | None = None

    def train(self, table: Table, **settings: Any) -> OwnerPart | None:
        """Of the policy's limits on a training, the attacks' files can meet only `max_classes`."""
        assert table.label is not None
        if not self._is_granted and len(table.label.categories) > Policy().max_classes:
            return None
        self._model = self._pool.model_of(table, settings)
        whole, label = self._model.whole()
        part = self._model.owners[self._pool.label_owner]
        if self._is_granted:
            return part.model_copy(update={"label": label.concluded(_everything_in(whole))})
        if not self._pool.is_sealed:
            return part
        return part.model_copy(update={"trees": (), "label": label.concluded(verdict_of(whole))})

    def ask(self, table: Table, outcomes: Outcomes | None = None) -> Ints:
        """A sealed model answers from the coordinator's leaves, whatever the label owner stores."""
        if self._model is None or not self._is_granted:
            return np.full(len(table), UNMATCHED)
        model = self._model
        owner = self._pool.label_owner
        if outcomes and not self._pool.is_sealed:
            label = model.whole()[1].model_copy(update={"outcomes": outcomes})
            edited = model.owners[owner].model_copy(update={"label": label})
            model = Model(model.coordinator, model.owners | {owner: edited})
        tables = {name: dataset.table for name, dataset in self._pool.partners.items()}
        said = predict_pooled(model, tables | {owner: table}, Question(), None)
        return np.array(said.answer_of_row)

    def match(self, ids: Ids) -> MatchCounts:
        """The default policy sets no limit on the IDs."""
        return self._told(self._pool.counts_of(ids))

    def compare(self, table: Table, trials: Trials, **settings: Any) -> Compared:
        """The attacks' files and trials are ones that the default policy accepts."""
        return self._told(compare_joined(self._pool.datasets(table, settings), trials))

    def profile(self, table: Table, **settings: Any) -> Profiled:
        """The attacks' files have enough rows in each class for the default policy."""
        return self._told(profile_joined(self._pool.datasets(table, settings)))

    def _told(self, finding: Found) -> Found:
        return finding if self._is_granted else finding.for_label_owner()


def settings_for(**settings: Any) -> JobSettings:
    """Return the defaults with these changes, spelled out."""
    return JobSettings().with_settings(**settings).spelled_out()


def file_of(ids: Ids, label: Column | None = None, columns: Sequence[Floats | Ints] = ()) -> Table:
    """Make a label owner's file, with (rows,) columns of numbers. One of zeros stands for none."""
    numbers = (
        Column(f"chosen {place}", ColumnType(kind="number"), np.asarray(values, float))
        for place, values in enumerate(columns if len(columns) else [np.zeros(len(ids))])
    )
    return Table("a chosen file", ids, ("id",), tuple(numbers), label)


def _keyed_as_chosen(dataset: Dataset) -> Dataset:
    """Return a partner's dataset with a key like that of `file_of`: its IDs as they are matched."""
    keyed = copy(dataset)
    keyed.table = replace(dataset.table, id_names=("id",), id_kinds=(), written_ids=None)
    return keyed


def as_classes(numbers: Ints) -> Column:
    """Make a label of (rows,) class numbers, under names that sort as the numbers do."""
    names = tuple(f"class {number:06}" for number in range(int(numbers.max()) + 1))
    return Column(LABEL, ColumnType(kind="category"), numbers.astype(np.int64), names)


def as_quantity(values: Floats) -> Column:
    """Make a regression's label of (rows,) values."""
    return Column(LABEL, ColumnType(kind="number"), values)


def _everything_in(whole: CoordinatorPart) -> Conclusions:
    """Return the coordinator's own figures, in the form of those that the label owner is told."""
    columns = whole.column_counts[whole.label_owner]
    importance = whole.diagnostics.importance[:columns]
    return Conclusions(
        protocol=whole.protocol,
        learner=whole.settings.tree.learner,
        scores=whole.scores,
        diagnostics=replace(whole.diagnostics, importance=importance),
        importance={},
    )

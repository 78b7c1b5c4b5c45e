"""One party's aligned rows, made ready for growing trees."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vertree.core.errors import InputError, quoted
from vertree.core.prepare.binning import Bins, make_bins
from vertree.core.prepare.folds import Fold, Sampler
from vertree.core.prepare.targets import Coding, labels_of
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.arrays import Ints
from vertree.core.system.threads import ALL_THREADS, Threads
from vertree.core.tables.table import Column, Table, category_key
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.tree import Schema


@dataclass(frozen=True)
class Binned:
    """A party's columns for one fold."""

    columns: tuple[Column, ...]
    train: Ints
    held_out: Ints
    cuts: tuple[Bins, ...]
    bins: tuple[Ints, ...]
    """For each column, the bin of each training row."""
    coding: Coding | None

    @property
    def shapes(self) -> tuple[ColumnShape, ...]:
        return tuple(cut.shape for cut in self.cuts)

    @property
    def label(self) -> Coding:
        if self.coding is None:
            raise LookupError("only the label owner has classes")
        return self.coding

    @cached_property
    def classes(self) -> Ints:
        """The class of each training row."""
        return self.label.classes[self.train]

    def schema(self) -> Schema:
        target = self.label.target
        totals = np.bincount(self.classes, minlength=target.classes)
        spread = self.label.spread(self.train)
        return Schema(self.shapes, target, tuple(totals.tolist()), spread, self.label.span)


class Dataset:
    def __init__(self, table: Table, settings: TrainingSettings, reading: ReadSettings) -> None:
        if not len(table):
            raise InputError(f"{table.origin} has no row with a label")
        self.settings, self.reading = settings, reading
        self.notes: list[str] = []
        self.table = replace(
            table, columns=tuple(c for c in table.columns if self._keeps(table, c))
        )
        self.labels = labels_of(table.label, settings.tree) if table.label else None
        if self.labels and len(table) < 2 * settings.tree.min_leaf:
            self.notes.append(
                f"too few rows for any split; lower min_leaf from {settings.tree.min_leaf}"
            )
        self._sampler = Sampler(table.ids, settings)

    def prepare(self, fold: Fold, threads: Threads = ALL_THREADS) -> Binned:
        train, held_out = self._sampler.rows(fold)

        def binned(column: Column) -> tuple[Bins, Ints]:
            training = column.take(train) if len(held_out) else column
            cut = make_bins(training, self.settings.tree.max_bins)
            return cut, cut.of(training.values)

        columns = threads.for_rows(len(train)).map(binned, self.table.columns)
        cuts, bins = tuple(cut for cut, _ in columns), tuple(bins for _, bins in columns)
        coding = self.labels.code(train) if self.labels else None
        return Binned(self.table.columns, train, held_out, cuts, bins, coding)

    def _keeps(self, table: Table, column: Column) -> bool:
        if not identifies_rows(column, self.reading):
            return True
        self.notes.append(
            f"{table.origin}: left out column {quoted(column.name)}, whose text differs in "
            "nearly every row; list it under categorical to use it"
        )
        return False


def identifies_rows(column: Column, reading: ReadSettings) -> bool:
    """A tree would use a name or a second ID to learn its training rows by heart."""
    if column.ordered or column.declared:
        return False
    filled = column.values[column.values >= 0]
    if len(filled) < 10 or len(np.unique(filled)) < 0.95 * len(filled):
        return False
    return category_key(column.name) not in map(category_key, reading.categorical)

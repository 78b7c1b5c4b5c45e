"""One party's aligned rows, made ready for growing trees."""

from dataclasses import dataclass, replace

import numpy as np

from vertree.core.errors import InputError, quoted
from vertree.core.prepare.binning import Bins, make_bins, shapes_for
from vertree.core.prepare.folds import Sampler
from vertree.core.prepare.targets import Targets, labels_of
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.arrays import Ints
from vertree.core.system.threads import ALL_THREADS, Threads
from vertree.core.tables.table import Column, Table, category_key
from vertree.core.tree.histogram import ColumnShape


@dataclass(frozen=True)
class BinnedColumns:
    """A party's columns as bin numbers. They never see a label, so they serve any target."""

    columns: tuple[Column, ...]
    cuts: tuple[Bins, ...]
    bins: tuple[Ints, ...]
    """For each column, the (training rows,) bins in the narrowest unsigned type."""
    shapes: tuple[ColumnShape, ...]
    """What the coordinator may know of each column."""


class Dataset:
    """One party's aligned rows, less the columns that would only identify them."""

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
        self.sampler = Sampler(table.ids, settings)

    def binned(self, train: Ints, threads: Threads = ALL_THREADS) -> BinnedColumns:
        """The columns of these rows, in bins that are cut from these rows."""

        def binned(column: Column) -> tuple[Bins, Ints]:
            training = column.take(train) if len(train) < len(self.table) else column
            cut = make_bins(training, self.settings.tree.max_bins)
            return cut, cut.of(training.values)

        columns = threads.for_rows(len(train)).map(binned, self.table.columns)
        cuts, bins = tuple(cut for cut, _ in columns), tuple(bins for _, bins in columns)
        return BinnedColumns(self.table.columns, cuts, bins, shapes_for(self.settings.tree, cuts))

    def targets(self, train: Ints) -> Targets:
        """The label owner's targets, with weights or levels that come from these rows."""
        assert self.labels is not None
        return self.labels.targets(train)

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

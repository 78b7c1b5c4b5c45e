"""One party's aligned rows, made ready for growing trees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vertree.core.arrays import Floats, Ints
from vertree.core.bins import Bins, CategoryBins, make_bins
from vertree.core.cores import ALL_CORES, Cores
from vertree.core.errors import InputError, quoted
from vertree.core.labels import ClassLabels, Coding, labels_of
from vertree.core.learning.counts import ColumnShape
from vertree.core.learning.metrics import Scores
from vertree.core.learning.tree import Route, Schema
from vertree.core.model.parts import Fragment, LabelPart, OwnerPart, Test, UsedColumn
from vertree.core.sampling import Fold, Sampler
from vertree.core.settings import ReadSettings, TrainingSettings, only
from vertree.core.table import Column, Table, category_key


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

    def fragment(self, shape: tuple[int, ...], routes: Mapping[int, Route]) -> Fragment:
        return fragment_of(self.columns, self.cuts, shape, routes)


def fragment_of(
    columns: Sequence[Column],
    cuts: Sequence[Bins],
    shape: tuple[int, ...],
    routes: Mapping[int, Route],
) -> Fragment:
    """Put a party's routes, by node, in terms of its own values."""
    used, tests = {}, {}
    for node, route in routes.items():
        column, cut = columns[route.column], cuts[route.column]
        if isinstance(cut, CategoryBins):
            if column.name not in used:
                bins = tuple(tuple(column.categories[at] for at in b) for b in cut.members)
                used[column.name] = UsedColumn(type=column.type, bins=bins)
            branches = route.branch_of(np.arange(cut.shape.bins + 1))
            tests[node] = Test(column=column.name, branches=tuple(branches.tolist()))
        else:
            used[column.name] = UsedColumn(type=column.type)
            threshold = cut.threshold(route.starts[1] - 1)
            tests[node] = Test(column=column.name, threshold=threshold, branches=route.branches)
    return Fragment(shape=shape, columns=used, tests=tests)


class Holding:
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

    def prepare(self, fold: Fold, cores: Cores = ALL_CORES) -> Binned:
        train, held_out = self._sampler.rows(fold)

        def binned(column: Column) -> tuple[Bins, Ints]:
            training = column.take(train) if len(held_out) else column
            cut = make_bins(training, self.settings.tree.max_bins)
            return cut, cut.of(training.values)

        columns = cores.for_rows(len(train)).map(binned, self.table.columns)
        cuts, bins = tuple(cut for cut, _ in columns), tuple(bins for _, bins in columns)
        coding = self.labels.code(train) if self.labels else None
        return Binned(self.table.columns, train, held_out, cuts, bins, coding)

    def part(
        self, job: str, owner: str, fragment: Fragment, outcomes: Floats, alone: dict[str, Scores]
    ) -> OwnerPart:
        """`outcomes` has a row for each leaf, and is empty unless this party holds the label."""
        label = None
        if self.table.label and (labels := self.labels):
            classes = labels.names if isinstance(labels, ClassLabels) else None
            low, span = (0, 1) if isinstance(labels, ClassLabels) else (labels.low, labels.span)
            label = LabelPart(
                name=self.table.label.name,
                type=self.table.label.type,
                classes=classes,
                low=low,
                span=span,
                outcomes=outcomes.tolist(),
                alone=alone,
            )
        return OwnerPart(
            job=job,
            owner=owner,
            reading=only(ReadSettings, self.reading),
            column_names=tuple(column.name for column in self.table.columns),
            fragment=fragment,
            label=label,
        )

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

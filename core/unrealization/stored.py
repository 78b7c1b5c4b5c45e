"""An un-realized table as it is saved: the sets, and what their numbers mean."""

from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Literal, Self

import numpy as np

from vertree.core.errors import InputError
from vertree.core.model.parts import Record
from vertree.core.model.storage import load_record
from vertree.core.prepare.binning import Bins, CategoryBins, OrderedBins
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.labels import ClassLabels
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.folders import whole_version
from vertree.core.tables.table import Column, ColumnType
from vertree.core.tables.write import csv_text
from vertree.core.unrealization.sets import Algorithm, Complement, Universe, Unrealized, unrealize

SETS_FILE = "unrealized.json"
MAX_PLAIN_CELLS = 10_000_000

Tuples = dict[str, int]
"""How often each tuple occurs, by its place in hexadecimal, since JSON readers round numbers."""


class Domain(Record):
    """A column's values in the universe: its bins, and missing if any cell is."""

    name: str
    type: ColumnType
    size: int
    categories: tuple[str, ...] = ()
    members: tuple[tuple[int, ...], ...] = ()
    tops: tuple[float, ...] = ()
    bottoms: tuple[float, ...] = ()

    @classmethod
    def of(cls, column: Column, cut: Bins) -> Self:
        """Return the domain of a column whose bins are `cut`."""
        size = cut.shape.bins if column.missing.any() else cut.shape.bins - 1
        known = cls(name=column.name, type=column.type, size=size, categories=column.categories)
        if isinstance(cut, CategoryBins):
            return known.model_copy(update={"members": cut.members})
        edges = {"tops": tuple(cut.tops.tolist()), "bottoms": tuple(cut.bottoms.tolist())}
        return known.model_copy(update=edges)

    @property
    def column(self) -> Column:
        """The column without its rows."""
        return Column(self.name, self.type, np.empty(0), self.categories)

    @property
    def cut(self) -> Bins:
        """The column's bins."""
        if self.type.kind == "category":
            return CategoryBins(self.members)
        return OrderedBins(np.array(self.tops), np.array(self.bottoms), self.type.kind == "date")

    def texts(self) -> list[str]:
        """Return each value in words. The missing value is last, and is the empty text."""
        if isinstance(cut := self.cut, CategoryBins):
            groups = ([self.categories[number] for number in group] for group in self.members)
            return [*map(" or ".join, groups), ""]
        edges = [self.type.text(cut.threshold(number) or 0.0) for number in range(len(self.tops))]
        return [*(f"up to {edge}" for edge in edges), f"above {edges[-1]}" if edges else "any", ""]


class UnrealizedTable(Record):
    """The content of unrealized.json."""

    format: Literal[1] = 1
    algorithm: Algorithm
    reading: ReadSettings
    max_bins: int
    columns: tuple[Domain, ...]
    label: Domain
    du: Tuples
    dp_copies: int
    dp_lacking: Tuples
    dropped_copies: int
    dropped_lacking: Tuples

    @classmethod
    def of(cls, dataset: Dataset, algorithm: Algorithm) -> tuple[Self, Counter[int]]:
        """Un-realize a dataset. Return the table, and the real rows counted by place in the
        universe."""
        label = dataset.table.label
        labels = dataset.labels
        if label is None or not isinstance(labels, ClassLabels):
            raise InputError("un-realizing needs classes; pass --task classification if they are")
        if dataset.settings.tree.is_boosting or dataset.table.weights is not None:
            raise InputError(
                "un-realized sets hold counts only, so they take no boosting or weights"
            )
        binned = dataset.binned().take(dataset.usable)
        classes = labels.names
        columns = tuple(map(Domain.of, binned.columns, binned.cuts))
        universe = Universe((*(column.size for column in columns), len(classes)))
        rows = universe.places([*binned.bins, labels.classes[dataset.usable]])
        sets = unrealize(rows, universe, algorithm)
        stored = cls(
            algorithm=algorithm,
            reading=dataset.reading,
            max_bins=dataset.settings.tree.max_bins,
            columns=columns,
            label=Domain(name=label.name, type=label.type, size=len(classes), categories=classes),
            du=_written(sets.du),
            dp_copies=sets.dp.copies,
            dp_lacking=_written(sets.dp.lacking),
            dropped_copies=sets.dropped.copies,
            dropped_lacking=_written(sets.dropped.lacking),
        )
        return stored, Counter(rows)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the folder that `unrealize` wrote. Raise `InputError` if its sets are damaged."""
        stored = load_record(whole_version(folder) / SETS_FILE, cls)
        try:
            sets = stored.sets()
            taken = sets.dp.lacking + sets.dropped.lacking
            whole = sets.du <= taken and taken.total() == 2 * sets.du.total() > 0
        except ValueError:
            whole = False
        if not whole:
            raise InputError(f"{folder / SETS_FILE} is damaged: Du and Dp do not belong together")
        return stored

    def sets(self) -> Unrealized:
        """Return the sets, with each tuple's place as an integer."""
        return Unrealized(
            Universe(tuple(domain.size for domain in (*self.columns, self.label))),
            self.algorithm,
            _read(self.du),
            Complement(self.dp_copies, _read(self.dp_lacking)),
            Complement(self.dropped_copies, _read(self.dropped_lacking)),
        )

    def plain_tables(self) -> dict[str, str]:
        """Each set as CSV, by file name."""
        sets = self.sets()
        width = len(self.columns) + 1
        complements = {"dp.csv": sets.dp} | (
            {"dropped.csv": sets.dropped} if sets.dropped.copies else {}
        )
        rows = sum(complement.size(sets.universe) for complement in complements.values())
        if rows * width > MAX_PLAIN_CELLS:
            raise InputError(
                f"Dp would have {large(rows)} rows of {width} cells as a plain table, and the "
                f"limit is {MAX_PLAIN_CELLS:,} cells; lower --max-bins or leave out --tables"
            )
        tables = {"du.csv": self._csv(sets.universe, sorted(sets.du.elements()))}
        for name, complement in complements.items():
            places = (
                place for place in range(sets.universe.size) for _ in range(complement.count(place))
            )
            tables[name] = self._csv(sets.universe, places)
        return tables

    def _csv(self, universe: Universe, places: Iterable[int]) -> str:
        texts = [*(domain.texts() for domain in self.columns), self.label.categories]
        cells = (
            np.array(names, object)[codes]
            for names, codes in zip(texts, universe.values(places), strict=True)
        )
        return csv_text(
            [domain.name for domain in (*self.columns, self.label)], zip(*cells, strict=True)
        )


def large(number: int) -> str:
    """Format a count of any size for a message, with an exponent from 10¹⁸ on."""
    return f"{number:,}" if number < 10**18 else f"{Decimal(number):.3e}"


def _written(tuples: Counter[int]) -> Tuples:
    # Sorted, because the order of insertion would tell rows from decoys at a glance.
    return {f"{place:x}": times for place, times in sorted(tuples.items())}


def _read(tuples: Tuples) -> Counter[int]:
    return Counter({int(place, 16): times for place, times in tuples.items()})

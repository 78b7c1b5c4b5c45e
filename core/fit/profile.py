"""Ranking columns with their rows at hand: the reference, and the label owner's side of a job."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.assessment.information import (
    as_figure,
    gain_by_chance,
    information_gain,
    information_value,
)
from vertree.core.errors import InputError, RefusalError, quoted
from vertree.core.model.findings import ColumnFigures
from vertree.core.prepare.binning import quantile_starts
from vertree.core.prepare.dataset import BinnedColumns, Dataset
from vertree.core.prepare.folds import Fold, Use
from vertree.core.prepare.labels import ClassLabels, NumberLabels
from vertree.core.prepare.target_bins import without_rare
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.metrics import significant
from vertree.core.tree.regrouping import quantile_map, working_shape

_QUARTILES = 4
_SMALLEST_PART = 50
"""A class of a numeric label has at least one in so many of the rows, if ties allow two such."""


def with_classes(dataset: Dataset) -> Dataset:
    """Return the dataset with a numeric label cut into quartiles, and any other as it is."""
    labels = dataset.labels
    column = dataset.table.label
    if column is None or not isinstance(labels, NumberLabels):
        return dataset
    counted = column.values[_trains(dataset)]
    distinct, repeats = np.unique(counted, return_counts=True)
    starts: Ints = np.arange(len(distinct))
    if len(distinct) > _QUARTILES:
        starts = quantile_starts(repeats, _QUARTILES)
    merged = without_rare(starts, distinct, repeats, len(counted) // _SMALLEST_PART)
    lowest = distinct[merged if len(merged) > 1 else starts]
    floors = lowest[np.searchsorted(lowest[1:], column.values, side="right")]
    classed = copy(dataset)
    classed.labels = ClassLabels(
        replace(column, values=floors), dataset.usable, dataset.settings.tree
    )
    classed.notes = [
        *dataset.notes,
        f"the label {quoted(column.name)} is a number, so the columns are ranked against "
        f"{len(lowest)} classes of it, cut near its quartiles",
    ]
    if exposure := dataset.table.exposure:
        classed.notes.append(
            f"the ranking goes by the counts, whatever their {quoted(exposure.name)}"
        )
    return classed


def check_classes(dataset: Dataset) -> None:
    """Raise an `InputError` at a label owner whose training rows are all of one class."""
    if isinstance(labels := dataset.labels, ClassLabels):
        classes = labels.classes[_trains(dataset)]
        if classes.min() == classes.max():
            raise InputError("the label is the same in all the rows that train, so nothing ranks")


def _trains(dataset: Dataset) -> Flags:
    """Mark the file's rows that are not held out. Columns that were chosen on those would shine."""
    return np.isin(dataset.sampler.uses(Fold()), (Use.TRAINING, Use.SET_ASIDE))


@dataclass(frozen=True)
class Counted:
    """What each of some of the label owner's rows adds to a table."""

    weights: Floats
    """(classes, rows): its weight in its class's place, and 0 everywhere if it is held out.

    The mean weight of the file's training rows is 1."""
    design_effect: float
    """By how many times uneven weights and groups of rows raise noise's gain, to two digits."""

    @classmethod
    def of(cls, dataset: Dataset, rows: Ints) -> "Counted":
        """Weigh these rows of a dataset whose label has classes. Class weights play no part."""
        labels = dataset.labels
        assert isinstance(labels, ClassLabels)
        trains = _trains(dataset)
        by_row = trains.astype(float)
        if (given := dataset.table.weights) is not None:
            scaled = given[trains] / given[trains].max()
            by_row[trains] = scaled / scaled.mean()
        weights = (labels.classes == np.arange(len(labels.names))[:, None]) * by_row
        units = np.arange(len(by_row))
        effect = _design_effect(weights, units)
        if group := dataset.table.group:
            units = np.where(group.missing, len(group.categories) + units, group.values)
            effect = max(effect, _design_effect(weights, units))
        return cls(weights[:, rows], significant(effect, 2))

    @property
    def rows(self) -> int:
        """The number of rows that count."""
        return int(np.count_nonzero(self.weights))


def _design_effect(weights: Floats, units: Ints) -> float:
    """Return how many times more a noise column gains than on as many independent, even rows.

    `weights` is (classes, rows), and the noise is drawn once for each of the (rows,) `units`.
    """
    by_unit = np.array([np.bincount(units, by_row) for by_row in weights if by_row.any()])
    totals = by_unit.sum(axis=1, keepdims=True)
    expected = totals / totals.sum() * by_unit.sum(axis=0)
    pearson = float(((by_unit - expected) ** 2 / totals).sum())
    return pearson / (len(totals) - 1)


def ranked_shape(shape: ColumnShape, max_bins: int) -> ColumnShape:
    """Return the shape on which a column is ranked.

    Fine categories stay apart, since their grades are chosen by the label and would flatter them.
    """
    return working_shape(shape, max_bins) if shape.ordered else shape


def described(
    owner: str,
    shapes: Sequence[ColumnShape],
    values: Sequence[float | None],
    gains: Sequence[float],
    classes: int,
    effective_rows: float,
) -> list[ColumnFigures]:
    """Number one owner's columns, and set what chance could give beside their two figures."""
    return [
        ColumnFigures(
            owner=owner,
            column=number,
            number=number,
            information_value=value,
            information_gain=gain,
            gain_by_chance=as_figure(gain_by_chance(shape.bins, classes, effective_rows)),
        )
        for number, (shape, value, gain) in enumerate(zip(shapes, values, gains, strict=True), 1)
    ]


def figures_of(
    owner: str, columns: BinnedColumns, counted: Counted, labelled: Dataset
) -> list[ColumnFigures]:
    """Work out the figures of one owner's columns, whose bins are those of the `counted` rows."""
    tree = labelled.settings.tree
    classes = len(counted.weights)
    if not counted.rows or (classes == 2 and not counted.weights.any(axis=1).all()):
        raise RefusalError(too_few_rows(min_rows=1, min_class_rows=1))
    shapes = [ranked_shape(shape, tree.max_bins) for shape in columns.shapes]
    tables: list[Floats] = []
    for bins, handed, shape in zip(columns.bins, columns.shapes, shapes, strict=True):
        working = bins
        if shape != handed:
            working = quantile_map(np.bincount(bins, minlength=handed.bins), tree)[bins]
        by_class = [np.bincount(working, row, shape.bins) for row in counted.weights]
        tables.append(np.array(by_class, float))
    values = [as_figure(information_value(table)) if classes == 2 else None for table in tables]
    gains = [as_figure(information_gain(table)) for table in tables]
    return described(owner, shapes, values, gains, classes, counted.rows / counted.design_effect)


def too_few_rows(min_rows: int, min_class_rows: int) -> str:
    """Word the refusal of a profile that needs so many rows. Every owner hears it."""
    if max(min_rows, min_class_rows) <= 1:
        return "a class has no matched row that is not held out, so nothing ranks"
    return (
        f"too few matched rows are not held out: the policies have min_rows = {min_rows} and "
        f"min_class_rows = {min_class_rows}; merge a rare class into another with rename"
    )

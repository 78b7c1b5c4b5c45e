"""The label as class numbers: named classes, or the levels of a number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.prepare.levels import k_means
from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Floats, Ints, narrow
from vertree.core.tables.table import Column, category_finder
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.objectives import Target
from vertree.core.tree.tree import Schema

MAX_CLASSES = 10_000
_MOST_NUMBERED_CLASSES = 32
_QUANTITIES = ("number", "duration")


@dataclass(frozen=True)
class Targets:
    """The label as integers, for one fold."""

    target: Target
    classes: Ints
    """(rows,): the class or level of every row, held-out ones included."""
    residuals: Floats | None = None
    """Regression: each row's distance from its level, on the [0, 1] scale."""
    span: float = 1.0

    def spread(self, rows: Ints) -> float:
        """Regression: the sum of these rows' squared distances from their levels."""
        if self.residuals is None:
            return 0.0
        # Sorted, so that the sum does not depend on the order of the rows.
        return float(np.sort(self.residuals[rows] ** 2).sum())

    def schema(self, columns: tuple[ColumnShape, ...], train: Ints) -> Schema:
        """For growing a tree on these columns and training rows."""
        totals = np.bincount(self.classes[train], minlength=self.target.classes)
        return Schema(columns, self.target, tuple(totals.tolist()), self.spread(train), self.span)


class ClassLabels:
    """A label that names classes."""

    def __init__(self, column: Column, settings: TreeSettings) -> None:
        self._settings, self._column = settings, column
        if column.declared:
            self.names, classes = column.categories, column.values
        else:
            values, classes = np.unique(column.values, return_inverse=True)
            self.names = tuple(class_name(column, value) for value in values.tolist())
        if len(self.names) > MAX_CLASSES:
            raise InputError(
                f"the label {quoted(column.name)} has {len(self.names):,} classes; "
                f"the limit is {MAX_CLASSES:,}"
            )
        self._classes = narrow(classes, len(self.names))

    def targets(self, train: Ints) -> Targets:
        """With class weights that suit these training rows."""
        sizes = np.bincount(self._classes[train], minlength=len(self.names))
        weights = class_weights(self._settings, self.names, self._column.type.keep_case, sizes)
        return Targets(Target(weights), self._classes)


def class_finder(names: Sequence[str], keep_case: bool) -> Callable[[str], int | None]:
    """From any spelling of a class to its place in `names`."""
    return category_finder(names, keep_case)


def class_weights(
    settings: TreeSettings, names: tuple[str, ...], keep_case: bool, sizes: Ints
) -> tuple[float, ...]:
    """A weight for each class, given the (classes,) `sizes` among the training rows."""
    weights = np.ones(len(names))
    if settings.class_weight == "balanced":
        weights = sizes.sum() / np.count_nonzero(sizes) / np.maximum(sizes, 1)
    elif isinstance(settings.class_weight, dict):
        number_of = class_finder(names, keep_case)
        for name, weight in settings.class_weight.items():
            if (number := number_of(name)) is None:
                hint = suggestion(name, names)
                raise InputError(f"class_weight: there is no class {quoted(name)}; {hint}")
            weights[number] = weight
    return tuple(weights.tolist())


class NumberLabels:
    """A label that is a quantity. It is scaled to [0, 1], so that its unit stays with its owner."""

    def __init__(self, column: Column, settings: TreeSettings) -> None:
        if column.type.kind not in _QUANTITIES:
            raise InputError(
                f"regression needs numbers, and the label {quoted(column.name)} has none"
            )
        if settings.class_weight != "none":
            raise InputError(
                f"class_weight needs classes; the label {quoted(column.name)} is a number"
            )
        self._levels = settings.target_bins
        self.low = float(column.values.min())
        self.span = float(column.values.max()) - self.low or 1.0
        self._span_for_alpha = 1.0 if settings.alpha is None else self.span
        self._scaled = (column.values - self.low) / self.span

    def targets(self, train: Ints) -> Targets:
        """With levels that suit these training rows."""
        distinct, repeats = np.unique(self._scaled[train], return_counts=True)
        starts = k_means(distinct, repeats, self._levels)
        levels = distinct
        if len(starts) < len(distinct):
            levels = np.add.reduceat(distinct * repeats, starts) / np.add.reduceat(repeats, starts)
        tops, bottoms = distinct[starts[1:] - 1], distinct[starts[1:]]
        edges = np.minimum(tops / 2 + bottoms / 2, np.nextafter(bottoms, 0))
        nearest = np.searchsorted(edges, self._scaled)
        target = Target((1.0,) * len(levels), tuple(levels.tolist()))
        residuals = self._scaled - levels[nearest]
        return Targets(target, narrow(nearest, len(levels)), residuals, self._span_for_alpha)


Labels = ClassLabels | NumberLabels


def labels_of(column: Column, settings: TreeSettings) -> Labels:
    """The label as the task reads it."""
    if settings.task == "regression" or (settings.task == "auto" and _is_quantity(column)):
        return NumberLabels(column, settings)
    return ClassLabels(column, settings)


def class_name(column: Column, value: float) -> str:
    """The text of one of a label column's values."""
    if not column.ordered:
        return column.categories[int(value)]
    return column.type.text(value)


def _is_quantity(column: Column) -> bool:
    if column.type.kind not in _QUANTITIES:
        return False
    values = np.unique(column.values)
    many = min(_MOST_NUMBERED_CLASSES, max(10, len(column.values) // 2))
    return len(values) > many or bool((values % 1).any())

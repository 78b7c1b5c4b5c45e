"""The label as class numbers: named classes, or the levels of a number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.arrays import Floats, Ints, narrow
from vertree.core.bins import quantile_starts
from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.learning.tree import Target
from vertree.core.settings import TreeSettings
from vertree.core.table import Column, category_key, date_text, number_text

MAX_CLASSES = 10_000
_MOST_NUMBERED_CLASSES = 32
_ATOMS = 400


@dataclass(frozen=True)
class Coding:
    """The label, coded for one growing of a tree."""

    target: Target
    classes: Ints
    """The class or level of every row, held-out ones included."""
    residuals: Floats | None = None
    """Regression: each row's distance from its level, on the [0, 1] scale."""
    span: float = 1.0

    def spread(self, rows: Ints) -> float:
        if self.residuals is None:
            return 0.0
        # Sorted, so that the sum does not depend on the order of the rows.
        return float(np.sort(self.residuals[rows] ** 2).sum())


class ClassLabels:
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

    def code(self, train: Ints) -> Coding:
        sizes = np.bincount(self._classes[train], minlength=len(self.names))
        weights = class_weights(self._settings, self.names, self._column.type.keep_case, sizes)
        return Coding(Target(weights), self._classes)


def class_finder(names: Sequence[str], keep_case: bool) -> Callable[[str], int | None]:
    """From any spelling of a class to its place in `names`."""
    numbers = {category_key(name, keep_case): at for at, name in enumerate(names)}
    return lambda name: numbers.get(category_key(name, keep_case))


def class_weights(
    settings: TreeSettings, names: tuple[str, ...], keep_case: bool, sizes: Ints
) -> tuple[float, ...]:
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
    def __init__(self, column: Column, settings: TreeSettings) -> None:
        if column.type.kind != "number":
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

    def code(self, train: Ints) -> Coding:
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
        return Coding(target, narrow(nearest, len(levels)), residuals, self._span_for_alpha)


Labels = ClassLabels | NumberLabels


def labels_of(column: Column, settings: TreeSettings) -> Labels:
    if settings.task == "regression" or (settings.task == "auto" and _is_quantity(column)):
        return NumberLabels(column, settings)
    return ClassLabels(column, settings)


def class_name(column: Column, value: float) -> str:
    if not column.ordered:
        return column.categories[int(value)]
    return date_text(value) if column.type.kind == "date" else number_text(value)


def _is_quantity(column: Column) -> bool:
    if column.type.kind != "number":
        return False
    values = np.unique(column.values)
    many = min(_MOST_NUMBERED_CLASSES, max(10, len(column.values) // 2))
    return len(values) > many or bool((values % 1).any())


def k_means(distinct: Floats, repeats: Ints, levels: int) -> Ints:
    """Where each of at most `levels` groups with the least squared error starts in `distinct`.

    Values are first gathered into a few hundred atoms, by rank and by distance so that both a
    dense middle and a long tail are resolved. Dynamic programming then groups the atoms exactly.
    """
    starts: Ints = np.arange(len(distinct))
    if len(distinct) <= levels:
        return starts
    atoms = max(_ATOMS, levels)
    if len(distinct) > atoms:
        after_gaps = np.argsort(-np.diff(distinct), kind="stable")[: atoms // 2] + 1
        by_distance = np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], atoms // 2))
        starts = np.unique(
            np.concatenate([quantile_starts(repeats, atoms), after_gaps, by_distance])
        )
    sizes, sums = np.add.reduceat(repeats, starts), np.add.reduceat(distinct * repeats, starts)
    # cost[i, j] is the error of atoms i to j as one group, measured from atom i for precision.
    mass = np.triu(np.broadcast_to(sizes, (len(sizes), len(sizes))))
    offsets = sums / sizes - (sums / sizes)[:, None]
    drift = np.cumsum(mass * offsets, axis=1) ** 2 / np.maximum(np.cumsum(mass, axis=1), 1)
    cost = np.where(mass > 0, np.cumsum(mass * offsets**2, axis=1) - drift, np.inf)
    best, choices = cost[0], []
    for _ in range(levels - 1):
        totals = best[:-1, None] + cost[1:]
        choices.append(totals.argmin(axis=0) + 1)
        best = totals.min(axis=0)
    firsts = [len(sizes)]
    for choice in reversed(choices):
        firsts.append(int(choice[firsts[-1] - 1]))
    return starts[[0, *reversed(firsts[1:])]]

"""The label owner's label: named classes, or a quantity. Arrays cover every row of its file."""

import math
import sys
from collections.abc import Sequence

import numpy as np

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.prepare.counts import checked_counts, checked_exposures
from vertree.core.prepare.fixed_point import scale_for
from vertree.core.prepare.target_bins import k_means, without_rare
from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Floats, Ints, narrow
from vertree.core.tables.spelling import category_finder
from vertree.core.tables.table import Column, Table
from vertree.core.tree.objectives import TARGET_TOP
from vertree.core.tree.poisson import as_amounts

MAX_CLASSES = 10_000
_MOST_NUMBERED_CLASSES = 32
_WIDEST_RANGE = 1e307
"""Errors and explanations can be several times a label's range, and must still be floats."""
_NEGATIVE_AND_POSITIVE = (("0", "1"), ("false", "true"), ("no", "yes"))
QUANTITIES = ("number", "duration")


class ClassLabels:
    """A label that names classes."""

    def __init__(self, column: Column, usable: Ints, settings: TreeSettings) -> None:
        self._settings = settings
        self._column = column
        self.are_weighted = settings.weighs_classes
        if column.declared:
            self.names = column.categories
            classes = column.values[usable]
        else:
            values, classes = np.unique(column.values[usable], return_inverse=True)
            self.names = tuple(class_name(column, value) for value in values.tolist())
        if len(self.names) > MAX_CLASSES:
            raise InputError(
                f"the label {quoted(column.name)} has {len(self.names):,} classes; "
                f"the limit is {MAX_CLASSES:,}"
            )
        self.classes = narrow(np.zeros(len(column.values), np.uint8), len(self.names))
        """(rows,), and 0 for a row that is not used."""
        self.classes[usable] = classes
        if isinstance(settings.class_weight, dict):
            self.weights(usable, None)  # Refuses a misspelt class before the job begins.

    def weights(self, train: Ints, row_weights: Floats | Ints | None) -> Floats:
        """Return the (classes,) weights, given the training rows and any (rows,) row weights."""
        train_weights = None if row_weights is None else row_weights[train]
        sizes = np.bincount(self.classes[train], train_weights, len(self.names))
        return class_weights(self._settings, self.names, self._column.type.keep_case, sizes)


class NumberLabels:
    """A label that is a quantity. It is scaled to [0, 1], so that its unit stays with its owner."""

    def __init__(
        self, column: Column, usable: Ints, settings: TreeSettings, fewest: int = 1
    ) -> None:
        """Scale the `usable` rows' labels. No target bin will have under `fewest` training rows."""
        self._fewest = fewest
        if column.type.kind not in QUANTITIES:
            raise InputError(
                f"regression needs numbers, and the label {quoted(column.name)} has none"
            )
        if settings.class_weight != "none":
            raise InputError(
                f"class_weight needs classes; the label {quoted(column.name)} is a number"
            )
        values = column.values[usable]
        self._target_bins = settings.target_bins
        self.low = float(values.min())
        width = float(values.max()) - self.low or 1.0
        if width > _WIDEST_RANGE:
            raise InputError(
                f"the label {quoted(column.name)} has too wide a range to compute with, of more "
                f"than {_WIDEST_RANGE:g}; divide it by 100, or correct its extreme values"
            )
        ratios = (values - self.low) / width
        scale = scale_for(ratios, TARGET_TOP)
        self.span = width / (scale / TARGET_TOP)
        """The label is `low` at 0 and `low + span` at 1, which is `TARGET_TOP` as an integer."""
        self.integers = np.zeros(len(column.values), np.int64)
        """(rows,), and 0 for a row that is not used."""
        self.integers[usable] = np.rint(ratios * scale)
        if settings.alpha is not None and not _has_price(settings.alpha, self.span):
            raise InputError(
                f"alpha is in the squared units of the label {quoted(column.name)}, which are too "
                "large or too small to compute with; rescale the label, or leave alpha unset"
            )

    def levels(self, train: Ints) -> tuple[Ints, Ints] | None:
        """Group the training rows' targets into at most `target_bins` bins, or return None if it is
        0.

        Return the (target bins,) mean of each bin as an integer, and the (rows,) bin of every row.
        """
        if not self._target_bins:
            return None
        distinct, repeats = np.unique(self.integers[train], return_counts=True)
        starts = k_means(distinct / TARGET_TOP, repeats, self._target_bins)
        starts = without_rare(starts, distinct, repeats, self._fewest)
        bin_means = np.add.reduceat(distinct * repeats, starts) // np.add.reduceat(repeats, starts)
        edges = (distinct[starts[1:] - 1] + distinct[starts[1:]]) // 2
        return bin_means, narrow(np.searchsorted(edges, self.integers), len(bin_means))


class CountLabels(NumberLabels):
    """A label that the Poisson loss takes for a count. Without exposures, each row has 1.

    A model predicts its rate for each unit of exposure, which is what `low` and `span` scale.
    """

    def __init__(self, table: Table, usable: Ints, settings: TreeSettings) -> None:
        assert table.label is not None
        counts = checked_counts(table, usable)
        exposures = checked_exposures(table, usable)
        super().__init__(table.label, usable, settings)
        self.longest_exposure = float(exposures.max())
        exposures = exposures / self.longest_exposure
        # The longest exposure may have no count, and the scale must hold its expected one too.
        at_common_rate = math.fsum(counts / len(counts)) / math.fsum(exposures / len(counts))
        self.largest_count = max(float(counts.max()), at_common_rate) or 1.0
        """The count that is 1 on the counts' scale, as `longest_exposure` is on theirs."""
        self.low = 0.0
        self.span = self.largest_count / self.longest_exposure
        if not 1 / _WIDEST_RANGE < self.span < _WIDEST_RANGE:
            raise InputError(
                f"the label {quoted(table.label.name)} is too large or too small beside its "
                "exposure to compute with; give one of them in other units"
            )
        self.amounts = np.tile(np.array([0, 1]), (len(table), 1))
        """(rows, 2): each row's count and exposure, as core/tree/poisson.py takes them."""
        self.amounts[usable] = as_amounts(counts / self.largest_count, exposures)


Labels = ClassLabels | NumberLabels


def labels_of(table: Table, usable: Ints, settings: TreeSettings, fewest: int = 1) -> Labels:
    """Return the label of the `usable` rows, as classes or as a number according to the task.

    `fewest` is the least number of training rows in one of a number's target bins.
    """
    column = table.label
    assert column is not None
    if settings.is_poisson:
        return CountLabels(table, usable, settings)
    if table.exposure:
        raise InputError('exposure needs loss = "poisson" (--learner boost --loss poisson)')
    if is_number(column.take(usable), settings):
        return NumberLabels(column, usable, settings, fewest)
    return ClassLabels(column, usable, settings)


def is_number(label: Column, settings: TreeSettings) -> bool:
    """Say whether a job takes this label, which has no gaps, for a number and not for classes."""
    if settings.is_poisson or settings.task == "regression":
        return True
    return settings.task == "auto" and _is_quantity(label)


def looks_like_count(values: Floats | Ints) -> bool:
    """Whether a label's (rows,) whole numbers are more likely a count than the codes of classes.

    A count takes many values, or takes several and thins out towards its ends.
    """
    _, rows = np.unique(values, return_counts=True)
    return len(rows) > 10 or (len(rows) > 4 and bool(5 * rows.min() < rows.max()))


def class_weights(
    settings: TreeSettings, names: tuple[str, ...], keep_case: bool, sizes: Ints | Floats
) -> Floats:
    """A weight for each class, given the (classes,) `sizes` among the training rows."""
    weights = np.ones(len(names))
    if settings.class_weight == "balanced":
        weights = sizes.max() / np.where(sizes > 0, sizes, sizes.max())
    elif isinstance(settings.class_weight, dict):
        number_of = category_finder(names, keep_case)
        for name, weight in settings.class_weight.items():
            if (number := number_of(name)) is None:
                hint = suggestion(name, names)
                raise InputError(f"class_weight: there is no class {quoted(name)}; {hint}")
            weights[number] = weight
        if weights.max() > 1e100:  # Only their proportions count, and their sums must be floats.
            weights /= weights.max()
    return weights


def class_name(column: Column, value: float) -> str:
    """The text of one of a label column's values."""
    return column.type.text(value) if column.ordered else column.categories[int(value)]


def _has_price(alpha: float, span: float) -> bool:
    """Whether `alpha` can be brought to the scale on which a label's `span` is 1."""
    square = span * span
    return sys.float_info.min <= square < math.inf and alpha / square < math.inf


def _is_quantity(column: Column) -> bool:
    if column.type.kind not in QUANTITIES:
        return False
    values = np.unique(column.values)
    many = min(_MOST_NUMBERED_CLASSES, max(10, len(column.values) // 2))
    return len(values) > many or bool((values % 1).any())


def class_count(labels: Labels | None) -> int:
    """Return the number of classes, which is 0 for a number."""
    return len(labels.names) if isinstance(labels, ClassLabels) else 0


def positive_among(classes: Sequence[str], keep_case: bool, name: str | None) -> int | None:
    """Find the class of this `name`, or without one the obviously positive class, or else None."""
    if name is not None:
        return category_finder(classes, keep_case)(name)
    keys = [text.casefold() for text in classes]
    return keys.index(max(keys)) if tuple(sorted(keys)) in _NEGATIVE_AND_POSITIVE else None

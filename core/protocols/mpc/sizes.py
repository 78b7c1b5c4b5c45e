"""What all three parties know of a job. Every ring and every message's length follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vertree.core.crypto.masked.rings import Moduli
from vertree.core.prepare.targets import FINE_WEIGHT_BITS, TOTAL_WEIGHT_BITS
from vertree.core.tree.gradients import MEAN_WEIGHT, SMALL_MEAN_WEIGHT
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.losses import Loss, loss_for

ELEMENTS_AT_ONCE = 2**21


@dataclass(frozen=True)
class LabelFacts:
    """What the label owner tells everyone about its label."""

    classes: int
    """The number of classes, which is 0 for a number."""
    weighs_rows: bool = False
    weighs_classes: bool = False
    holds_out: bool = False
    has_light_rows: bool = False
    """Whether a single tree's row weights need `FINE_WEIGHT_BITS`."""
    positive: int | None = None
    """In boosting, the number of the class that monotone columns are about, if there is one."""
    is_count: bool = False
    """Whether the model has the Poisson loss."""
    population: int = 0
    """If the label owner's rows are a sample, the number of rows that they stand for."""
    has_small_weights: bool = False
    """Whether boosting's weights have the `SMALL_MEAN_WEIGHT`."""

    @property
    def is_weighted(self) -> bool:
        """Whether rows have weights of any kind."""
        return self.weighs_rows or self.weighs_classes

    @property
    def mean_weight(self) -> int:
        """Boosting's integer for a row of average weight. Without weights, each row weighs 1."""
        if not self.is_weighted:
            return 1
        return SMALL_MEAN_WEIGHT if self.has_small_weights else MEAN_WEIGHT

    @property
    def weight_bound(self) -> int:
        """A bound on the training rows' mean weight, to which rounding adds at most 1."""
        return self.mean_weight + 1 if self.is_weighted else 1


@dataclass(frozen=True)
class Sizes:
    """The public sizes of a job. Columns are numbered across all owners."""

    label: LabelFacts
    rows: int
    """The number of rows that the label owner brings, matched or not."""
    shapes: tuple[ColumnShape, ...]
    layout: ColumnLayout
    joins: int
    """How many lists of matches there are: one, or under a left join one for each partner."""
    min_rows: int = 0
    """The highest `min_rows` that any owner's policy sets."""
    min_class_rows: int = 0
    """The highest `min_class_rows` that any owner's policy sets."""
    kept_rows: int = 0
    """In a training, the number of rows that the join keeps, to the nearest ten."""

    @property
    def loss(self) -> Loss:
        """The loss that boosting has in this job."""
        return loss_for(self.label.classes, self.rows, "poisson" if self.label.is_count else None)

    @property
    def total_weight(self) -> int:
        """A bound on the sum of a single tree's row weights."""
        bits = FINE_WEIGHT_BITS if self.label.has_light_rows else TOTAL_WEIGHT_BITS
        return (1 << bits) - 1 if self.label.weighs_rows else self.rows

    @property
    def label_owners_columns(self) -> range:
        """The columns that the label owner has in the clear."""
        counts = self.layout.column_counts
        start = sum(counts[: self.layout.label_owner])
        return range(start, start + counts[self.layout.label_owner])

    @property
    def partners_columns(self) -> list[int]:
        """The columns that come through the hidden join."""
        in_the_clear = self.label_owners_columns
        return [column for column in range(len(self.shapes)) if column not in in_the_clear]

    @property
    def joined_ring(self) -> Moduli:
        """The ring of the (…, partners' columns) bins."""
        return Moduli(np.array([self.shapes[at].modulus for at in self.partners_columns], np.int64))

    @property
    def bins(self) -> int:
        """The number of bins in all columns together."""
        return sum(shape.bins for shape in self.shapes)


@dataclass(frozen=True)
class Bounds:
    """How large a learner's numbers can get, whatever the data. The rings are chosen by them."""

    sums: int
    """A bound on the size of any statistic's sum, over any rows."""
    numerator: int
    denominator: int
    """Bounds on the two terms of a split's merit, which is a fraction."""

    @property
    def lead(self) -> int:
        """A bound on the difference of cross products by which two merits are compared.

        A candidate that is out has its numerator lowered by one more than the bound, below 0.
        """
        return 2 * (self.numerator + 1) * self.denominator


def blocks(count: int, elements_each: int, multiple: int = 8) -> Iterator[slice]:
    """Cut `count` things into slices that are each small enough to work on.

    A slice's length is a `multiple` of 8 by default, since rows are packed eight to a byte.
    """
    step = max(1, ELEMENTS_AT_ONCE // max(elements_each, 1) // multiple) * multiple
    return (slice(start, min(start + step, count)) for start in range(0, count, step))

"""What all three parties know of a job. Every ring and every message's length follows from it."""

from collections.abc import Iterator
from dataclasses import dataclass

from vertree.core.prepare.targets import TOTAL_WEIGHT_BITS
from vertree.core.tree.histogram import ColumnShape

ELEMENTS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Task:
    """What the label owner says of its target."""

    classes: int
    """0 for a number."""
    weighs_rows: bool = False
    weighs_classes: bool = False
    holds_out: bool = False


@dataclass(frozen=True)
class Sizes:
    """Columns are numbered across all owners."""

    task: Task
    rows: int
    """The label owner's, matched or not."""
    shapes: tuple[ColumnShape, ...]
    dealt: range
    """The label owner's columns."""
    joins: int
    """The lists of matches: one for an inner join, and one for each partner for a left join."""
    min_rows: int = 0
    """The highest that any owner's policy sets."""

    @property
    def total_weight(self) -> int:
        """A bound on the sum of a single tree's row weights."""
        return 2**TOTAL_WEIGHT_BITS - 1 if self.task.weighs_rows else self.rows

    @property
    def joined(self) -> list[int]:
        """The partners' columns."""
        return [column for column in range(len(self.shapes)) if column not in self.dealt]


@dataclass(frozen=True)
class Bounds:
    """On the size of a learner's numbers, whatever the data."""

    sums: int
    """Of any statistic, over any rows."""
    numerator: int
    denominator: int
    """Of a split's merit."""

    @property
    def lead(self) -> int:
        """Of the difference of cross products that compares two merits, which may be negative."""
        return 2 * (self.numerator + 1) * self.denominator


def blocks(count: int, elements_each: int, multiple: int = 8) -> Iterator[slice]:
    """Slices of `count` things, each small enough to work on. Rows pack eight to a byte."""
    step = max(1, ELEMENTS_AT_ONCE // max(elements_each, 1) // multiple) * multiple
    return (slice(start, min(start + step, count)) for start in range(0, count, step))

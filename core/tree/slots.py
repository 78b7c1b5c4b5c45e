"""Slots: where the columns that `max_columns` keeps go, so that no shape shows which they are.

Columns that the learner splits in the same way are of one *kind*. A kind has as many slots as it
could need, each as wide as its widest column, and those that get no column stay *blank*. A column
takes the last bins of its slot, so that their bins for missing values coincide.

Trees are grown on the slots, and then put back in terms of the columns. core/fit/ranking.py says
which columns are best, and core/protocols/mpc/selection.py moves them under masks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.system.arrays import Floats, Ints, narrow, run_starts
from vertree.core.tree.boost import MAX_ALL_SUBSETS
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.tree import Node, Route, Split, assemble, shape_of

BLANK = -1
"""Stands for the column of a slot that has none. All its rows count as missing."""

_STEPS_OF_SAVING = 2**30
"""Savings are compared in so many parts of the largest, as their floats' last digits may differ."""


@dataclass(frozen=True)
class Kind:
    """Some columns, and the slots that any of them may take."""

    columns: Sequence[int]
    slots: slice
    shape: ColumnShape


class Slots:
    """The slots for the best `count` of some columns. They follow from the shapes alone."""

    def __init__(self, columns: Sequence[ColumnShape], count: int) -> None:
        self.columns = columns
        self.count = count
        by_kind: dict[tuple[int, ...], list[int]] = {}
        for column, shape in enumerate(columns):
            tries_subsets = not shape.ordered and shape.missing <= MAX_ALL_SUBSETS
            key = shape.ordered, shape.is_fine, shape.direction, tries_subsets
            by_kind.setdefault(key, []).append(column)
        self.kinds: list[Kind] = []
        self.shapes: tuple[ColumnShape, ...] = ()
        for members in by_kind.values():
            shape = replace(
                columns[members[0]],
                bins=max(columns[column].bins for column in members),
                is_complete=all(columns[column].is_complete for column in members),
            )
            first = len(self.shapes)
            self.shapes += (shape,) * min(count, len(members))
            self.kinds.append(Kind(members, slice(first, len(self.shapes)), shape))

    def filled(self, savings: Floats) -> "Choice":
        """Keep the columns with the highest (columns,) `savings`.

        Of those that saved nothing, the ones with more bins come first, and then the earlier ones.
        """
        steps = np.rint(savings.clip(0) / (savings.max() or 1) * _STEPS_OF_SAVING)
        bins = np.array([shape.bins - shape.is_complete for shape in self.columns])
        best = np.lexsort((-bins, -steps))[: self.count]
        held = np.full(len(self.shapes), BLANK)
        for kind in self.kinds:
            kept = np.intersect1d(best, kind.columns)
            held[kind.slots][: len(kept)] = kept
        return Choice(self, held)


@dataclass(frozen=True)
class Choice:
    """Which columns one model keeps."""

    slots: Slots
    held: Ints
    """(slots,): each slot's column, or `BLANK`."""

    @property
    def offsets(self) -> Ints:
        """(slots,): what is added to the bins of each slot's column. A blank's bins are all 0."""
        missing = np.array([shape.missing for shape in self.slots.columns])
        ends = np.array([shape.missing for shape in self.slots.shapes])
        return np.asarray(ends - np.where(self.held == BLANK, 0, missing[self.held]))

    def bins_of(self, by_column: Sequence[Ints]) -> list[Ints]:
        """Return each slot's (rows,) bins, from each column's."""
        blank = np.zeros_like(by_column[0])
        return [
            narrow((blank if column == BLANK else by_column[column]) + offset, shape.bins)
            for column, offset, shape in zip(
                self.held, self.offsets, self.slots.shapes, strict=True
            )
        ]

    def by_column(self, by_slot: Floats) -> Floats:
        """Turn (slots,) amounts into (columns,), with 0 for a column that is not kept."""
        amounts = np.zeros(len(self.slots.columns))
        amounts[self.held[self.held != BLANK]] = by_slot[self.held != BLANK]
        return amounts

    def in_columns(self, trees: Sequence[Node]) -> list[Node]:
        """Rewrite boosted trees that split the slots, so that they split the columns."""
        offsets = self.offsets.tolist()

        def rewritten(split: Split) -> Split:
            route = split.route
            column = int(self.held[route.column])
            offset = offsets[route.column]
            shape = self.slots.columns[column]
            seen = tuple(number - offset for number in split.seen if number >= offset)
            if shape.ordered:
                moved = tuple(max(start - offset, 0) for start in route.starts)
                return Split(Route(column, moved, route.branches), seen)
            # The number after the missing bin stands for categories that training never saw.
            branches = route.branch_of(offset + np.arange(shape.bins + 1))
            starts = run_starts(branches)
            return Split(
                Route(column, tuple(starts.tolist()), tuple(branches[starts].tolist())), seen
            )

        def rewritten_tree(root: Node) -> Node:
            nodes = root.walk()
            splits = [node.split and rewritten(node.split) for node in nodes]
            return assemble(shape_of(root), [node.sums for node in nodes], splits)

        return [*map(rewritten_tree, trees)]

"""Applying an owner's tests to its rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertree.core.model.parts import Fragment, UsedColumn
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tables.table import Column, Table, category_finder
from vertree.core.tree.tree import children_in


class Router:
    """One owner's tests, applied to the rows of its table."""

    def __init__(self, fragment: Fragment, table: Table) -> None:
        self.fragment = fragment
        self.leaves = fragment.shape.count(0)
        self._values = {
            column.name: _comparable(column, fragment.columns[column.name])
            for column in table.columns
            if column.name in fragment.columns
        }

    def branches(self, node: int, rows: Ints) -> Ints:
        """The branch that each of these rows takes at one of this owner's nodes."""
        test = self.fragment.tests[node]
        values = self._values[test.column][rows]
        if not self.fragment.columns[test.column].bins:
            above = values > (np.inf if test.threshold is None else test.threshold)
            values = np.where(np.isnan(values), 2, above)
        return np.asarray(np.array(test.branches)[values])

    def misses(self, rows: Ints) -> Flags:
        """(rows, leaves): whether one of this owner's tests on the way to the leaf fails."""
        shape = self.fragment.shape
        missed = np.zeros((len(shape), len(rows)), bool)
        for node, children in enumerate(children_in(shape)):
            below = missed[children.start : children.stop]
            below[:] = missed[node]
            if node in self.fragment.tests:
                below |= self.branches(node, rows) != np.arange(len(children))[:, None]
        return np.ascontiguousarray(missed[np.array(shape) == 0].T)


def leaves_reached(fragment: Fragment, table: Table) -> Ints:
    """Each row's leaf, for someone who holds every test and every column."""
    router = Router(fragment, table)
    waiting: dict[int, Ints] = {0: np.arange(len(table))}
    reached, leaf = np.zeros(len(table), np.int64), 0
    for node, children in enumerate(children_in(fragment.shape)):
        rows = waiting.pop(node)
        if children:
            branches = router.branches(node, rows)
            waiting |= {child: rows[branches == branch] for branch, child in enumerate(children)}
        else:
            reached[rows] = leaf
            leaf += 1
    return reached


def _comparable(column: Column, used: UsedColumn) -> NDArray[Any]:
    """An ordered column as it is, and categories as places in a test's branches."""
    if column.ordered:
        return column.values
    missing, unseen = len(used.bins), len(used.bins) + 1
    bin_of = [number for number, group in enumerate(used.bins) for _ in group]
    find = category_finder([text for group in used.bins for text in group], used.type.keep_case)
    found = [unseen if place is None else bin_of[place] for place in map(find, column.categories)]
    return np.asarray(np.array([*found, missing])[column.values])

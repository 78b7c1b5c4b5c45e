"""Applying an owner's tests to its rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertree.core.model.parts import OwnerPart, SplitTest, UsedColumn
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tables.spelling import category_finder
from vertree.core.tables.table import Column, Table
from vertree.core.tree.tree import Route, children_in

RowTest = Callable[[Ints], Ints]
"""From some rows to the branch that each takes at one node."""


@dataclass(frozen=True)
class Router:
    """One tree, with the tests that are at hand by node. Nodes with the same test share it."""

    shape: tuple[int, ...]
    tests: Mapping[int, RowTest]

    @classmethod
    def of_bins(
        cls, shape: tuple[int, ...], routes: Mapping[int, Route], bins: Sequence[Ints]
    ) -> "Router":
        """Make the router for rows whose bins are known, as in training."""

        @cache
        def test(route: Route) -> RowTest:
            column = bins[route.column]
            branches = route.branch_of(np.arange(route.starts[-1] + 1))
            return lambda rows: branches.take(column[rows], mode="clip")

        return cls(shape, {node: test(route) for node, route in routes.items()})

    @property
    def leaves(self) -> int:
        """The number of leaves."""
        return self.shape.count(0)

    def misses(self, rows: Ints) -> Flags:
        """Say for (rows, leaves) whether one of these tests on the way to the leaf fails."""
        shape = np.array(self.shape)
        tests, test_of_node = self._distinct_tests
        branches = np.zeros((len(tests) + 1, len(rows)), np.min_scalar_type(shape.max()))
        for taken, test in zip(branches, tests, strict=False):
            taken[:] = test(rows)
        missed = np.zeros((1, len(rows)), bool)
        start = 0
        by_level = []
        while len(missed):
            level = slice(start, start + len(missed))
            by_level.append(missed[shape[level] == 0])
            parents = np.repeat(np.arange(len(missed)), shape[level])
            asked = test_of_node[level][parents]
            # Another owner's node gets the spare line of zeros, which each of its children passes.
            wanted = (np.arange(len(parents)) - np.searchsorted(parents, parents)) * (asked >= 0)
            missed = missed[parents] | (branches[asked] != wanted.astype(branches.dtype)[:, None])
            start = level.stop
        return np.ascontiguousarray(np.concatenate(by_level).T)

    @cached_property
    def _distinct_tests(self) -> tuple[list[RowTest], Ints]:
        """The distinct tests, which are few even in a deep tree, and each node's test or −1."""
        places: dict[RowTest, int] = {}
        test_of_node = np.full(len(self.shape), -1)
        for node, test in self.tests.items():
            test_of_node[node] = places.setdefault(test, len(places))
        return list(places), test_of_node

    def leaves_reached(self, count: int) -> Ints:
        """Return the leaf of each of `count` rows, for someone who holds every test."""
        waiting: dict[int, Ints] = {0: np.arange(count)}
        reached = np.zeros(count, np.int64)
        leaf = 0
        for node, children in enumerate(children_in(self.shape)):
            rows = waiting.pop(node)
            if children:
                branches = self.tests[node](rows)
                waiting |= {
                    child: rows[branches == branch] for branch, child in enumerate(children)
                }
            else:
                reached[rows] = leaf
                leaf += 1
        return reached


def routers_for(part: OwnerPart, table: Table, rows: Ints | None = None) -> list[Router]:
    """Make each tree's router for these rows of a later table, or all. A row may be `ABSENT`."""
    values = {
        column.name: comparable(column, part.columns[column.name], rows)
        for column in table.columns
        if column.name in part.columns
    }

    @cache
    def test(split: SplitTest) -> RowTest:
        cells = values[split.column]
        branches = np.array(split.branches)
        if part.columns[split.column].bins:
            return lambda rows: branches[cells[rows]]
        threshold = np.inf if split.threshold is None else split.threshold
        return lambda rows: branches[np.where(np.isnan(cells[rows]), 2, cells[rows] > threshold)]

    return [
        Router(tree.shape, {node: test(split) for node, split in tree.tests.items()})
        for tree in part.trees
    ]


def comparable(column: Column, used: UsedColumn, rows: Ints | None = None) -> NDArray[Any]:
    """Return an ordered column's values, or each category's bin, then missing, then unseen."""
    values = column.values
    if rows is not None:  # `ABSENT` finds the missing value that is put at the end.
        values = np.append(values, np.nan if column.ordered else -1)[rows]
    if column.ordered:
        return values
    missing = len(used.bins)
    unseen = missing + 1
    bin_of = [number for number, group in enumerate(used.bins) for _ in group]
    find = category_finder([text for group in used.bins for text in group], used.type.keep_case)
    found = [unseen if place is None else bin_of[place] for place in map(find, column.categories)]
    return np.asarray(np.array([*found, missing])[values])

"""Applying an owner's tests to its rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertree.core.model.parts import OwnerPart, SplitTest, UsedColumn
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.table import Column, Table, category_finder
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
        """For rows whose bins are known, as in training."""

        @cache
        def test(route: Route) -> RowTest:
            column = bins[route.column]
            branches = route.branch_of(np.arange(route.starts[-1] + 1))
            return lambda rows: branches.take(column[rows], mode="clip")

        return cls(shape, {node: test(route) for node, route in routes.items()})

    @property
    def leaves(self) -> int:
        """Their number."""
        return self.shape.count(0)

    def misses(self, rows: Ints) -> Flags:
        """(rows, leaves): whether one of these tests on the way to the leaf fails."""
        shape, (tests, test_of_node) = np.array(self.shape), self._distinct_tests
        branches = np.zeros((len(tests) + 1, len(rows)), np.min_scalar_type(shape.max()))
        for own, test in zip(branches, tests, strict=False):
            own[:] = test(rows)
        missed, start, by_level = np.zeros((1, len(rows)), bool), 0, []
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
        """A deep tree has few. With them comes each node's place among them, or −1."""
        places, test_of_node = dict[RowTest, int](), np.full(len(self.shape), -1)
        for node, test in self.tests.items():
            test_of_node[node] = places.setdefault(test, len(places))
        return list(places), test_of_node

    def leaves_reached(self, count: int) -> Ints:
        """(count,): each row's leaf, for someone who holds every test."""
        waiting: dict[int, Ints] = {0: np.arange(count)}
        reached, leaf = np.zeros(count, np.int64), 0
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
    """Each tree's, for these rows of a later table or else all. A row may be `ABSENT`."""
    values = {
        column.name: comparable(column, part.columns[column.name], rows)
        for column in table.columns
        if column.name in part.columns
    }

    @cache
    def test(split: SplitTest) -> RowTest:
        own, branches = values[split.column], np.array(split.branches)
        if part.columns[split.column].bins:
            return lambda rows: branches[own[rows]]
        threshold = np.inf if split.threshold is None else split.threshold
        return lambda rows: branches[np.where(np.isnan(own[rows]), 2, own[rows] > threshold)]

    return [
        Router(tree.shape, {node: test(split) for node, split in tree.tests.items()})
        for tree in part.trees
    ]


def comparable(column: Column, used: UsedColumn, rows: Ints | None = None) -> NDArray[Any]:
    """An ordered column's values, or each category's bin. Missing and unseen follow the bins."""
    values = column.values
    if rows is not None:  # `ABSENT` finds the missing value that is put at the end.
        values = np.append(values, np.nan if column.ordered else -1)[rows]
    if column.ordered:
        return values
    missing, unseen = len(used.bins), len(used.bins) + 1
    bin_of = [number for number, group in enumerate(used.bins) for _ in group]
    find = category_finder([text for group in used.bins for text in group], used.type.keep_case)
    found = [unseen if place is None else bin_of[place] for place in map(find, column.categories)]
    return np.asarray(np.array([*found, missing])[values])


def comparable_rows(part: OwnerPart, table: Table) -> Floats:
    """(the part's columns, rows): each as `comparable` gives it."""
    found = {column.name: column for column in table.columns}
    values = [comparable(found[name], used) for name, used in part.columns.items()]
    return np.array(values, float).reshape(len(values), len(table))

"""The partners' bins of named rows, for a label owner that also sees the coordinator's histograms.

It knows each row's node and statistics. So every sum in a histogram is a linear equation in the
unknown flags "row i lies in bin b", and every tree brings new ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tree.histogram import ColumnShape
from vertree.scenarios.audit.clues import nodes_by_level
from vertree.scenarios.audit.evidence import Path, SeenNode, SeenTree
from vertree.scenarios.audit.view import View, cut_before
from vertree.wire.generated.job_pb2 import Grow, NextTree

_MOST_EQUATIONS = 2000
_MOST_COEFFICIENTS = 2**25
_PROJECTIONS = 40


@dataclass(frozen=True)
class Solved:
    """The estimated bins of one of a partner's columns."""

    shape: ColumnShape
    memberships: Floats
    """(rows, bins), for the rows of the view's table: near 1 where a row seems to lie."""

    def hint(self) -> Floats:
        """Return each row's expected bin or, for categories, its membership of the commonest."""
        if self.shape.ordered:
            return np.asarray(self.memberships[:, :-1] @ np.arange(self.shape.missing))
        return np.asarray(self.memberships[:, self.memberships.sum(axis=0).argmax()])


def solved_columns(view: View) -> list[Solved]:
    """Every partner's columns in the job's order, from the histograms of the last fold."""
    assert view.table is not None
    trees = view.evidence[-1] if view.evidence else []
    theirs = view.partners_columns
    if not (trees and theirs and trees[0].has_histograms) or trees[0].by_target_bin:
        return []
    *_, (train, _, _) = view.folds()
    column_shapes = trees[0].schema.columns
    allowed = {column: np.ones((len(train), column_shapes[column].bins), bool) for column in theirs}
    most = min(_MOST_EQUATIONS, _MOST_COEFFICIENTS // len(train))
    equations: list[Floats] = []
    sums: dict[int, list[Floats]] = {column: [] for column in theirs}
    for node, rows, branches, statistics in _nodes(view, trees):
        if node.split and node.split.route.column in allowed:
            route = node.split.route
            ahead = route.branch_of(np.arange(column_shapes[route.column].bins))
            for branch, taking in branches.items():
                allowed[route.column][taking] &= ahead == branch
        if len(equations) < most:
            equations += [*(statistics * np.isin(np.arange(len(train)), rows))]
            for column in theirs:
                table = np.zeros((len(statistics), column_shapes[column].bins))
                for (bin_number,), cell in node.columns[column].items():
                    table[:, bin_number] = cell
                sums[column] += [*table]
    matrix = np.array(equations, float)
    whitening = _whitening(matrix)
    basis = (whitening @ matrix).astype(np.float32)
    solved = []
    for column in theirs:
        memberships = np.zeros((len(view.table), column_shapes[column].bins))
        memberships[train] = _memberships(
            basis, whitening @ np.array(sums[column]), allowed[column]
        )
        solved.append(Solved(column_shapes[column], memberships))
    return solved


def _nodes(
    view: View, trees: list[SeenTree]
) -> Iterator[tuple[SeenNode, Ints, dict[int, Ints], Ints]]:
    """Each node with its rows, those of its open branches, and its tree's statistics."""
    assert view.labelled is not None
    *_, (train, received, _) = view.folds()
    by_tree = zip(cut_before(NextTree, received), view.labelled.statistics, strict=False)
    grown = (
        (messages, statistics) for messages, statistics in by_tree if cut_before(Grow, messages)
    )
    for tree, (messages, statistics) in zip(trees, grown, strict=False):
        levels = [np.zeros(len(train), np.int64), *nodes_by_level(view, messages, len(train))]
        rows: dict[Path, Ints] = {
            path: np.flatnonzero(level == place)
            for depth, level in enumerate(levels)
            for place, path in enumerate(path for path in tree.nodes if len(path) == depth)
        }
        for path, node in tree.nodes.items():
            children = ((*path, branch) for branch in range(len(node.branch_sums)))
            branches = {child[-1]: rows[child] for child in children if child in rows}
            yield node, rows[path], branches, statistics


def _whitening(matrix: Floats) -> Floats:
    """(rank, equations): turns the equations into orthonormal ones."""
    scale = 1 / np.linalg.norm(matrix, axis=1).clip(1)
    scaled = matrix * scale[:, None]
    values, vectors = np.linalg.eigh(scaled @ scaled.T)
    kept = values > 1e-12 * values[-1]
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T * scale)


def _memberships(basis: Floats, sums: Floats, allowed: Flags) -> Floats:
    """Estimate (rows, bins) memberships that fit the orthonormal equations `basis` and `sums`.

    It alternates between fitting the sums and keeping each membership from 0 to 1, or at 0 where
    the (rows, bins) flags `allowed` rule the bin out.
    """
    memberships = allowed.astype(np.float32)
    sums = sums.astype(np.float32)
    for _ in range(_PROJECTIONS):
        memberships /= memberships.sum(axis=1, keepdims=True).clip(1e-9)
        memberships = (memberships + basis.T @ (sums - basis @ memberships)).clip(0, allowed)
    return np.asarray(memberships / memberships.sum(axis=1, keepdims=True).clip(1e-9))

"""How rows get from one level to the next.

A row's *code* says where it goes. A node numbers its open children from 0, and its closed
children all have the next code, so that nobody who sees codes can tell closed children apart.
Rows that were closed earlier, or whose node does not split, carry 0.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.errors import expect
from vertree.core.system.arrays import Ints, narrow
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.tree import Node, Route, sums_of


@dataclass(frozen=True)
class Move:
    """Where the rows of one node go."""

    route: Route | None
    """It maps each bin to a code, and is None if the node has no open child."""
    rows: tuple[int, ...]
    """The size of the group with each code, as `Objective.rows` measures it."""
    open_children: int


def plan_moves(level: Sequence[Node], learner: BaseLearner) -> list[Move]:
    """Return a move for each node of a level whose splits have been decided."""
    moves = []
    for node in level:
        opened = [learner.is_open(child) for child in node.children]
        if node.split is None or not any(opened):
            moves.append(Move(None, (int(learner.objective.rows(node.sums)),), 0))
            continue
        codes = np.where(opened, np.cumsum(opened) - 1, sum(opened))
        rows = np.bincount(codes, learner.objective.rows(sums_of(node.children))).astype(int)
        moves.append(Move(node.split.route.recoded(codes.tolist()), (*rows.tolist(),), sum(opened)))
    return moves


def routes_by_node(moves: Sequence[Move]) -> dict[int, Route]:
    """The routes of the nodes that have an open child, by their place in the level."""
    return {node: move.route for node, move in enumerate(moves) if move.route}


def by_column(routes: Mapping[int, Route]) -> dict[int, dict[int, Route]]:
    """Group routes by the column that they test. The result maps a column to its routes by node."""
    grouped: dict[int, dict[int, Route]] = defaultdict(dict)
    for node, route in routes.items():
        grouped[route.column][node] = route
    return dict(grouped)


class RowPartition:
    """The node of each row within the current level. Closed rows have the number after the last."""

    def __init__(self, rows: int) -> None:
        self.nodes = 1
        self.node: Ints = np.zeros(rows, np.uint8)

    def rows_in(self, nodes: Sequence[int]) -> Ints:
        """The rows in any of these nodes, in rising order."""
        if len(nodes) <= 4:
            return np.flatnonzero(np.any([self.node == node for node in nodes], axis=0))
        wanted = np.zeros(self.nodes + 1, bool)
        wanted[list(nodes)] = True
        return np.flatnonzero(wanted.take(self.node))

    def write_codes(self, codes: Ints, routes: Mapping[int, Route], bins: Ints) -> None:
        """Fill in `codes` for the rows whose node splits on the column with these `bins`."""
        rows = self.rows_in(list(routes))
        starts = [node << 32 | start for node in sorted(routes) for start in routes[node].starts]
        branches = [branch for node in sorted(routes) for branch in routes[node].branches]
        keys = self.node[rows].astype(np.int64) << 32 | bins[rows]
        codes[rows] = np.array(branches)[np.searchsorted(starts, keys, side="right") - 1]

    def follow(self, moves: Sequence[Move], bins: Sequence[Ints], most_branches: int) -> None:
        """Go on to the next level, for someone who has every column's `bins`."""
        codes = np.zeros(len(self.node), np.min_scalar_type(most_branches))
        for column, routes in by_column(routes_by_node(moves)).items():
            self.write_codes(codes, routes, bins[column])
        self.advance(codes, [move.open_children for move in moves])

    def advance(self, codes: Ints, children: Sequence[int]) -> None:
        """Move the rows to the next level by their (rows,) `codes`.

        Node i has `children[i]` open children, and a row of it with any higher code is closed.
        """
        expect(len(children) == self.nodes, "a level's moves do not match its nodes")
        self.nodes = sum(children)
        width = max(int(codes.max()) + 1, *children)
        counts = np.array([*children, 0])
        firsts = np.cumsum(counts) - counts
        if len(counts) * width > len(codes):
            is_open = codes < counts[self.node]
            self.node = narrow(np.where(is_open, firsts[self.node] + codes, self.nodes), self.nodes)
            return
        possible_codes = np.arange(width)
        next_node = np.where(
            possible_codes < counts[:, None], firsts[:, None] + possible_codes, self.nodes
        )
        place = narrow(self.node, next_node.size) * width + narrow(codes, next_node.size)
        self.node = narrow(next_node, self.nodes).take(place)

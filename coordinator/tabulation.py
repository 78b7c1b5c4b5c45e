"""Sorting rows, in an order that only the owners know, into a single tree's leaves.

The traffic grows with the tree's depth and its distinct tests, and not with its leaves.
"""

from dataclasses import dataclass

import numpy as np

from vertree.coordinator.rounds import Owners
from vertree.core.assessment.tallies import SUBSAMPLES, ClassRows
from vertree.core.crypto.retrieval import NOTHING, PadGrid, picked
from vertree.core.crypto.secret import Secret
from vertree.core.errors import expect
from vertree.core.protocols.chunks import branch_chunks
from vertree.core.system.arrays import Ints
from vertree.core.system.bitplanes import Planes, planes_for
from vertree.core.system.progress import Progress, in_per_cent, quiet
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.tree import Node, Route, depth_of, routes_of, shape_of
from vertree.wire import convert
from vertree.wire.generated.job_pb2 import Deliver, PadQuery, PadShares, TableShares, Tabulate


@dataclass(frozen=True)
class Tabulated:
    """Rows by leaf and class. In regression their classes are the target's levels."""

    rows: ClassRows
    levels: Ints
    spread: float
    """As `errors_by_level` takes it."""


class Tabulator:
    """For one finished tree."""

    def __init__(
        self, owners: Owners, layout: ColumnLayout, root: Node, progress: Progress = quiet
    ) -> None:
        self._owners, self._label_owner, self._progress = owners, layout.label_owner, progress
        self._shape, routes = np.array(shape_of(root)), layout.by_owner(routes_of(root))
        self._test_of_node = np.full(len(self._shape), NOTHING)
        self._requests, self._tests = list[Tabulate](), 0
        for owner in owners.everyone:
            nodes_by_route = dict[Route, list[int]]()
            for node, route in routes.get(owner, {}).items():
                nodes_by_route.setdefault(route, []).append(node)
            request = Tabulate(first=self._tests)
            for nodes in nodes_by_route.values():
                request.nodes.append(nodes[0])
                self._test_of_node[nodes], self._tests = self._tests, self._tests + 1
            self._requests.append(request)

    def tabulate(self, rows: int, classes: int, is_tested: bool = False) -> Tabulated:
        """Of that many rows, by subsample if they are tested. A regression has 0 `classes`."""
        leaves, labels = self._leaves(rows)
        levels: Ints = np.zeros(1, np.int64)
        spread = 0.0
        if labels and not classes:
            levels = convert.read_int64(labels[0][1].levels, -1)
            spread = labels[0][1].spread
        truth, subsamples = np.zeros((2, rows), np.int64)
        for chunk, label in labels:
            size = chunk.stop - chunk.start
            truth[chunk] = convert.read_numbers(label.classes, size, classes or len(levels))
            if is_tested:
                subsamples[chunk] = convert.read_numbers(label.subsamples, size, SUBSAMPLES)
        return Tabulated(ClassRows.of(leaves, truth, subsamples), levels, spread)

    def deliver(self, rows: int) -> None:
        """Tell the label owner each row's leaf. It can undo their order."""
        leaves = convert.write_numbers(self._leaves(rows)[0])
        self._owners.send(self._label_owner, Deliver(padded_answers=leaves))

    def _leaves(self, rows: int) -> tuple[Ints, list[tuple[slice, TableShares]]]:
        """Each row's leaf, and what the label owner sent for each chunk."""
        owners, shape, planes = self._owners, self._shape, planes_for(int(self._shape.max()))
        owners.meter.phase = "evaluation"
        for owner, request in enumerate(self._requests):
            request.tests = self._tests
            owners.send(owner, request)
        nodes, labels = np.zeros(rows, np.int64), []
        chunks, depth = branch_chunks(rows, self._tests * planes), depth_of(shape.tolist())
        title = f"sorting {rows:,} rows into {np.count_nonzero(shape == 0):,} leaves"
        for chunk in in_per_cent(chunks, self._progress, title):
            grid = PadGrid(self._tests, planes, chunk.stop - chunk.start, len(owners.everyone))
            replies = owners.receive_all(TableShares)
            padded = [
                convert.read_planes(reply.shares, planes, len(request.nodes), grid.rows)
                for reply, request in zip(replies, self._requests, strict=True)
            ]
            nodes[chunk] = self._walk(grid, np.concatenate(padded, axis=1), depth)
            replies[self._label_owner].ClearField("shares")
            labels.append((chunk, replies[self._label_owner]))
        return (np.cumsum(shape == 0) - 1)[nodes], labels

    def _walk(self, grid: PadGrid, padded: Planes, depth: int) -> Ints:
        """(rows,): the node where each ends, from the (planes, tests, bytes) padded branches."""
        nodes, first_child = np.zeros(grid.rows, np.int64), np.cumsum([1, *self._shape])
        # A row that has reached its leaf goes on asking, or the owners would see its depth.
        for _ in range(depth):
            tests = self._test_of_node[nodes]
            branches, goes_on = picked(padded, tests) ^ self._pads(grid, tests), tests != NOTHING
            fits = (branches < self._shape[nodes])[goes_on].all()
            expect(fits, "the owners' parts are not of one tree")
            nodes = np.where(goes_on, first_child[nodes] + branches, nodes)
        return nodes

    def _pads(self, grid: PadGrid, tests: Ints) -> Ints:
        seeds = [Secret.fresh() for _ in self._owners.everyone[1:]]
        queries = [PadQuery(seed=seed.reveal()) for seed in seeds]
        queries.append(PadQuery(planes=grid.last_query(tests, seeds).tobytes()))
        replies = self._owners.ask(dict(enumerate(queries)), PadShares).values()
        lines = [
            convert.read_planes(own.shares, grid.planes, grid.width + 1, grid.rows)
            for own in replies
        ]
        return grid.fetched(tests, lines)

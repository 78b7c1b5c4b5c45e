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
from vertree.wire.tallies import read_weights


@dataclass(frozen=True)
class Tabulated:
    """Rows by leaf and class. In regression their classes are the target's bins."""

    rows: ClassRows
    levels: Ints
    """In regression, the value that stands for each bin of the target."""
    spread: float
    """In regression, how far targets lie from their bins' values, for working errors out."""


class Tabulator:
    """Sorts rows into the leaves of one finished tree, with the owners' help."""

    def __init__(
        self, owners: Owners, layout: ColumnLayout, root: Node, progress: Progress = quiet
    ) -> None:
        self._owners = owners
        self._label_owner = layout.label_owner
        self._progress = progress
        self._branch_counts = np.array(shape_of(root))
        routes = layout.by_owner(routes_of(root))
        self._test_of_node = np.full(len(self._branch_counts), NOTHING)
        self._requests = list[Tabulate]()
        self._tests = 0
        for owner in owners.everyone:
            nodes_by_route = dict[Route, list[int]]()
            for node, route in routes.get(owner, {}).items():
                nodes_by_route.setdefault(route, []).append(node)
            request = Tabulate(first=self._tests)
            for nodes in nodes_by_route.values():
                request.nodes.append(nodes[0])
                self._test_of_node[nodes] = self._tests
                self._tests += 1
            self._requests.append(request)

    def tabulate(self, rows: int, classes: int, is_tested: bool = False) -> Tabulated:
        """Sort that many rows by leaf and class, and also by subsample if they are tested.

        A regression has 0 `classes`.
        """
        leaves, labels = self._leaves(rows)
        bin_values: Ints = np.zeros(1, np.int64)
        spread = 0.0
        if labels and not classes:
            bin_values = convert.read_int64(labels[0][1].levels, -1)
            spread = labels[0][1].spread
        truth, subsamples = np.zeros((2, rows), np.int64)
        weights_by_chunk = []
        for chunk, label in labels:
            size = chunk.stop - chunk.start
            truth[chunk] = convert.read_numbers(label.classes, size, classes or len(bin_values))
            if is_tested:
                subsamples[chunk] = convert.read_numbers(label.subsamples, size, SUBSAMPLES)
            if (of_chunk := read_weights(label, np.ones(size, np.int64))) is not None:
                weights_by_chunk.append(of_chunk)
        expect(len(weights_by_chunk) in (0, len(labels)), "only some rows have weights")
        weights = np.concatenate(weights_by_chunk) if weights_by_chunk else None
        return Tabulated(ClassRows.of(leaves, truth, subsamples, weights), bin_values, spread)

    def deliver(self, rows: int) -> None:
        """Tell the label owner each row's leaf. It can undo their order."""
        leaves = convert.write_numbers(self._leaves(rows)[0])
        self._owners.send(self._label_owner, Deliver(padded_answers=leaves))

    def _leaves(self, rows: int) -> tuple[Ints, list[tuple[slice, TableShares]]]:
        """Each row's leaf as (rows,), and what the label owner sent for each chunk of rows."""
        owners = self._owners
        is_leaf = self._branch_counts == 0
        planes = planes_for(int(self._branch_counts.max()))
        owners.meter.phase = "evaluation"
        for owner, request in enumerate(self._requests):
            request.tests = self._tests
            owners.send(owner, request)
        nodes = np.zeros(rows, np.int64)
        labels = []
        chunks = branch_chunks(rows, self._tests * planes)
        depth = depth_of(self._branch_counts.tolist())
        title = f"sorting {rows:,} rows into {np.count_nonzero(is_leaf):,} leaves"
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
        return (np.cumsum(is_leaf) - 1)[nodes], labels

    def _walk(self, grid: PadGrid, padded: Planes, depth: int) -> Ints:
        """Each row's last node as (rows,), from the (planes, tests, bytes) padded branches."""
        nodes = np.zeros(grid.rows, np.int64)
        first_child = np.cumsum([1, *self._branch_counts])
        # A row that has reached its leaf goes on asking, or the owners would see its depth.
        for _ in range(depth):
            tests = self._test_of_node[nodes]
            branches = picked(padded, tests) ^ self._pads(grid, tests)
            goes_on = tests != NOTHING
            fits = (branches < self._branch_counts[nodes])[goes_on].all()
            expect(fits, "the owners' parts are not of one tree")
            nodes = np.where(goes_on, first_child[nodes] + branches, nodes)
        return nodes

    def _pads(self, grid: PadGrid, tests: Ints) -> Ints:
        """Fetch the pad of each row's test, as (rows,), without any owner learning which."""
        seeds = [Secret.fresh() for _ in self._owners.everyone[1:]]
        queries = [PadQuery(seed=seed.reveal()) for seed in seeds]
        queries.append(PadQuery(planes=grid.last_query(tests, seeds).tobytes()))
        replies = self._owners.ask(dict(enumerate(queries)), PadShares).values()
        lines = [
            convert.read_planes(reply.shares, grid.planes, grid.width + 1, grid.rows)
            for reply in replies
        ]
        return grid.fetched(tests, lines)

"""The coordinator's half of `shuffle`: it counts by itself, each column in that column's order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vertree.coordinator.half import CoordinatorHalf
from vertree.coordinator.rounds import Owners
from vertree.core.crypto.secret import Secret
from vertree.core.errors import expect
from vertree.core.protocols.shuffle import mixers, pad_of
from vertree.core.system.arrays import Ints
from vertree.core.system.bitplanes import from_planes, planes_for, to_planes
from vertree.core.system.memory import require_memory
from vertree.core.system.threads import ALL_THREADS
from vertree.core.tree.grower import Splitter
from vertree.core.tree.histogram import ColumnShape, Histogram, HistogramBuilder, Statistics
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.objectives import SquaredError
from vertree.core.tree.partition import Move, RowPartition, by_column, routes_by_node
from vertree.core.tree.splitters import Batch, HistogramSource, HistogramSplitter, LevelSums
from vertree.wire import convert
from vertree.wire.generated.shuffle_pb2 import Deal, Lists, Mix, Mixed


@dataclass(frozen=True)
class _Column:
    """Bin, statistics and node of every row, in an order that no other column shares."""

    shape: ColumnShape
    bins: Ints
    statistics: Statistics
    partition: RowPartition

    def builder(self, batch: Batch) -> HistogramBuilder:
        return HistogramBuilder(self.partition.node, batch.nodes, self.statistics)


class ShuffleCoordinator(CoordinatorHalf):
    """Holds every column, but cannot tell which of their entries are one row's."""

    def splitter(self, learner: BaseLearner) -> Splitter:
        """Collect the owners' shuffled lists."""
        columns = _ShuffledColumns(self.owners, self.layout, learner)
        return HistogramSplitter(
            learner,
            columns if columns.bin_values is None else LevelSums(columns, columns.bin_values),
        )


class _ShuffledColumns(HistogramSource):
    def __init__(self, owners: Owners, layout: ColumnLayout, learner: BaseLearner) -> None:
        self._owners = owners
        self._learner = learner
        self._mixers = mixers(layout.label_owner)
        schema = learner.schema
        self._rows = schema.rows
        self._threads = ALL_THREADS.for_rows(schema.rows)
        # As many planes as any split could need, so that lengths do not show what won.
        self._planes = planes_for(learner.most_branches)
        require_memory(
            (12 + self._planes) * schema.rows * len(schema.columns),
            "use fewer rows or columns",
        )
        owners.send(layout.label_owner, Deal(columns=layout.column_counts))
        owners.relay_parcels(layout.label_owner)
        lists = owners.receive_all(Lists)
        bins = [column for reply in lists for column in reply.bins]
        classes = lists[layout.label_owner].classes
        expect(
            len(bins) == len(classes) == len(schema.columns), "the lists do not match the columns"
        )
        self.bin_values: Ints | None = None
        """In regression, the value that stands for each bin of the target."""
        class_count = learner.objective.width
        if isinstance(learner.objective, SquaredError):
            self.bin_values = convert.read_int64(lists[layout.label_owner].levels, -1)
            class_count = len(self.bin_values)
        self._columns = [
            _Column(
                shape,
                convert.read_numbers(bins[number], schema.rows, shape.bins),
                Statistics.of_classes(
                    convert.read_numbers(classes[number], schema.rows, class_count), class_count
                ),
                RowPartition(schema.rows),
            )
            for number, shape in enumerate(schema.columns)
        ]

    def histograms(self, batch: Batch) -> Callable[[int], Histogram]:
        def histogram(number: int) -> Histogram:
            column = self._columns[number]
            return column.builder(batch).histogram(column.bins, column.shape.bins)

        return histogram

    def descend(self, moves: Sequence[Move]) -> None:
        shape = len(self._columns), self._planes, self._rows
        # bⱼ holds the codes of the rows whose node splits on column j, and zero elsewhere.
        # One mixer gets the seed of a pad, and the other every bⱼ under that pad.
        seed = Secret.fresh()
        padded = pad_of(seed, *shape)
        for number, routes in by_column(routes_by_node(moves)).items():
            column = self._columns[number]
            codes = np.zeros(self._rows, np.min_scalar_type(self._learner.most_branches))
            column.partition.write_codes(codes, routes, column.bins)
            padded[number] ^= to_planes(codes, self._planes)
        requests = (
            Mix(planes=self._planes, pad_seed=seed.reveal()),
            Mix(planes=self._planes, padded_codes=padded.tobytes()),
        )
        replies = self._owners.ask(dict(zip(self._mixers, requests, strict=True)), Mixed)
        # The two replies add up to every row's code, in every column's order.
        one, other = (convert.read_planes(reply.codes, *shape) for reply in replies.values())
        children = [move.open_children for move in moves]

        def advance(number: int) -> None:
            codes = from_planes(one[number] ^ other[number], self._rows)
            self._columns[number].partition.advance(codes, children)

        self._threads.map(advance, range(len(self._columns)))

"""The coordinator's half of `paillier`: it holds the private key, and decrypts only sums."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from vertree.coordinator.half import CoordinatorHalf
from vertree.coordinator.protocols.membership import descend_openly
from vertree.coordinator.rounds import Owners
from vertree.core.crypto.paillier.packing import Packing
from vertree.core.crypto.paillier.scheme import PrivateKey
from vertree.core.errors import expect
from vertree.core.protocols.paillier import PaillierOptions, row_chunks
from vertree.core.system.memory import require_memory
from vertree.core.tree.grower import Splitter
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.partition import Move
from vertree.core.tree.siblings import Siblings
from vertree.core.tree.splitters import Batch, HistogramSource, HistogramSplitter
from vertree.core.tree.tree import Schema
from vertree.wire import convert
from vertree.wire.generated import common_pb2
from vertree.wire.generated.common_pb2 import Sealed
from vertree.wire.generated.paillier_pb2 import Count, Key, Lanes, Sums, Tables


class PaillierCoordinator(CoordinatorHalf):
    """Makes a key for each fold, and decrypts the partners' sums into histograms."""

    def splitter(self, learner: BaseLearner) -> Splitter:
        """Relay the encrypted statistics, each chunk while the label owner encrypts the next."""
        owners = self.owners
        label_owner = self.layout.label_owner
        schema = learner.schema
        # Unlike the other sources, this one holds every column's histogram at once.
        cells = sum(min(shape.bins, schema.rows) for shape in schema.columns)
        require_memory(
            60 * cells * learner.objective.width, "lower max_bins, or use another protocol"
        )
        key = self._key
        lanes = owners.receive(label_owner, Lanes)
        fit = 0 <= learner.objective.width - lanes.count <= 1 and lanes.value_bits <= 64
        expect(lanes.count and fit, "the lanes do not fit the statistics")
        packing = Packing(key.public.bits, lanes.count, schema.rows, lanes.value_bits)
        for _ in row_chunks(schema.rows, packing.sheets):
            owners.send_all(owners.receive(label_owner, Sealed), self.layout.others)
        return HistogramSplitter(learner, _Decrypting(owners, self.layout, schema, key, packing))

    @cached_property
    def _key(self) -> PrivateKey:
        bits = PaillierOptions.of(self.settings).key_bits
        key = PrivateKey(bits)
        self.owners.send(
            self.layout.label_owner, Key(modulus=key.public.n.to_bytes(bits // 8, "little"))
        )
        return key


class _Decrypting(HistogramSource):
    def __init__(
        self,
        owners: Owners,
        layout: ColumnLayout,
        schema: Schema,
        key: PrivateKey,
        packing: Packing,
    ) -> None:
        self._owners = owners
        self._layout = layout
        self._schema = schema
        self._key = key
        self._packing = packing
        self._moves: Sequence[Move] = ()
        self._above: list[Histogram] = []
        self._level = range(1)

    def histograms(self, batch: Batch) -> Callable[[int], Histogram]:
        is_whole_level = batch.nodes == self._level
        if is_whole_level and self._above:
            siblings = Siblings(self._moves)
            columns = list(map(siblings.complete, self._above, self._count(siblings.to_count)))
        else:
            columns = self._count(batch.nodes)
        # A level that needs batches is too large to keep for subtracting from.
        self._above = columns if is_whole_level else []
        return columns.__getitem__

    def descend(self, moves: Sequence[Move]) -> None:
        descend_openly(self._owners, self._layout, moves)
        self._moves = moves
        self._level = range(sum(move.open_children for move in moves))

    def _count(self, groups: Sequence[int]) -> list[Histogram]:
        owners = self._owners
        schema = self._schema
        owners.send_all(Count(groups=groups))
        histograms: list[Histogram] = []
        for owner in owners.everyone:
            shapes = schema.columns[len(histograms) :][: self._layout.column_counts[owner]]
            if owner == self._layout.label_owner:
                columns = owners.receive(owner, Tables).columns
                histograms += _read(columns, len(groups), shapes, len(schema.totals))
            else:
                histograms += self._decrypt(owners.receive(owner, Sums), len(groups), shapes)
        return histograms

    def _decrypt(self, sums: Sums, groups: int, shapes: Sequence[ColumnShape]) -> list[Histogram]:
        if not (cells := _read(sums.cells, groups, shapes, width=1)):
            return []
        cell_rows = np.concatenate([histogram.sums[0] for histogram in cells])
        counts = self._packing.decode(self._key.decrypt(sums.bundles), cell_rows)
        if not self._packing.value_bits:  # The first class has the rows that the others leave.
            counts = np.vstack([cell_rows - counts.sum(axis=0), counts])
        elif len(counts) < len(self._schema.totals):
            counts = np.vstack([counts, cell_rows])
        columns = np.split(
            counts, np.cumsum([len(histogram.node) for histogram in cells[:-1]]), axis=1
        )
        return [
            replace(histogram, sums=found).where(np.asarray(found.any(axis=0)))
            for histogram, found in zip(cells, columns, strict=True)
        ]


def _read(
    columns: Sequence[common_pb2.Histogram], groups: int, shapes: Sequence[ColumnShape], width: int
) -> list[Histogram]:
    expect(len(columns) == len(shapes), "the histograms do not match the columns")
    return [
        convert.read_histogram(column, groups, shape.bins, width)
        for column, shape in zip(columns, shapes, strict=True)
    ]

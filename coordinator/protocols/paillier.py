"""The coordinator's half of `paillier`: it holds the private key, and decrypts only sums."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from google.protobuf.message import Message

from vertree.coordinator.layout import ColumnLayout
from vertree.coordinator.protocols.membership import descent
from vertree.coordinator.rounds import Owners
from vertree.core.crypto.paillier.packing import Packing
from vertree.core.crypto.paillier.scheme import PrivateKey
from vertree.core.errors import expect
from vertree.core.settings.training import JobSettings
from vertree.core.system.memory import require_memory
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.grower import Batch
from vertree.core.tree.histogram import ColumnShape, Histogram
from vertree.core.tree.learners import Learner
from vertree.core.tree.partition import Move
from vertree.core.tree.siblings import Siblings
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Descent, Sealed
from vertree.wire.generated.paillier_pb2 import Count, Encrypt, Store, Sums, Tables

CIPHERTEXTS_AT_ONCE = 2**14


class PaillierSource:
    def __init__(self, owners: Owners, layout: ColumnLayout, learner: Learner) -> None:
        assert isinstance(owners.terms.task, JobSettings)
        self._owners, self._layout, self._learner = owners, layout, learner
        bits, schema = owners.terms.task.key_bits, learner.schema
        # Unlike the other sources, this one holds every column's table at once.
        cells = sum(min(shape.bins, schema.rows) for shape in schema.columns)
        require_memory(
            60 * cells * schema.target.classes, "lower max_bins, or use protocol shuffle"
        )
        self._key = PrivateKey(bits)
        self._packing = Packing(bits, schema.target.classes, schema.rows)
        self._descent: Descent | None = None
        self._moves: Sequence[Move] = ()
        self._tables: list[Histogram] = []
        self._level = range(1)
        self._relay_labels()

    def candidates(self, batch: Batch) -> list[Candidates]:
        is_whole_level = batch.nodes == self._level
        if is_whole_level and self._tables:
            siblings = Siblings(self._moves)
            tables = list(map(siblings.complete, self._tables, self._count(siblings.to_count)))
        else:
            tables = self._count(batch.nodes)
        # A level that needs batches is too large to keep for subtracting from.
        self._tables = tables if is_whole_level else []
        learner, search = self._learner, self._learner.search(batch.totals)
        for column, table in enumerate(tables):
            self._owners.witness(column, table)
            expect(batch.matches(table), "an owner's sums do not add up to the nodes' counts")
        columns = zip(tables, learner.schema.columns, strict=True)
        return [learner.propose(search, table, shape) for table, shape in columns]

    def descend(self, moves: Sequence[Move]) -> None:
        self._descent, self._moves = descent(self._owners, self._layout, moves), moves
        self._level = range(sum(move.open_children for move in moves))

    def _relay_labels(self) -> None:
        """While the label owner encrypts one chunk, the others take in the one before."""
        label_owner, rows = self._layout.label_owner, self._packing.rows
        modulus = self._key.public.n.to_bytes(self._packing.key_bits // 8, "little")
        step = max(1, CIPHERTEXTS_AT_ONCE // self._packing.sheets)
        requests: dict[int, Message] = {}
        for start in range(0, rows, step):
            requests[label_owner] = Encrypt(modulus=modulus, rows=min(step, rows - start))
            reply = self._owners.exchange(requests)[label_owner]
            sealed = self._owners.read(label_owner, reply, Sealed)
            requests = dict.fromkeys(self._layout.others, Store(ciphertexts=sealed))
        self._owners.exchange(requests)

    def _count(self, groups: Sequence[int]) -> list[Histogram]:
        owners, schema = self._owners, self._learner.schema
        request, self._descent = Count(descent=self._descent, groups=groups), None
        tables: list[Histogram] = []
        for owner, reply in owners.exchange(dict.fromkeys(owners.everyone, request)).items():
            shapes = schema.columns[len(tables) :][: self._layout.column_counts[owner]]
            if owner == self._layout.label_owner:
                columns = owners.read(owner, reply, Tables).columns
                expect(len(columns) == len(shapes), "the tables do not match the columns")
                for column, shape in zip(columns, shapes, strict=True):
                    tables.append(
                        convert.read_histogram(
                            column, len(groups), shape.bins, schema.target.classes
                        )
                    )
            elif shapes:
                tables += self._decrypt(owners.read(owner, reply, Sums), len(groups), shapes)
        return tables

    def _decrypt(self, sums: Sums, groups: int, shapes: Sequence[ColumnShape]) -> list[Histogram]:
        expect(len(sums.cells) == len(shapes), "the sums do not match the columns")
        cells = [
            convert.read_histogram(column, groups, shape.bins, classes=1)
            for column, shape in zip(sums.cells, shapes, strict=True)
        ]
        cell_rows = np.concatenate([table.counts[0] for table in cells])
        counts = self._packing.decode(self._key.decrypt(sums.bundles), cell_rows)
        columns = np.split(counts, np.cumsum([len(table.node) for table in cells[:-1]]), axis=1)
        return [replace(table, counts=own) for table, own in zip(cells, columns, strict=True)]

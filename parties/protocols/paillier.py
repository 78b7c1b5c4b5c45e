"""An owner's half of `paillier`: the other owners add up labels that they cannot read.

The label owner seals its ciphertexts to them, because the coordinator holds the private key.
Node membership goes to all owners, and count tables to the coordinator.
"""

from collections.abc import Sequence

import numpy as np

from vertree.core.crypto.agreement import Keys
from vertree.core.crypto.paillier import scheme as paillier
from vertree.core.crypto.paillier.modular import Arithmetic, Residues
from vertree.core.crypto.paillier.packing import Packing
from vertree.core.errors import expect
from vertree.core.system.arrays import Ints
from vertree.core.system.memory import require_memory
from vertree.core.tree.histogram import HistogramBuilder
from vertree.parties.half import Growth, Half
from vertree.parties.protocols.membership import Membership
from vertree.parties.steps import Handlers, Order
from vertree.wire import convert
from vertree.wire.envelopes import seal, unseal
from vertree.wire.generated.common_pb2 import Done, Partition, Sealed
from vertree.wire.generated.job_pb2 import Prepare
from vertree.wire.generated.paillier_pb2 import Ciphertexts, Count, Encrypt, Store, Sums, Tables

_LIGHTER = "use protocol shuffle, or fewer rows or classes"


class PaillierHalf(Half):
    def __init__(self, growth: Growth) -> None:
        super().__init__(growth)
        self._membership = Membership(growth)
        self._rows_done = 0

    @staticmethod
    def order(keys: Keys) -> Order:
        first = Encrypt if keys.has_label else Store
        return {
            Prepare: {first},
            first: {first, Count},
            Count: {Count, Partition},
            Partition: {Count},
        }

    def handlers(self) -> Handlers:
        return {
            Encrypt: self._encrypt,
            Store: self._store,
            Count: self._count if self.growth.keys.has_label else self._sum,
            Partition: self._membership.partition,
        }

    def _encrypt(self, request: Encrypt) -> Sealed:
        growth, target = self.growth, self.growth.binned.label.target
        if not self._rows_done:
            self._use_key(request.modulus, target.classes)
            plaintexts, uses = self._packing.plaintexts(), growth.rows * self._packing.sheets
            require_memory(3 * paillier.TABLE_BYTES, _LIGHTER)
            self._encryptor = paillier.Encryptor(self._key, plaintexts, uses, growth.threads(1))
        subject, rows = self._next_rows(request.rows)
        ciphertexts = Ciphertexts(
            modulus=self._key.n.to_bytes(self._key.bits // 8, "little"),
            classes=target.classes,
            ciphertexts=self._encryptor.encrypt(self._packing.encode(growth.binned.classes[rows])),
        )
        if rows.stop == growth.rows:
            del self._encryptor
        return seal(growth.keys.group, subject, ciphertexts)

    def _store(self, request: Store) -> Done:
        growth = self.growth
        sent = unseal(growth.keys.group, self._subject, request.ciphertexts, Ciphertexts)
        if not self._rows_done:
            self._use_key(sent.modulus, sent.classes)
            self._arithmetic = self._key.arithmetic(growth.threads(growth.keys.owners - 1))
            each = (self._packing.sheets + 3) * growth.rows * self._key.bits / 3
            require_memory(each * growth.neighbours(growth.keys.owners - 1), _LIGHTER)
            one = self._arithmetic.of([1])
            self._sheets = np.empty((self._packing.sheets, growth.rows, *one.shape[1:]), one.dtype)
        ciphertexts, sheets = self._arithmetic.load(sent.ciphertexts), len(self._sheets)
        _, rows = self._next_rows(len(ciphertexts) // sheets)
        for number, sheet in enumerate(self._sheets):
            sheet[rows] = ciphertexts[number::sheets]
        return Done()

    def _count(self, request: Count) -> Tables:
        """The label owner has no need to encrypt what the coordinator would decrypt."""
        binned, groups = self.growth.binned, range(len(request.groups))
        counter = HistogramBuilder(
            self._places(request), groups, binned.classes, self._packing.classes
        )
        tables = map(counter.table, binned.bins, (shape.bins for shape in binned.shapes))
        return Tables(columns=map(convert.write_histogram, tables))

    def _sum(self, request: Count) -> Sums:
        binned, groups, place = self.growth.binned, len(request.groups), self._places(request)
        if not binned.bins:
            return Sums()
        counter = HistogramBuilder(place, range(groups), np.zeros(len(place), np.uint8), 1)
        cells = [*map(counter.table, binned.bins, (shape.bins for shape in binned.shapes))]
        layout = self._packing.bundles(np.concatenate([table.counts[0] for table in cells]))
        rows, bundles = np.flatnonzero(place < groups), []
        for sheet in self._sheets:
            sums = _sums_by_cell(self._arithmetic, sheet, rows, place, binned.bins)
            packed = paillier.bundled(self._arithmetic, sums, *layout)
            bundles.append(paillier.export(self._key, self._arithmetic, packed))
        return Sums(cells=map(convert.write_histogram, cells), bundles=b"".join(bundles))

    def _places(self, request: Count) -> Ints:
        """Each row's group, by its place in the request. Other rows come after the last."""
        expect(self._rows_done == self.growth.rows, "counting began before all labels were sent")
        if request.HasField("descent"):
            self._membership.follow(request.descent)
        group, groups = self._membership.groups()
        wanted = list(request.groups)
        expect(
            len(set(wanted)) == len(wanted) and max(wanted, default=groups) < groups,
            "unknown groups",
        )
        places = np.full(groups + 1, len(wanted))
        places[wanted] = np.arange(len(wanted))
        return places[group]

    def _use_key(self, modulus: bytes, classes: int) -> None:
        self._key = paillier.PublicKey(int.from_bytes(modulus, "little"))
        expect(self._key.bits == self.growth.settings.key_bits, "the key is not of the agreed size")
        expect(classes > 1, "a single class needs no counting")
        self._packing = Packing(self._key.bits, classes, self.growth.rows)

    def _next_rows(self, count: int) -> tuple[str, slice]:
        subject, rows = self._subject, slice(self._rows_done, self._rows_done + count)
        expect(rows.start < rows.stop <= self.growth.rows, "rows beyond the last were asked for")
        self._rows_done = rows.stop
        return subject, rows

    @property
    def _subject(self) -> str:
        return f"ciphertexts, {self.growth.name}, from row {self._rows_done}"


def _sums_by_cell(
    arithmetic: Arithmetic, labels: Residues, rows: Ints, node: Ints, columns: Sequence[Ints]
) -> Residues:
    """The encrypted sum of each cell that holds any of `rows`: by column, then node, then bin.

    Columns go in pairs. Summing their joint cells first adds each row once instead of twice.
    """
    sums = []
    for start in range(0, len(columns), 2):
        pair = [bins[rows] for bins in columns[start : start + 2]]
        keys = (node[rows], *pair)
        sizes = [int(key.max(initial=0)) + 1 for key in keys]
        cells, joint = arithmetic.products(labels, rows, np.ravel_multi_index(keys, sizes))
        cell_node, *cell_bins = np.unravel_index(cells, sizes)
        for bins, size in zip(cell_bins, sizes[1:], strict=True):
            sums.append(
                arithmetic.products(joint, np.arange(len(joint)), cell_node * size + bins)[1]
            )
    return np.concatenate(sums)

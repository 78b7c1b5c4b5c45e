"""An owner's half of `paillier`: the other owners add up labels that they cannot read.

The label owner seals its ciphertexts to them, because the coordinator holds the private key.
Node membership goes to all owners, and histograms to the coordinator.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from google.protobuf.message import Message

from vertree.core.crypto.paillier import scheme
from vertree.core.crypto.paillier.modular import Arithmetic, Residues
from vertree.core.crypto.paillier.packing import Packing
from vertree.core.crypto.paillier.scheme import TABLE_BYTES, Encryptor, PublicKey
from vertree.core.errors import expect
from vertree.core.prepare.targets import Targets
from vertree.core.protocols.paillier import PaillierOptions, row_chunks
from vertree.core.system.arrays import Ints
from vertree.core.system.memory import require_memory
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.histogram import Histogram, HistogramBuilder, Statistics
from vertree.parties.half import OwnerFold, OwnerHalf
from vertree.parties.protocols.membership import Membership
from vertree.wire import convert
from vertree.wire.generated.paillier_pb2 import (
    Ciphertexts,
    Count,
    Key,
    Lanes,
    Sums,
    Tables,
)

_LIGHTER = "use another protocol, or fewer rows or classes"


@dataclass(frozen=True)
class _EncryptedLabels:
    key: PublicKey
    packing: Packing
    arithmetic: Arithmetic
    sheets: Residues
    """The ciphertexts, as (sheets, rows, …). A row needs several if its lanes are many."""


class PaillierOwner(OwnerHalf):
    """Counts its own columns: the label owner in the clear, and the others under encryption."""

    def __init__(self, fold: OwnerFold) -> None:
        super().__init__(fold)
        self._encryptor: Encryptor | None = None
        """The label owner makes it for the fold's first tree, and its table serves the rest."""

    def grow(self, name: str, targets: Targets | None) -> None:
        """Send or take in the encrypted statistics, and then add up each level."""
        count: Callable[[Ints, int], Message]
        if targets:
            self._send_labels(name, targets.statistics)
            count = partial(self._count, targets.statistics)
        else:
            count = partial(self._sum, self._receive_labels(name))
        membership = Membership(self.fold, name)
        while True:
            for request in self.channel.each(Count):
                self.channel.send(count(_places(membership, request), len(request.groups)))
            if not membership.descend():
                return

    @cached_property
    def _modulus(self) -> bytes:
        return self.channel.receive(Key).modulus

    def _send_labels(self, name: str, statistics: Statistics) -> None:
        fold = self.fold
        lanes = _lanes(statistics)
        key, packing = self._key_and_packing(self._modulus, lanes)
        self.channel.send(lanes)
        if self._encryptor is None:
            require_memory(3 * TABLE_BYTES, _LIGHTER)
            tree = fold.settings.tree
            trees = BoostOptions.of(tree).trees if tree.is_boosting else 1
            self._encryptor = Encryptor(
                key, trees * fold.rows * packing.sheets, fold.job.threads(1)
            )
        for rows in row_chunks(fold.rows, packing.sheets):
            chunk_statistics = statistics.take(rows)
            if chunk_statistics.classes is not None and not lanes.value_bits:
                # The first class needs no lane, since each cell's number of rows is known.
                encoded = packing.encode_ones(chunk_statistics.classes.astype(np.int64) - 1)
            else:
                encoded = packing.encode(chunk_statistics.dense()[: lanes.count])
            chunk = Ciphertexts(
                modulus=self._modulus, lanes=lanes, ciphertexts=self._encryptor.encrypt(*encoded)
            )
            self.channel.send_sealed(self.keys.group, _subject(name, rows.start), chunk)

    def _receive_labels(self, name: str) -> _EncryptedLabels:
        def chunk_from(row: int) -> Ciphertexts:
            return self.channel.receive_sealed(self.keys.group, _subject(name, row), Ciphertexts)

        fold = self.fold
        partners = self.keys.owners - 1
        first = chunk_from(0)
        key, packing = self._key_and_packing(first.modulus, first.lanes)
        arithmetic = key.arithmetic(fold.job.threads(partners))
        partner_bytes = (packing.sheets + 3) * fold.rows * key.bits / 3
        require_memory(partner_bytes * fold.job.neighbours(partners), _LIGHTER)
        one = arithmetic.of([1])
        sheets = np.empty((packing.sheets, fold.rows, *one.shape[1:]), one.dtype)
        for rows in row_chunks(fold.rows, packing.sheets):
            chunk = chunk_from(rows.start) if rows.start else first
            ciphertexts = arithmetic.load(chunk.ciphertexts)
            due = (rows.stop - rows.start) * packing.sheets
            expect(len(ciphertexts) == due, "the ciphertexts do not match the rows")
            for number, sheet in enumerate(sheets):
                sheet[rows] = ciphertexts[number :: packing.sheets]
        return _EncryptedLabels(key, packing, arithmetic, sheets)

    def _count(self, statistics: Statistics, place: Ints, groups: int) -> Tables:
        """The label owner's histograms, in the clear, since the coordinator would decrypt them."""
        builder = HistogramBuilder(place, range(groups), statistics)
        return Tables(columns=map(convert.write_histogram, self._histograms(builder)))

    def _sum(self, labels: _EncryptedLabels, place: Ints, groups: int) -> Sums:
        """A partner's histograms: each cell's number of rows, and its encrypted sums."""
        columns = self.fold.binned.bins
        arithmetic = labels.arithmetic
        if not columns:
            return Sums()
        one_class = Statistics.of_classes(np.zeros(len(place), np.uint8), 1)
        cells = self._histograms(HistogramBuilder(place, range(groups), one_class))
        layout = labels.packing.bundles(np.concatenate([histogram.sums[0] for histogram in cells]))
        rows = np.flatnonzero(place < groups)
        bundles = []
        for sheet in labels.sheets:
            sums = _sums_by_cell(arithmetic, sheet, rows, place, columns)
            packed = scheme.bundled(arithmetic, sums, *layout)
            bundles.append(scheme.export(labels.key, arithmetic, packed))
        return Sums(cells=map(convert.write_histogram, cells), bundles=b"".join(bundles))

    def _histograms(self, builder: HistogramBuilder) -> list[Histogram]:
        binned = self.fold.binned
        return [*map(builder.histogram, binned.bins, (shape.bins for shape in binned.shapes))]

    def _key_and_packing(self, modulus: bytes, lanes: Lanes) -> tuple[PublicKey, Packing]:
        key = PublicKey(int.from_bytes(modulus, "little"))
        agreed = PaillierOptions.of(self.fold.settings).key_bits
        expect(key.bits == agreed, "the key is not of the agreed size")
        expect(lanes.count and lanes.value_bits <= 64, "the lanes have no possible size")
        return key, Packing(key.bits, lanes.count, self.fold.rows, lanes.value_bits)


def _lanes(statistics: Statistics) -> Lanes:
    if not len(statistics.amounts):
        return Lanes(count=statistics.class_count - 1)
    # In whole bytes, so that the size says little about the numbers.
    bits = int(np.abs(statistics.amounts).max()).bit_length() + 1
    return Lanes(count=statistics.width - statistics.counted, value_bits=-(-bits // 8) * 8)


def _subject(name: str, first_row: int) -> str:
    return f"ciphertexts, {name}, from row {first_row}"


def _places(membership: Membership, request: Count) -> Ints:
    """The place of each row's group in the request, as (rows,). Others come after the last."""
    group, groups = membership.groups()
    wanted = list(request.groups)
    is_known = len(set(wanted)) == len(wanted) and max(wanted, default=groups) < groups
    expect(is_known, "unknown groups were asked for")
    places = np.full(groups + 1, len(wanted))
    places[wanted] = np.arange(len(wanted))
    return places[group]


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

"""Which rows are in which node. Under `plain` and `paillier`, every owner learns this."""

import numpy as np

from vertree.core.errors import expect
from vertree.core.system.arrays import Ints
from vertree.core.tree.partition import RowPartition, by_column
from vertree.parties.half import OwnerFold
from vertree.wire import convert
from vertree.wire.envelopes import unseal
from vertree.wire.generated.common_pb2 import Codes, Descent, Partition


class Membership:
    """An owner's copy of the rows' nodes, for one tree."""

    def __init__(self, fold: OwnerFold, name: str) -> None:
        self._fold = fold
        self._name = name
        self._level = 0
        self.partition = RowPartition(fold.rows)
        self._above: Ints = self.partition.node
        self._nodes_above = 0

    def descend(self) -> bool:
        """Go on to the next level if the coordinator does, and say whether it did."""
        channel = self._fold.job.channel
        if channel.next_is(Partition):
            codes = self._own_codes(channel.receive(Partition))
            channel.send_sealed(self._fold.job.keys.group, self._subject, codes)
        elif not channel.next_is(Descent):
            return False
        self._follow(channel.receive(Descent))
        return True

    def _own_codes(self, request: Partition) -> Codes:
        """The branch of each row in the nodes that split on this owner's columns."""
        binned = self._fold.binned
        partition = self.partition
        routes = convert.read_routes(request.routes, partition.nodes, binned.shapes)
        highest = max((max(route.branches) for route in routes.values()), default=0)
        codes = np.zeros(self._fold.rows, np.min_scalar_type(highest))
        for column, column_routes in by_column(routes).items():
            partition.write_codes(codes, column_routes, binned.bins[column])
        return Codes(
            nodes=routes, codes=convert.write_numbers(codes[partition.rows_in(list(routes))])
        )

    def _follow(self, descent: Descent) -> None:
        fold = self._fold
        partition = self.partition
        fold.check_level(self._level + 1)
        expect(0 < sum(descent.open_children) <= fold.rows, "a level has more nodes than rows")
        codes: Ints = np.zeros(fold.rows, np.uint8)
        for sealed in descent.codes:
            told = unseal(fold.job.keys.group, self._subject, sealed, Codes)
            rows = partition.rows_in(list(told.nodes))
            told_codes = convert.read_numbers(told.codes, len(rows), convert.ANY_SIZE)
            codes = codes.astype(np.promote_types(codes.dtype, told_codes.dtype), copy=False)
            codes[rows] = told_codes
        self._above = partition.node
        self._nodes_above = partition.nodes
        partition.advance(codes, list(descent.open_children))
        self._level += 1

    def groups(self) -> tuple[Ints, int]:
        """Each row's group as (rows,), and the number of groups. See `Count` in paillier.proto."""
        node = self.partition.node.astype(np.int64)
        nodes = self.partition.nodes
        return np.where(node < nodes, node, node + self._above), nodes + self._nodes_above

    @property
    def _subject(self) -> str:
        return f"codes, {self._name}, level {self._level}"

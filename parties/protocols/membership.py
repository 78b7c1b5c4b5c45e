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
        self._fold, self._name, self._level = fold, name, 0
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
        """Where the rows go in the nodes that this owner won."""
        binned, partition = self._fold.binned, self.partition
        routes = convert.read_routes(request.routes, partition.nodes, binned.shapes)
        highest = max((max(route.branches) for route in routes.values()), default=0)
        codes = np.zeros(self._fold.rows, np.min_scalar_type(highest))
        for column, own in by_column(routes).items():
            partition.write_codes(codes, own, binned.bins[column])
        return Codes(
            nodes=routes, codes=convert.write_numbers(codes[partition.rows_in(list(routes))])
        )

    def _follow(self, descent: Descent) -> None:
        fold, partition = self._fold, self.partition
        fold.check_level(self._level + 1)
        expect(0 < sum(descent.open_children) <= fold.rows, "a level has more nodes than rows")
        codes: Ints = np.zeros(fold.rows, np.uint8)
        for sealed in descent.codes:
            told = unseal(fold.job.keys.group, self._subject, sealed, Codes)
            rows = partition.rows_in(list(told.nodes))
            own = convert.read_numbers(told.codes, len(rows), convert.ANY_SIZE)
            codes = codes.astype(np.promote_types(codes.dtype, own.dtype), copy=False)
            codes[rows] = own
        self._above, self._nodes_above = partition.node, partition.nodes
        partition.advance(codes, list(descent.open_children))
        self._level += 1

    def groups(self) -> tuple[Ints, int]:
        """Each row's group, and how many there are, as `Count` in paillier.proto numbers them."""
        node, nodes = self.partition.node.astype(np.int64), self.partition.nodes
        return np.where(node < nodes, node, node + self._above), nodes + self._nodes_above

    @property
    def _subject(self) -> str:
        return f"codes, {self._name}, level {self._level}"

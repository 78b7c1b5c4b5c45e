"""Which rows are in which node. Under `plain` and `paillier`, every owner learns this."""

import numpy as np

from vertree.core.errors import expect
from vertree.core.system.arrays import Ints
from vertree.core.tree.partition import RowPartition, by_column
from vertree.parties.half import Growth
from vertree.wire import convert
from vertree.wire.envelopes import seal, unseal
from vertree.wire.generated.common_pb2 import Codes, Descent, Partition, Sealed


class Membership:
    def __init__(self, growth: Growth) -> None:
        self._growth, self._level = growth, 0
        self.positions = RowPartition(growth.rows)
        self._above: Ints = self.positions.node
        self._nodes_above = 0

    def partition(self, request: Partition) -> Sealed:
        """Tell the other owners where the rows go in the nodes that this one won."""
        binned, positions = self._growth.binned, self.positions
        routes = convert.read_routes(request.routes, positions.nodes, binned.shapes)
        highest = max((max(route.branches) for route in routes.values()), default=0)
        codes = np.zeros(self._growth.rows, np.min_scalar_type(highest))
        for column, own in by_column(routes).items():
            positions.write_codes(codes, own, binned.bins[column])
        numbers = convert.write_numbers(codes[positions.rows_in(list(routes))])
        return seal(self._growth.keys.group, self._subject, Codes(nodes=routes, codes=numbers))

    def follow(self, descent: Descent) -> None:
        growth, positions = self._growth, self.positions
        growth.check_level(self._level + 1)
        expect(0 < sum(descent.open_children) <= growth.rows, "a level has more nodes than rows")
        codes: Ints = np.zeros(growth.rows, np.uint8)
        for sealed in descent.codes:
            told = unseal(growth.keys.group, self._subject, sealed, Codes)
            rows = positions.rows_in(list(told.nodes))
            own = convert.read_numbers(told.codes, len(rows))
            codes = codes.astype(np.promote_types(codes.dtype, own.dtype), copy=False)
            codes[rows] = own
        self._above, self._nodes_above = positions.node, positions.nodes
        positions.advance(codes, list(descent.open_children))
        self._level += 1

    def groups(self) -> tuple[Ints, int]:
        """Each row's group, and how many there are, as `Count` in paillier.proto numbers them."""
        node, nodes = self.positions.node.astype(np.int64), self.positions.nodes
        return np.where(node < nodes, node, node + self._above), nodes + self._nodes_above

    @property
    def _subject(self) -> str:
        return f"codes, {self._growth.name}, level {self._level}"

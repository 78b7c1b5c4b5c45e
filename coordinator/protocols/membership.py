"""Under `plain` and `paillier`, the winners tell all owners where the rows go."""

from collections.abc import Sequence

from vertree.coordinator.rounds import Owners
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.partition import Move, routes_by_node
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Descent, Partition, Sealed


def descend_openly(owners: Owners, layout: ColumnLayout, moves: Sequence[Move]) -> None:
    """Collect the winners' sealed codes, and pass them to every owner."""
    routes = layout.by_owner(routes_by_node(moves))
    requests = {
        owner: Partition(routes=convert.write_routes(owner_routes))
        for owner, owner_routes in routes.items()
    }
    codes = owners.ask(requests, Sealed).values()
    owners.send_all(Descent(open_children=[move.open_children for move in moves], codes=codes))

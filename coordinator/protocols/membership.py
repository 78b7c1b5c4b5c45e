"""Under `plain` and `paillier`, the winners tell all owners where the rows go."""

from collections.abc import Sequence

from vertree.coordinator.layout import ColumnLayout
from vertree.coordinator.rounds import Owners
from vertree.core.tree.partition import Move, routes_by_node
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Descent, Partition, Sealed


def descent(owners: Owners, layout: ColumnLayout, moves: Sequence[Move]) -> Descent:
    """Collect the winners' sealed codes, to go out with the next level's first request."""
    routes = layout.by_owner(routes_by_node(moves))
    requests = {owner: Partition(routes=convert.write_routes(own)) for owner, own in routes.items()}
    codes = owners.ask(requests, Sealed).values()
    return Descent(open_children=[move.open_children for move in moves], codes=codes)

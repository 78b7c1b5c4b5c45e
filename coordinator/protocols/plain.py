"""The coordinator's half of `plain`: it relays the sealed labels, and compares candidates."""

from collections.abc import Sequence

from vertree.coordinator.layout import ColumnLayout
from vertree.coordinator.protocols.membership import descent
from vertree.coordinator.rounds import Owners
from vertree.core.errors import expect
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.grower import Batch
from vertree.core.tree.learners import Learner
from vertree.core.tree.partition import Move
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Descent, Sealed
from vertree.wire.generated.plain_pb2 import Proposals, Propose, ShareLabels


class PlainSource:
    def __init__(self, owners: Owners, layout: ColumnLayout, learner: Learner) -> None:
        self._owners, self._layout, self._schema = owners, layout, learner.schema
        labels = owners.ask_one(layout.label_owner, ShareLabels(), Sealed)
        self._labels = dict.fromkeys(layout.others, labels)
        self._descent: Descent | None = None

    def candidates(self, batch: Batch) -> list[Candidates]:
        nodes, schema = batch.nodes, self._schema
        requests = {
            owner: Propose(
                labels=self._labels.pop(owner, None),
                descent=self._descent,
                start=nodes.start,
                stop=nodes.stop,
            )
            for owner in self._owners.everyone
        }
        self._descent = None
        replies = self._owners.ask(requests, Proposals).values()
        columns = [column for reply in replies for column in reply.columns]
        expect(len(columns) == len(schema.columns), "the candidates do not match the columns")
        return [
            convert.read_candidates(column, len(nodes), shape, schema.target.classes)
            for column, shape in zip(columns, schema.columns, strict=True)
        ]

    def descend(self, moves: Sequence[Move]) -> None:
        self._descent = descent(self._owners, self._layout, moves)

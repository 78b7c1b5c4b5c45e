"""The coordinator's half of `plain`: it relays the sealed labels, and compares candidates."""

from collections.abc import Sequence

from vertree.coordinator.half import CoordinatorHalf
from vertree.coordinator.protocols.membership import descend_openly
from vertree.coordinator.rounds import Owners
from vertree.core.errors import expect
from vertree.core.tree.candidates import Candidates
from vertree.core.tree.grower import Splitter
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.learners import BaseLearner
from vertree.core.tree.partition import Move
from vertree.core.tree.splitters import Batch, CandidateSplitter
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Sealed
from vertree.wire.generated.plain_pb2 import Proposals, Propose


class PlainCoordinator(CoordinatorHalf):
    """Chooses among each column's best splits, and sees no histogram."""

    def splitter(self, learner: BaseLearner) -> Splitter:
        """Relay the labels, after which the owners can propose."""
        labels = self.owners.receive(self.layout.label_owner, Sealed)
        self.owners.send_all(labels, self.layout.others)
        return _ProposingOwners(learner, self.owners, self.layout)


class _ProposingOwners(CandidateSplitter):
    def __init__(self, learner: BaseLearner, owners: Owners, layout: ColumnLayout) -> None:
        super().__init__(learner)
        self._owners = owners
        self._layout = layout

    def candidates(self, batch: Batch) -> list[Candidates]:
        nodes = batch.nodes
        shapes = self.learner.schema.columns
        replies = self._owners.ask_all(Propose(start=nodes.start, stop=nodes.stop), Proposals)
        columns = [column for reply in replies for column in reply.columns]
        expect(len(columns) == len(shapes), "the candidates do not match the columns")
        return [
            convert.read_candidates(column, len(nodes), shape, self.learner.objective.width)
            for column, shape in zip(columns, shapes, strict=True)
        ]

    def descend(self, moves: Sequence[Move]) -> None:
        descend_openly(self._owners, self._layout, moves)

"""The last step of every training, in which the owners store their parts."""

from vertree.coordinator.rounds import Owners
from vertree.core.model.parts import CoordinatorPart
from vertree.core.model.sealed import rests_on_one_column
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Stage


def stage_parts(owners: Owners, part: CoordinatorPart, conclusions: bytes = b"") -> None:
    """Have every owner store its part of the model that `part` belongs to.

    The label owner gets any `conclusions`, and each partner the one bit that its approval needs.
    """
    trees = len(part.trees)
    requests = {
        owner: Stage(trees=trees, conclusions=conclusions)
        if owner == part.label_owner
        else Stage(trees=trees, rests_on_one_column=rests_on_one_column(part, owner))
        for owner in owners.everyone
    }
    owners.ask(requests, Done)

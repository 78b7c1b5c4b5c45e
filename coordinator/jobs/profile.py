"""The coordinator's side of ranking the columns."""

from vertree.coordinator.jobs.side import CoordinatorSide, Outcome
from vertree.coordinator.protocols.hidden_join import UNKNOWN
from vertree.coordinator.protocols.mpc import MpcCoordinator
from vertree.core.protocols.jobs.profile import Profile
from vertree.core.protocols.mpc.profile import profile
from vertree.wire.generated.common_pb2 import Done, Sealed


class ProfileSide(CoordinatorSide[Profile]):
    """Runs the program that ranks, and passes the partners' published names on unread."""

    def run(self) -> Outcome:
        """Match the rows, and rank. On return the label owner has stored its copy."""
        owners = self.owners
        inputs = self.inputs
        program = MpcCoordinator(owners, inputs.workspace, inputs.budgets)
        alignment = program.align()
        joined = program.join()
        owners.meter.phase = "ranking"
        found, _ = profile(
            joined,
            UNKNOWN,
            self.work.settings,
            owners.terms.owners,
            inputs.workspace.threads,
            inputs.progress,
        )
        owners.meter.traffic.trips = joined.party.trips
        for partner in owners.everyone:
            if partner != alignment.label_owner:
                owners.send(alignment.label_owner, owners.receive(partner, Sealed))
        owners.receive(alignment.label_owner, Done)
        return Outcome(alignment, finding=found.value)

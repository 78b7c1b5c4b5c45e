"""Which program the coordinator runs for a job."""

from collections.abc import Sequence

from vertree.coordinator.alignment import Alignment, align_openly
from vertree.coordinator.half import CoordinatorJobs, TrainedPart, Watcher
from vertree.coordinator.prediction import use_model
from vertree.coordinator.rounds import Owners
from vertree.coordinator.training import train_across
from vertree.core.model.parts import CoordinatorPart
from vertree.core.protocols.protocol import imported
from vertree.core.system.progress import Progress, quiet
from vertree.core.system.workspace import Workspace
from vertree.core.tree.metrics import Metrics


class OpenJoinJobs(CoordinatorJobs):
    """For the protocols that only grow trees. Owners learn their common rows and their splits."""

    def align(self) -> Alignment:
        """In the open."""
        self._alignment = align_openly(self.owners)
        return self._alignment

    def train(self, progress: Progress, watcher: Watcher | None = None) -> TrainedPart:
        """Around the protocol's half."""
        return train_across(self.owners, self._alignment, progress, watcher)

    def apply(
        self, part: CoordinatorPart, verdicts: Sequence[int] = (), progress: Progress = quiet
    ) -> Metrics | None:
        """The same way for all those protocols."""
        return use_model(self.owners, self._alignment, part, verdicts, progress)


def program_for(owners: Owners, workspace: Workspace) -> CoordinatorJobs:
    """The protocol's own, if it has one."""
    protocol = owners.terms.protocol
    kind: type[CoordinatorJobs] = (
        imported(protocol.coordinator_half) if protocol and protocol.has_own_jobs else OpenJoinJobs
    )
    return kind(owners, workspace)

"""Which program the coordinator runs to train, predict or evaluate under a job's protocol."""

from collections.abc import Sequence
from functools import cache, partial

from vertree.coordinator.alignment import Alignment, align_openly
from vertree.coordinator.budgets import Budgets
from vertree.coordinator.half import CoordinatorJobs, TrainedPart, Watcher
from vertree.coordinator.prediction import evaluate_openly, predict_openly
from vertree.coordinator.rounds import Owners
from vertree.coordinator.training import train_across
from vertree.core.model.parts import CoordinatorPart
from vertree.core.model.predictions import Question
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.protocol import imported
from vertree.core.system.progress import Progress
from vertree.core.system.workspace import Workspace
from vertree.core.tree.metrics import Metrics


class _OpenJoinJobs(CoordinatorJobs):
    """The programs of the protocols that only grow trees, where owners learn their common rows."""

    def __init__(self, owners: Owners, workspace: Workspace, budgets: Budgets) -> None:
        super().__init__(owners, workspace, budgets)
        self._aligned = cache(partial(align_openly, owners, budgets))

    def align(self) -> Alignment:
        return self._aligned()

    def train(
        self, settings: JobSettings, progress: Progress, watcher: Watcher | None = None
    ) -> TrainedPart:
        return train_across(self.owners, self._aligned(), settings, progress, watcher)

    def predict(self, question: Question, part: CoordinatorPart, progress: Progress) -> None:
        predict_openly(self.owners, self._aligned(), question, part, progress)

    def evaluate(
        self, question: Question, part: CoordinatorPart, verdicts: Sequence[int], progress: Progress
    ) -> Metrics | None:
        return evaluate_openly(self.owners, self._aligned(), question, part, verdicts, progress)


def program_for(owners: Owners, workspace: Workspace, budgets: Budgets) -> CoordinatorJobs:
    """The protocol's own programs if it has them, and otherwise those around an open join."""
    protocol = owners.terms.protocol
    if protocol and protocol.has_own_jobs:
        program: CoordinatorJobs = imported(protocol.coordinator_half)(owners, workspace, budgets)
        return program
    return _OpenJoinJobs(owners, workspace, budgets)

"""What the coordinator's side of a job is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from vertree.coordinator.alignment import Alignment
from vertree.coordinator.budgets import Budgets
from vertree.coordinator.checkpoints import Checkpoint
from vertree.coordinator.half import Watcher
from vertree.coordinator.rounds import Owners
from vertree.core.assessment.segments import Measurement
from vertree.core.model.findings import AnyFinding
from vertree.core.model.parts import CoordinatorPart
from vertree.core.protocols.jobs.check import Objection
from vertree.core.protocols.jobs.work import Work
from vertree.core.protocols.protocol import imported
from vertree.core.system.progress import Progress, quiet
from vertree.core.system.workspace import Workspace

W = TypeVar("W", bound=Work)


@dataclass(frozen=True)
class Inputs:
    """What the coordinator brings to a job besides the terms. No owner sees any of it."""

    workspace: Workspace
    progress: Progress = quiet
    part: CoordinatorPart | None = None
    """Its part of the saved model, if the job uses one."""
    verdicts: Sequence[int] = ()
    """For evaluating a single tree under a threshold, the class that each leaf predicts."""
    watcher: Watcher | None = None
    budgets: Budgets = field(default_factory=Budgets)
    checkpoint: Checkpoint | None = None
    """Where a training that `keeps_checkpoint` has it."""

    @property
    def saved_part(self) -> CoordinatorPart:
        """The `part`, in a job that must have one."""
        assert self.part is not None
        return self.part


@dataclass(frozen=True)
class Outcome:
    """What a job leaves with the coordinator."""

    alignment: Alignment | None = None
    """How the rows matched, unless they came one request after another."""
    new_part: CoordinatorPart | None = None
    """Its part of a model that the job made. Storing it commits the model."""
    fit_seconds: float = 0.0
    measured: Measurement | None = None
    finding: AnyFinding | None = None
    objections: dict[str, list[Objection]] = field(default_factory=dict)
    """After a check, each owner's."""


class CoordinatorSide(ABC, Generic[W]):
    """The coordinator's program for one job of one kind."""

    def __init__(self, work: W, owners: Owners, inputs: Inputs) -> None:
        self.work = work
        self.owners = owners
        self.inputs = inputs

    @abstractmethod
    def run(self) -> Outcome:
        """Do the work. The caller then stores what it will, and calls `owners.finish`."""


def run_job(owners: Owners, inputs: Inputs) -> Outcome:
    """Run the side that the job's kind names, and return what it leaves."""
    work = owners.terms.work
    outcome: Outcome = imported(work.coordinator_side)(work, owners, inputs).run()
    return outcome

"""The coordinator's side of a training."""

from vertree.coordinator.jobs.side import CoordinatorSide, Outcome
from vertree.coordinator.programs import program_for
from vertree.core.protocols.jobs.train import Training


class TrainingSide(CoordinatorSide[Training]):
    """Runs the program with which the job's protocol trains."""

    def run(self) -> Outcome:
        """Match the rows, and train. On return every owner has staged its part."""
        program = program_for(self.owners, self.inputs.workspace, self.inputs.budgets)
        alignment = program.align()
        trained = program.train(self.work.settings, self.inputs.progress, self.inputs.watcher)
        return Outcome(alignment, new_part=trained.part, fit_seconds=trained.seconds)

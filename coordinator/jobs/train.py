"""The coordinator's side of a training."""

from vertree.coordinator.half import CoordinatorJobs
from vertree.coordinator.jobs.side import CoordinatorSide, Outcome
from vertree.coordinator.programs import program_for
from vertree.core.protocols.jobs.train import Training


class TrainingSide(CoordinatorSide[Training]):
    """Runs the program with which the job's protocol trains."""

    def run(self) -> Outcome:
        """Match the rows, and train. On return every owner has staged its part."""
        program = self._program()
        alignment = program.align()
        trained = program.train(self.work.settings, self.inputs.progress, self.inputs.watcher)
        return Outcome(alignment, new_part=trained.part, fit_seconds=trained.seconds)

    def _program(self) -> CoordinatorJobs:
        inputs = self.inputs
        if inputs.checkpoint is None:
            return program_for(self.owners, inputs.workspace, inputs.budgets)
        from vertree.coordinator.protocols.mpc import MpcCoordinator

        return MpcCoordinator(self.owners, inputs.workspace, inputs.budgets, inputs.checkpoint)

"""The coordinator's side of a comparison."""

from vertree.coordinator.jobs.side import CoordinatorSide, Outcome
from vertree.coordinator.protocols.mpc import MpcCoordinator
from vertree.core.protocols.jobs.compare import Comparison


class ComparisonSide(CoordinatorSide[Comparison]):
    """Runs the program with which mpc compares."""

    def run(self) -> Outcome:
        """Match the rows, and grow the models. On return the label owner has stored its copy."""
        program = MpcCoordinator(self.owners, self.inputs.workspace, self.inputs.budgets)
        alignment = program.align()
        return Outcome(alignment, finding=program.compare(self.work, self.inputs.progress))

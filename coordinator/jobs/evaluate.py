"""The coordinator's side of an evaluation."""

from vertree.coordinator.jobs.side import CoordinatorSide, Outcome
from vertree.coordinator.programs import program_for
from vertree.core.assessment.segments import Measurement
from vertree.core.protocols.jobs.evaluate import Evaluation


class EvaluationSide(CoordinatorSide[Evaluation]):
    """Runs the program with which the job's protocol evaluates."""

    def run(self) -> Outcome:
        """Match the rows, and measure the model. The outcome has any metrics that come here."""
        program = program_for(self.owners, self.inputs.workspace, self.inputs.budgets)
        alignment = program.align()
        found = program.evaluate(
            self.work.question, self.inputs.saved_part, self.inputs.verdicts, self.inputs.progress
        )
        if found is None or isinstance(found, Measurement):
            return Outcome(alignment, measured=found)
        return Outcome(alignment, measured=Measurement(found))

"""The coordinator's side of a prediction."""

from vertree.coordinator.jobs.side import CoordinatorSide, Outcome
from vertree.coordinator.programs import program_for
from vertree.core.protocols.jobs.predict import Prediction


class PredictionSide(CoordinatorSide[Prediction]):
    """Runs the program with which the job's protocol predicts."""

    def run(self) -> Outcome:
        """Match the rows, and predict them. The predictions go to the label owner alone."""
        program = program_for(self.owners, self.inputs.workspace, self.inputs.budgets)
        alignment = program.align()
        program.predict(self.work.question, self.inputs.saved_part, self.inputs.progress)
        return Outcome(alignment)

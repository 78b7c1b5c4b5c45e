"""The job that measures a saved model on labelled rows."""

from typing import Literal

from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.model_use import ModelUse
from vertree.core.tree.metrics import Metrics


class Evaluation(ModelUse):
    """Measuring a model. The metrics go to the coordinator, the label owner, or both."""

    kind: Literal["evaluate"] = "evaluate"

    owner_side = "vertree.parties.jobs.evaluate:take_part"
    coordinator_side = "vertree.coordinator.jobs.evaluate:EvaluationSide"
    product = Metrics
    product_event = "evaluated"
    trains_or_evaluates = True

    @property
    def answers_about_people(self) -> bool:
        """Only the likeliest class is sure to be measured without each row's answer coming out."""
        return self.is_regression or self.question != Question()

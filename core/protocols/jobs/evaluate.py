"""The job that measures a saved model on labelled rows."""

from typing import Literal

from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.model_use import ModelUse
from vertree.core.protocols.jobs.work import Consent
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
        """Under mpc no row's answer comes out. Other protocols hide only a single tree's."""
        shows_rows = self.is_regression or self.is_boosted or self.question != Question()
        return self.protocol is None and shows_rows

    def _needs(self) -> dict[Consent, bool]:
        return super()._needs() if self.answers_about_people else {}

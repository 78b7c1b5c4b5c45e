"""The job that measures a saved model on labelled rows."""

from collections.abc import Collection
from typing import Literal, Self

from vertree.core.assessment.segments import Measurement
from vertree.core.model.parts import CoordinatorPart
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.model_use import ModelUse, require_mpc
from vertree.core.protocols.jobs.work import Consent
from vertree.core.tree.metrics import Metrics


class Evaluation(ModelUse):
    """Measuring a model. The metrics go to the coordinator, the label owner, or both."""

    kind: Literal["evaluate"] = "evaluate"

    owner_side = "vertree.parties.jobs.evaluate:take_part"
    coordinator_side = "vertree.coordinator.jobs.evaluate:EvaluationSide"
    product = Metrics | Measurement
    product_event = "evaluated"
    trains_or_evaluates = True

    @classmethod
    def of(cls, part: CoordinatorPart, question: Question, without: Collection[str] = ()) -> Self:
        """This evaluation, or an `InputError` if the model's protocol cannot serve its segments."""
        if question.segmenting:
            require_mpc(part, "evaluated by segment")
        return super().of(part, question, without)

    def jobs_charged(self, owners: int) -> int:
        """Each segment tells the label owner about as much as a whole evaluation does."""
        return 1 + self.question.segments

    @property
    def segmented_by(self) -> str | None:
        """The column that the question names, if any."""
        return self.question.by

    @property
    def answers_about_people(self) -> bool:
        """Under mpc no row's answer comes out. Other protocols hide only a single tree's."""
        shows_rows = self.is_regression or self.is_boosted or self.question != Question()
        return self.protocol is None and shows_rows

    def _needs(self) -> dict[Consent, bool]:
        return super()._needs() if self.answers_about_people else {}

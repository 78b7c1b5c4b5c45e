"""What the jobs that use a saved model have in common."""

from collections.abc import Collection
from typing import Self

from pydantic import Field

from vertree.core.errors import InputError, expect
from vertree.core.model.departure import checked_departures
from vertree.core.model.parts import CoordinatorPart, JobId, OwnerPart
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.work import AnswerCharge, Consent, Work
from vertree.core.protocols.protocol import PROTOCOLS, ProtocolName
from vertree.core.settings.base import Name
from vertree.core.settings.training import Join


class ModelUse(Work):
    """Putting a question to a saved model. The terms repeat what policies must know of it."""

    model_job: JobId
    """The training that made the model."""
    join: Join = "inner"
    question: Question = Field(default_factory=Question)
    is_regression: bool = False
    classes: int = 0
    """The number of classes, for the partners' policies and logs."""
    is_boosted: bool = False
    is_sealed: bool = False
    protocol: ProtocolName | None = None
    """The protocol that trained the model, if that does its own prediction."""
    without: tuple[Name, ...] = ()
    """The partners that have left, whose columns count as missing in every row."""

    @classmethod
    def of(cls, part: CoordinatorPart, question: Question, without: Collection[str] = ()) -> Self:
        """This use of the model that `part` belongs to, or an `InputError` if it has no such use.

        A plug-in that trained the model need not be installed.
        """
        if question.explain:
            require_mpc(part, "explained")
        has_own_jobs = part.protocol in PROTOCOLS.names and PROTOCOLS[part.protocol].has_own_jobs
        return cls(
            model_job=part.job,
            join=part.settings.join,
            question=question,
            is_regression=not part.target.classes,
            classes=part.target.classes,
            is_boosted=part.is_boosted,
            is_sealed=part.is_sealed,
            protocol=part.protocol if has_own_jobs else None,
            without=checked_departures(part, without),
        )

    def check_describes(self, part: OwnerPart) -> None:
        """Raise a `ProtocolError` if the terms misstate the model, since policies go by them."""
        expect(self.join == part.join, "the model was trained under another join")
        is_as_said = part.label is None or self.is_regression == (part.label.classes is None)
        expect(is_as_said, "the model was trained for another task")
        expect(self.protocol == part.protocol, "the model was trained under another protocol")
        is_alike = (self.is_boosted, self.is_sealed) == (part.is_boosted, part.is_sealed)
        expect(is_alike, "the parts are not of one model")

    @property
    def consents(self) -> tuple[Consent, ...]:
        """One switch for each thing beyond a row's class that the label owner would learn."""
        return tuple(consent for consent, is_needed in self._needs().items() if is_needed)

    def _needs(self) -> dict[Consent, bool]:
        return {
            "values": self.is_regression,
            "serving": False,
            "explanations": self.question.explain,
            "probabilities": self.question.probabilities,
        }

    @property
    def departed(self) -> tuple[str, ...]:
        """The partners that the job does without."""
        return self.without

    @property
    def used_model(self) -> str:
        """The training that made the model."""
        return self.model_job

    def shows_scores_of(self, part: OwnerPart) -> bool:
        """Under the older protocols, the label owner adds up a boosted model's scores itself."""
        return part.is_boosted and part.protocol is None and not self.is_regression

    @property
    def answers_about_people(self) -> bool:
        """A model's use gives an answer for each row, unless its kind says otherwise."""
        return True

    @property
    def answer_kind(self) -> str:
        """What the label owner gets for each row, in words for a partner's log."""
        question = self.question
        shown = ["a value" if self.is_regression else "a class"]
        if question.threshold is not None:
            shown[0] += f" at threshold {question.threshold}"
        if question.probabilities:
            shown.append("probabilities")
        if question.explain:
            shown.append("an explanation")
        return " and ".join(shown)

    @property
    def answer_charge(self) -> AnswerCharge | None:
        """Any answers are counted against the model that gives them."""
        if not self.answers_about_people:
            return None
        return AnswerCharge(self.model_job, self.question.threshold)


def require_mpc(part: CoordinatorPart, treated: str) -> None:
    """Raise an `InputError`, saying that the model cannot be so `treated`, unless mpc made it."""
    if part.protocol != "mpc":
        raise InputError(
            f"only a model that mpc trained can be {treated}, "
            f"and this one is from {part.protocol or 'fit'}; train it again under mpc"
        )

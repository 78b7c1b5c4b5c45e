"""The jobs that give the label owner a sealed model's details, and a copy of it to read."""

from collections.abc import Collection
from typing import Literal, Self

from vertree.core.errors import InputError
from vertree.core.model.parts import CoordinatorPart, OwnerPart
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.model_use import ModelUse
from vertree.core.protocols.jobs.work import Consent


class Release(ModelUse):
    """Telling more of a model. No owner reads its file, and the partners only give consent."""

    owner_side = "vertree.parties.jobs.open:take_part"
    coordinator_side = "vertree.coordinator.jobs.open:ReleaseSide"
    product = OwnerPart
    product_event = "opened"
    trains_or_evaluates = False

    @classmethod
    def of(cls, part: CoordinatorPart, question: Question, without: Collection[str] = ()) -> Self:
        """This job on the model of `part`, or an `InputError` if that is not sealed."""
        if not part.is_sealed:
            raise InputError("this model is not sealed, so the label owner can read its own part")
        return super().of(part, question, without)

    @property
    def consents(self) -> tuple[Consent, ...]:
        """No switch is needed, since nothing in it is an answer about a person."""
        return ()

    @property
    def answers_about_people(self) -> bool:
        """No row is looked at."""
        return False

    @property
    def needs_approval(self) -> bool:
        """The details can be aimed at chosen people, so each partner must grant them."""
        return True


class Reporting(Release):
    """Giving the label owner the details beyond the verdict."""

    kind: Literal["report"] = "report"


class Unsealing(Release):
    """Giving the label owner those details, and a copy of the model."""

    kind: Literal["open"] = "open"

    opens_model = True

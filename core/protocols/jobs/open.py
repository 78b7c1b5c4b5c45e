"""The job that gives the label owner a copy of a sealed model to read."""

from typing import Literal, Self

from vertree.core.errors import InputError
from vertree.core.model.parts import CoordinatorPart, OwnerPart
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.model_use import ModelUse
from vertree.core.protocols.jobs.work import Consent


class Unsealing(ModelUse):
    """Opening a model. No owner reads its file, and the partners only give their consent."""

    kind: Literal["open"] = "open"

    owner_side = "vertree.parties.jobs.open:take_part"
    coordinator_side = "vertree.coordinator.jobs.open:UnsealingSide"
    product = OwnerPart
    product_event = "opened"
    trains_or_evaluates = False
    opens_model = True

    @classmethod
    def of(cls, part: CoordinatorPart, question: Question) -> Self:
        """The opening of the model that `part` belongs to, or an `InputError` if it is open."""
        if not part.is_sealed:
            raise InputError("this model is not sealed, so the label owner can read its own part")
        return super().of(part, question)

    @property
    def consents(self) -> tuple[Consent, ...]:
        """No switch is needed, since the copy holds no answer about a person."""
        return ()

    @property
    def answers_about_people(self) -> bool:
        """No row is looked at."""
        return False

"""The job that is one join of a service. Its answers go to the label owner's applications."""

from collections.abc import Collection
from typing import Literal, Self

from vertree.core.model.parts import CoordinatorPart
from vertree.core.model.predictions import Question
from vertree.core.protocols.jobs.model_use import ModelUse, require_mpc
from vertree.core.protocols.jobs.work import Consent


class Service(ModelUse):
    """Answering one request after another. The partners hand in their tables only once."""

    kind: Literal["serve"] = "serve"
    protocol: Literal["mpc"] = "mpc"

    owner_side = "vertree.parties.jobs.serve:take_part"
    coordinator_side = "vertree.coordinator.jobs.serve:ServiceSide"
    product = None
    trains_or_evaluates = False

    @classmethod
    def of(cls, part: CoordinatorPart, question: Question, without: Collection[str] = ()) -> Self:
        """A service of the model that `part` belongs to, or an `InputError` if it can have none."""
        require_mpc(part, "served")
        return super().of(part, question, without)

    @property
    def answer_kind(self) -> str:
        """Each request may ask for more, within the policies."""
        return f"{super().answer_kind}, or on request what the policies allow,"

    def _needs(self) -> dict[Consent, bool]:
        return super()._needs() | {"serving": True}

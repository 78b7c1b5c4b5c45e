"""The job that asks what the owners would object to in another job, and does not run that one."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field

from vertree.core.errors import RefusalError
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.jobs.serve import Service
from vertree.core.protocols.jobs.train import Training
from vertree.core.protocols.jobs.work import Work
from vertree.core.settings.training import Join


def policy_line(key: str, value: object) -> str:
    """Return a policy's line of TOML, which spells scalars and lists as JSON does."""
    return f"{key} = {json.dumps(value, ensure_ascii=False)}"


@dataclass(frozen=True)
class Objection:
    """One reason why an owner refuses a job. It holds nothing from a table, so a peer may hear."""

    reason: str
    line: str = ""
    """The line under `[policy]` that would meet it, if one can. It keeps what is allowed today."""

    @classmethod
    def needing(cls, key: str, value: object, reason: str) -> Self:
        """An objection that is met by setting `key` to `value`."""
        return cls(reason, policy_line(key, value))

    def __str__(self) -> str:
        return f"{self.reason}; that needs {self.line}" if self.line else self.reason


def refuse(objections: Iterable[Objection]) -> None:
    """Raise the first of these objections as a `RefusalError`, if there is any."""
    for objection in objections:
        raise RefusalError(str(objection))


class Check(Work):
    """Putting a job to every policy. No partner parses its table and no token is sent.

    It therefore shows nothing about a partner's rows, and is charged to no budget.
    """

    kind: Literal["check"] = "check"
    subject: Annotated[Training | Prediction | Service, Field(discriminator="kind")]

    owner_side = "vertree.parties.jobs.check:take_part"
    coordinator_side = "vertree.coordinator.jobs.check:CheckSide"
    product = None
    trains_or_evaluates = False

    @property
    def join(self) -> Join:
        """The join of the job that is checked."""
        return self.subject.join

    @property
    def protocol(self) -> None:
        """No protocol runs, so an owner may send none of a protocol's messages."""
        return None

    @property
    def rehearsed(self) -> Work:
        """The job that is checked."""
        return self.subject

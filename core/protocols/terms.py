"""What a job is to do. Every owner hears the same terms, and signs them."""

from typing import Annotated

from pydantic import Field, field_validator

from vertree.core.model.parts import JobId, Record
from vertree.core.protocols.jobs.check import Check
from vertree.core.protocols.jobs.compare import Comparison
from vertree.core.protocols.jobs.evaluate import Evaluation
from vertree.core.protocols.jobs.match import Match
from vertree.core.protocols.jobs.open import Reporting, Unsealing
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.jobs.profile import Profile
from vertree.core.protocols.jobs.serve import Service
from vertree.core.protocols.jobs.train import Training
from vertree.core.protocols.protocol import PROTOCOLS, Protocol
from vertree.core.settings.base import COORDINATOR, Name

MAX_OWNERS = 250
"""Prediction adds up the owners' answers modulo 251."""

AnyWork = Annotated[
    Check
    | Match
    | Profile
    | Comparison
    | Training
    | Prediction
    | Evaluation
    | Service
    | Reporting
    | Unsealing,
    Field(discriminator="kind"),
]
"""Every kind of job. In JSON, the `kind` tag tells them apart."""


class Terms(Record):
    """A job's name, owners and work. The owners' configs say what `dataset` and `model` mean."""

    job: JobId
    owners: tuple[Name, ...]
    dataset: Name = "local"
    model: Name = "local"
    work: AnyWork

    @field_validator("owners")
    @classmethod
    def _check_owners(cls, owners: tuple[str, ...]) -> tuple[str, ...]:
        return checked_owners(owners)

    @property
    def protocol(self) -> Protocol | None:
        """The job's protocol, or None if it uses a model in the way that older protocols share."""
        return None if self.work.protocol is None else PROTOCOLS[self.work.protocol]

    @property
    def owners_of_model(self) -> tuple[str, ...]:
        """The job's owners, and then any others that trained its model but have left."""
        return tuple(dict.fromkeys((*self.owners, *self.work.departed)))

    @property
    def is_left_join(self) -> bool:
        """Whether the job keeps the label owner's rows that a partner lacks."""
        return self.work.join == "left"


def checked_owners(owners: tuple[str, ...]) -> tuple[str, ...]:
    """These names, or a `ValueError` if they cannot be one job's owners."""
    if not 2 <= len(owners) <= MAX_OWNERS:
        raise ValueError(f"a job takes 2 to {MAX_OWNERS} owners, not {len(owners)}")
    # Each party gets a folder of its name, and some file systems ignore case.
    if len({name.casefold() for name in (*owners, COORDINATOR)}) <= len(owners):
        raise ValueError(f"names must differ by more than case, and none may be {COORDINATOR}")
    return owners

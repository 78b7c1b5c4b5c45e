"""The job that ranks every owner's columns, and shows nobody a table."""

from typing import Literal, Self

from pydantic import model_validator

from vertree.core.model.findings import Profiled
from vertree.core.model.strengths import JOBS_CHARGED
from vertree.core.protocols.jobs.train import OnTrainingRows


class Profile(OnTrainingRows):
    """Ranking the columns on the rows and the bins that a training with these settings has."""

    kind: Literal["profile"] = "profile"

    owner_side = "vertree.parties.jobs.profile:take_part"
    coordinator_side = "vertree.coordinator.jobs.profile:ProfileSide"
    product = Profiled
    product_event = "found"

    @model_validator(mode="after")
    def _check_served(self) -> Self:
        if self.settings.protocol != "mpc":
            raise ValueError(f"profile needs protocol mpc, not {self.settings.protocol}")
        return self

    @property
    def makes_matrix(self) -> bool:
        """A profile grows no tree."""
        return False

    def jobs_charged(self, owners: int) -> int:
        """The label owner's copy holds as much as this many verdicts."""
        return JOBS_CHARGED

"""The job that counts the label owner's rows that each partner has."""

from typing import Literal

from vertree.core.model.findings import MatchCounts
from vertree.core.protocols.jobs.work import Work
from vertree.core.settings.training import Join


class Match(Work):
    """Matching tokens, and no more. No column is read.

    A count in tens can answer one question about a chosen person, as it can in a training. So the
    job is charged like one.
    """

    kind: Literal["match"] = "match"

    owner_side = "vertree.parties.jobs.match:take_part"
    coordinator_side = "vertree.coordinator.jobs.match:MatchSide"
    product = MatchCounts
    product_event = "found"
    trains_or_evaluates = True

    @property
    def join(self) -> Join:
        """Each partner is counted by itself."""
        return "left"

    @property
    def protocol(self) -> str:
        """The coordinator alone learns which tokens match, so the roles must be those of mpc."""
        return "mpc"

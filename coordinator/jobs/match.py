"""The coordinator's side of counting the matches."""

from vertree.coordinator.alignment import Matches, collect_tokens
from vertree.coordinator.jobs.side import CoordinatorSide, Outcome
from vertree.core.model.findings import MatchCounts
from vertree.core.prepare.dataset import ABSENT
from vertree.core.protocols.jobs.match import Match
from vertree.core.system.typed_json import write_json
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Found, Overlap


class MatchSide(CoordinatorSide[Match]):
    """Matches the tokens, and tells each owner its count in tens."""

    def run(self) -> Outcome:
        """The label owner hears nothing until every partner has charged the job."""
        owners = self.owners
        matches = Matches(owners, collect_tokens(owners))
        counts = matches.alignment

        def overlap(owner: int) -> Overlap:
            matched = counts.matched_at(owners.terms.owners[owner])
            return Overlap(matched=round(matched, -1), offered=counts.offered)

        owners.ask({partner: overlap(partner) for partner in matches.offered.partners}, Done)
        common = int((matches.places != ABSENT).all(axis=0).sum())
        found = MatchCounts(rows=counts.offered, matched=counts.partners_have, common=common)
        told = Found(finding=write_json(MatchCounts, found.for_label_owner()))
        for message in (overlap(counts.label_owner), told):
            owners.ask({counts.label_owner: message}, Done)
        return Outcome(counts, finding=found)

"""The coordinator's side of a check."""

from vertree.coordinator.jobs.side import CoordinatorSide, Outcome
from vertree.core.errors import RefusalError
from vertree.core.protocols.jobs.check import Check, Objection
from vertree.wire import convert
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Finish, LabelClaim, Objections, Review


class CheckSide(CoordinatorSide[Check]):
    """Tells every owner what the label adds, and gathers their objections."""

    def run(self) -> Outcome:
        """Hear all the owners, even if some refuse outright, and end the job with the others."""
        owners = self.owners
        names = owners.terms.owners
        objections: dict[str, list[Objection]] = {name: [] for name in names}
        claims = {}
        reviewers = []
        owners.send_all(convert.write_terms(owners.terms))
        for owner, name in enumerate(names):
            try:
                claim = owners.receive(owner, LabelClaim)
            except RefusalError as refusal:
                objections[name].append(Objection(str(refusal)))
                continue
            reviewers.append(owner)
            if claim.has_label:
                claims[name] = claim
        review = Review()
        if len(claims) == 1:
            [(label_owner, claim)] = claims.items()
            review = Review(label_owner=label_owner, claim=claim)
        for owner, reply in owners.ask(dict.fromkeys(reviewers, review), Objections).items():
            found = objections[names[owner]]
            found += (Objection(sent.reason[:500], sent.line) for sent in reply.objections)
            if not review.label_owner:
                found.append(Objection(_NO_LABEL_OWNER))
        owners.ask(dict.fromkeys(reviewers, Finish()), Done)
        return Outcome(objections=objections)


_NO_LABEL_OWNER = "its roles and the label are unchecked until exactly one owner brings a label"

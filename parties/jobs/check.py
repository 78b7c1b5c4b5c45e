"""An owner's side of a check.

The label owner reads its file. It tells the others the number of classes, which of its dataset's
settings need their consent, and for a prediction its number of rows. No ID is sent in any form.
"""

from vertree.core.errors import InputError
from vertree.core.model.rereading import read_later
from vertree.core.prepare.labels import class_count
from vertree.core.protocols.jobs.check import Check, Objection
from vertree.core.protocols.jobs.train import Training
from vertree.core.protocols.mpc.ensemble_prediction import shows_scores
from vertree.parties.jobs.opening import Opening
from vertree.parties.owner import failure_for_peer
from vertree.parties.site import LabelUse
from vertree.parties.training import dataset_for
from vertree.wire.generated.job_pb2 import LabelClaim, Objections, Review


def take_part(check: Check, opening: Opening) -> None:
    """Say what this owner's label adds to the job, if it has one, and then every objection."""
    admission = opening.admission
    channel = opening.channel
    has_label = bool(admission.part.label if admission.part else admission.source.reading.label)
    faults = []
    claim = LabelClaim()
    if has_label:
        try:
            claim = _claim_for(check, opening)
        except InputError as error:
            opening.site.log(opening.terms.job, "note", error)
            faults.append(Objection(failure_for_peer(error).text))
    claim.has_label = has_label
    channel.send(claim)
    review = channel.receive(Review)
    if review.label_owner in opening.terms.owners:
        claim = review.claim
        admission.review(review.label_owner, claim.classes, LabelUse.read(claim.use), claim.rows)
    subject = check.subject
    if (
        not isinstance(subject, Training)
        and subject.is_boosted
        and subject.classes
        and shows_scores(subject.question, subject.classes)
    ):
        admission.check_probabilities()
    reply = Objections()
    for objection in (*faults, *admission.objections):
        reply.objections.add(reason=objection.reason, line=objection.line)
    channel.send(reply)


def _claim_for(check: Check, opening: Opening) -> LabelClaim:
    """Read the label owner's table, for what the job itself would tell its partners."""
    subject = check.subject
    source = opening.admission.source
    if isinstance(subject, Training):
        dataset = dataset_for(subject.settings, source, opening.site.name)
        return LabelClaim(classes=class_count(dataset.labels), use=LabelUse.of(dataset).written())
    claim = LabelClaim(classes=subject.classes)
    if subject.product:  # A service is offered no rows until requests come.
        part = opening.admission.part
        assert part is not None
        noise = source.guards.noise
        claim.rows = len(read_later(part, source.data, source.reading, labelled=False, noise=noise))
    return claim

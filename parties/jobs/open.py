"""An owner's side of reporting on a sealed model, or opening it."""

from vertree.core.model.parts import Conclusions, OwnerPart
from vertree.core.model.sealed import ReadableCopy
from vertree.core.protocols.jobs.open import Release
from vertree.core.system.typed_json import read_json
from vertree.parties.jobs.opening import Opening
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Released


def take_part(release: Release, opening: Opening) -> None:
    """A partner consents by signing the terms. The label owner stores what it is sent."""
    part = opening.admission.part
    assert part is not None
    release.check_describes(part)
    job = opening.begin(part.label is not None, notes=())
    if part.label:
        released = job.channel.receive(Released)
        conclusions = read_json(Conclusions, released.conclusions, "the assessment")
        part = OwnerPart.model_validate(dict(part) | {"label": part.label.concluded(conclusions)})
        job.admission.keep(part)
        if release.opens_model:
            copy = read_json(ReadableCopy, released.copy, "the model's copy")
            job.admission.keep(copy.applied_to(part))
    job.channel.send(Done())

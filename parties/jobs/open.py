"""An owner's side of opening a sealed model."""

from vertree.core.model.sealed import ReadableCopy
from vertree.core.protocols.jobs.open import Unsealing
from vertree.core.system.typed_json import read_json
from vertree.parties.jobs.opening import Opening
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Copy


def take_part(unsealing: Unsealing, opening: Opening) -> None:
    """A partner consents by signing the terms. The label owner then stores its copy."""
    part = opening.admission.part
    assert part is not None
    unsealing.check_describes(part)
    job = opening.begin(part.label is not None, notes=())
    if part.label:
        copy = read_json(ReadableCopy, job.channel.receive(Copy).copy, "the model's copy")
        job.admission.keep(copy.applied_to(part))
    job.channel.send(Done())

"""The coordinator's side of reporting on a sealed model, or opening it."""

from vertree.coordinator.alignment import agree_on_keys
from vertree.coordinator.jobs.side import CoordinatorSide, Outcome
from vertree.core.errors import expect
from vertree.core.model.conclusions import conclusions_of
from vertree.core.model.parts import Conclusions
from vertree.core.model.sealed import ReadableCopy
from vertree.core.protocols.jobs.open import Release
from vertree.core.system.typed_json import write_json
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Released


class ReleaseSide(CoordinatorSide[Release]):
    """Sends the details and any copy once every partner has consented."""

    def run(self) -> Outcome:
        """On return the label owner has stored them."""
        part = self.inputs.saved_part
        label_owner = agree_on_keys(self.owners)
        expect(label_owner == part.label_owner, "another owner had the label in training")
        # A partner checks the owners' roles after its offer, and may still refuse.
        partners = [owner for owner in self.owners.everyone if owner != label_owner]
        for partner in partners:
            self.owners.receive(partner, Done)
        conclusions = conclusions_of(part, with_profile=False)
        released = Released(conclusions=write_json(Conclusions, conclusions))
        if self.owners.terms.work.opens_model:
            released.copy = write_json(ReadableCopy, ReadableCopy.of(part))
        self.owners.ask({label_owner: released}, Done)
        return Outcome()

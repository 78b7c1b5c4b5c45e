"""The coordinator's side of opening a sealed model."""

from vertree.coordinator.alignment import agree_on_keys
from vertree.coordinator.jobs.side import CoordinatorSide, Outcome
from vertree.core.errors import expect
from vertree.core.model.sealed import ReadableCopy
from vertree.core.protocols.jobs.open import Unsealing
from vertree.core.system.typed_json import write_json
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Copy


class UnsealingSide(CoordinatorSide[Unsealing]):
    """Sends the copy once every partner has consented."""

    def run(self) -> Outcome:
        """On return the label owner has stored its copy."""
        part = self.inputs.saved_part
        label_owner = agree_on_keys(self.owners)
        expect(label_owner == part.label_owner, "another owner had the label in training")
        # A partner checks the owners' roles after its offer, and may still refuse.
        partners = [owner for owner in self.owners.everyone if owner != label_owner]
        for partner in partners:
            self.owners.receive(partner, Done)
        copy = Copy(copy=write_json(ReadableCopy, ReadableCopy.of(part)))
        self.owners.ask({label_owner: copy}, Done)
        return Outcome()

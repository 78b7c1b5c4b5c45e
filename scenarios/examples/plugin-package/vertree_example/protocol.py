"""`flip`: `plain`, on labels of which the label owner has changed a fraction at random."""

import secrets

import numpy as np
from pydantic import Field

from vertree.plugins import PLAIN, Options, PlainOwner, Protocol, Targets


class FlipOptions(Options):
    """The protocol's options, which stand beside `protocol` in a scenario."""

    flip_share: float = Field(default=0.1, ge=0, le=0.5, description="Of the training labels.")


class FlippingOwner(PlainOwner):
    """An owner's half of `plain`, in which the label owner first changes some labels."""

    def disguised(self, targets: Targets) -> Targets:
        """Return the targets with a random `flip_share` of the rows moved to another class."""
        assert targets.classes is not None
        classes = targets.classes.astype(np.int64)
        class_count = targets.class_count
        share = FlipOptions.of(self.fold.settings).flip_share if class_count > 1 else 0
        # Not from the job's seed, with which any owner could flip the labels back.
        chance = secrets.SystemRandom()
        for row in chance.sample(range(len(classes)), round(share * len(classes))):
            classes[row] = (classes[row] + chance.randrange(1, class_count)) % class_count
        return targets.relabelled(classes)


FLIP = Protocol(
    owner_half=FlippingOwner,
    coordinator_half=PLAIN.coordinator_half,
    options=FlipOptions,
    exact_with={"flip_share": 0},
    seen_by_role={
        **PLAIN.seen_by_role,
        "other owners": "the training rows' classes, some of them wrong, and each node's rows",
    },
    discloses={**PLAIN.discloses, "Labels": "to the other owners, classes of which some are wrong"},
)

"""What the label owner's sample says of its whole file: the match rates, and the leaves' sizes.

A partner may have the rare class more often than the rest, so the sample's own rate can be far from
that of later batches. The weights would give the labels away, so they are added up under masks.
"""

import numpy as np

from vertree.core.crypto.masked.bits import weighted_sum
from vertree.core.crypto.masked.comparison import shift_right
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.rings import FLAGS, WORD32, WORD64, Ring
from vertree.core.crypto.masked.values import Masked
from vertree.core.prepare.folds import Use
from vertree.core.prepare.sample import PORTION_BITS, Sample, rate_bits
from vertree.core.protocols.mpc.disclosures import MATCH_RATES
from vertree.core.protocols.mpc.folds import Division, LabelledRows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.system.arrays import Flags, Floats


def rates_in_file(
    joined: Joined, labelled: AtLabelOwner[LabelledRows], has: AtCoordinator[Flags]
) -> AtCoordinator[Floats]:
    """Return (2, partners): the rates after the join, and those of each partner by itself.

    `has` is (2, partners, rows), and marks the rows for each. `rates_from` is the clear form.
    """
    sizes = joined.sizes
    shape = 2, len(sizes.layout.others), sizes.rows
    flags = Masked.from_coordinator(joined.party, FLAGS, shape, has).transpose(2, 0, 1)
    sums = weighted_sum(
        flags, WORD64, labelled.map(lambda labelled: _sample(labelled).portions[labelled.rows])
    )
    bits = rate_bits(sizes.rows)
    hidden_bits = PORTION_BITS - bits
    steps = shift_right((sums + (1 << hidden_bits - 1)).masked(), hidden_bits, WORD32)
    return steps.masked().reveal(MATCH_RATES).map(lambda steps: np.asarray(steps / 2**bits))


def rows_in_file(members: Masked, division: Division, ring: Ring) -> Masked:
    """Return (trees, leaves): how much of the file each leaf's training rows stand for.

    `members` is (trees, leaves, bytes) `PACKED`. The sums are on the scale of `Sample.for_covers`.
    """
    trains = division.rows_for(Use.TRAINING)
    flags = (members & trains.packed()).masked().unpacked(len(trains)).transpose(2, 0, 1)
    weights = division.labelled.map(lambda labelled: _sample(labelled).for_covers[labelled.rows])
    return weighted_sum(flags, ring, weights).masked()


def _sample(labelled: LabelledRows) -> Sample:
    assert labelled.dataset.sample is not None
    return labelled.dataset.sample

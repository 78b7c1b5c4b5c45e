"""The match rates of the label owner's whole file, from the matches of its weighted sample.

A partner may have the rare class more often than the rest, so the sample's own rate can be far from
that of later batches. The coordinator knows the matches and the label owner the weights, which
would give the labels away. So they are added up under masks.
"""

import numpy as np

from vertree.core.crypto.masked.bits import weighted_sum
from vertree.core.crypto.masked.comparison import shift_right
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner
from vertree.core.crypto.masked.rings import FLAGS, WORD32, WORD64
from vertree.core.crypto.masked.values import Masked
from vertree.core.prepare.sample import PORTION_BITS, rate_bits
from vertree.core.protocols.mpc.disclosures import MATCH_RATES
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.system.arrays import Flags, Floats, Ints


def rates_in_file(
    joined: Joined, labelled: AtLabelOwner[LabelledRows], has: AtCoordinator[Flags]
) -> AtCoordinator[Floats]:
    """Return (2, partners): the rates after the join, and those of each partner by itself.

    `has` is (2, partners, rows), and marks the rows for each. `rates_from` is the clear form.
    """
    sizes = joined.sizes
    shape = 2, len(sizes.layout.others), sizes.rows
    flags = Masked.from_coordinator(joined.party, FLAGS, shape, has).transpose(2, 0, 1)
    sums = weighted_sum(flags, WORD64, labelled.map(_portions))
    bits = rate_bits(sizes.rows)
    hidden_bits = PORTION_BITS - bits
    steps = shift_right((sums + (1 << hidden_bits - 1)).masked(), hidden_bits, WORD32)
    return steps.masked().reveal(MATCH_RATES).map(lambda steps: np.asarray(steps / 2**bits))


def _portions(labelled: LabelledRows) -> Ints:
    assert labelled.dataset.sample is not None
    return labelled.dataset.sample.portions[labelled.rows]

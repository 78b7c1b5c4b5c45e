"""What metrics need of some rows, without anyone learning which rows those are."""

from collections.abc import Callable

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.party import Seat
from vertree.core.crypto.masked.rings import WORD32, WORD64
from vertree.core.crypto.masked.values import Masked, concatenate, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.errors import expect
from vertree.core.protocols.mpc.disclosures import ERRORS, TABLE, TARGET
from vertree.core.system.arrays import Ints
from vertree.core.tree.metrics import ErrorSums

_LARGEST_VALUE = 2**40
"""Above any target or score, and any difference of two."""


def class_table(
    groups: Masked, truth: Callable[[], Ints], used: Masked, classes: int, count: int
) -> Ints:
    """At the coordinator, the (count, classes) counts of the `used` rows by group and class.

    The dealer has each row's class. The coordinator sees the rows' cells in a secret order, with 0
    for the other rows, which is the table and no more.
    """
    cells = groups.times(classes) + Masked.dealt(used.party, WORD32, used.shape, truth)
    shown = times_bit(used, cells + 1).masked().reveal_unordered(TABLE)

    def table() -> Ints:
        expect(
            ((shown >= 0) & (shown <= count * classes)).all(), "the parties' values do not add up"
        )
        return np.bincount(shown, minlength=1 + count * classes)[1:].reshape(count, classes)

    return used.party.at_coordinator(table)


def error_sums(
    predictions: Masked,
    truth: Callable[[], Ints],
    used: Masked,
    scale: Callable[[], tuple[float, float]],
) -> ErrorSums:
    """At the coordinator, of the `used` rows. Predictions are (rows,) `WORD64`.

    The dealer has the targets, and the integers' `scale` as an origin and a unit.
    """
    party, ring = used.party, ring_for(len(used) * _LARGEST_VALUE**2)
    targets = Masked.dealt(party, WORD64, used.shape, truth)
    errors = targets - predictions
    sizes = errors.shares() - times_bit(is_negative(errors, _LARGEST_VALUE), errors).times(2)
    terms = stack([Masked.public(party, WORD64, [1]), targets, sizes.masked()])
    terms = widened(times_bit(used, terms).masked(), ring)
    sums, squares = terms.sum(axis=1).shares(), (terms[1:] * terms[1:]).sum(axis=1)
    moments = concatenate([sums[:2], squares[:1], sums[2:], squares[1:]]).masked().reveal(ERRORS)
    told = party.tell(TARGET, Seat.DEALER, tuple[float, float], scale)
    return party.at_coordinator(lambda: ErrorSums.of(moments.tolist(), *told))

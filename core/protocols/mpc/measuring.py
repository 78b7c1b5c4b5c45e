"""What metrics need of some rows, without anyone learning which rows those are."""

from collections.abc import Callable

import numpy as np

from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.party import Seat
from vertree.core.crypto.masked.rings import WORD32, WORD64
from vertree.core.crypto.masked.values import Masked, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.protocols.mpc.disclosures import ERRORS, MOMENTS, TABLE
from vertree.core.system.arrays import Ints
from vertree.core.tree.metrics import ErrorSums

_LARGEST_VALUE = 2**40
"""Above any target or score, and any difference of two."""


def cell_counts(cells: Masked, used: Masked) -> Ints:
    """At the coordinator: the number of `used` rows in each cell, up to the last that has any.

    It sees the (rows,) cells in a secret order, with 0 for the other rows. That is the table.
    """
    shown = times_bit(used, cells + 1).masked().reveal_unordered(TABLE)
    return used.party.at_coordinator(lambda: np.bincount(shown)[1:])


def as_table(counts: Ints, groups: int, classes: int) -> Ints:
    """`cell_counts` as (groups, classes)."""
    return np.pad(counts, (0, groups * classes - len(counts))).reshape(groups, classes)


def class_table(
    groups: Masked, truth: Callable[[], Ints], used: Masked, shape: tuple[int, int]
) -> Ints:
    """At the coordinator, the (groups, classes) counts. The dealer has each row's class."""
    classes = Masked.dealt(used.party, WORD32, used.shape, truth)
    counts = cell_counts(groups.times(shape[1]) + classes, used)
    return used.party.at_coordinator(lambda: as_table(counts, *shape))


def moments(predictions: Masked, truth: Callable[[], Ints], used: Masked) -> list[int]:
    """At the dealer, `error_moments` of the `used` rows. Predictions are (rows,) `WORD64`."""
    party, ring = used.party, ring_for(len(used) * _LARGEST_VALUE**2)
    targets = Masked.dealt(party, WORD64, used.shape, truth)
    errors = targets - predictions
    sizes = errors.shares() - times_bit(is_negative(errors, _LARGEST_VALUE), errors).times(2)
    terms = stack([Masked.public(party, WORD64, [1]), targets, sizes.masked()])
    terms = widened(times_bit(used, terms).masked(), ring)
    sums, squares = terms.sum(axis=1).shares(), (terms[1:] * terms[1:]).sum(axis=1)
    found = (
        stack([sums[:1], sums[1:2], squares[:1], sums[2:], squares[1:]]).masked().reveal(MOMENTS)
    )
    return party.at_dealer(lambda: list(found.ravel().tolist()))


def error_sums(
    predictions: Masked,
    truth: Callable[[], Ints],
    used: Masked,
    scale: Callable[[], tuple[float, float]],
) -> ErrorSums:
    """At the coordinator. The dealer has the integers' `scale`, as an origin and a unit."""
    found = moments(predictions, truth, used)
    return used.party.tell(ERRORS, Seat.DEALER, ErrorSums, lambda: ErrorSums.of(found, *scale()))

"""What metrics need of some rows, without anyone learning which rows those are."""

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from vertree.core.assessment.tallies import (
    STRATUM_STARTS,
    SUBSAMPLES,
    ClassRows,
    Errors,
    Strata,
    ranked_outputs,
)
from vertree.core.crypto.masked.bits import times_bit
from vertree.core.crypto.masked.comparison import is_negative, widened
from vertree.core.crypto.masked.party import Seat
from vertree.core.crypto.masked.rings import WORD32, WORD64
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.errors import expect
from vertree.core.protocols.mpc.disclosures import ERRORS, TABLE, TARGET
from vertree.core.protocols.mpc.matrix import flags_of
from vertree.core.protocols.mpc.sizes import blocks
from vertree.core.system.arrays import Ints
from vertree.core.tree.metrics import ErrorSums

_LARGEST_VALUE = 2**40
"""Above any target or score, and any difference of two."""
_DO_NOT_ADD_UP = "the parties' values do not add up"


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
        expect(((shown >= 0) & (shown <= count * classes)).all(), _DO_NOT_ADD_UP)
        return np.bincount(shown, minlength=1 + count * classes)[1:].reshape(count, classes)

    return used.party.at_coordinator(table)


def class_rows(
    said: Masked,
    truth: Callable[[], Ints],
    subsamples: Callable[[], Ints],
    used: Masked,
    classes: int,
) -> ClassRows:
    """At the coordinator, the `used` rows in a secret order, from what the model `said` of each.

    That is (numbers, rows). The dealer has each row's class and subsample.
    """
    party = used.party
    marks = Masked.dealt(party, said.ring, used.shape, lambda: 1 + subsamples() * classes + truth())
    lines = times_bit(used, concatenate([marks[None], said])).masked().transpose(1, 0)
    shown = lines.reveal_unordered(TABLE)

    def rows() -> ClassRows:
        own = shown[shown[:, 0] != 0].T
        expect(((own[0] > 0) & (own[0] <= SUBSAMPLES * classes)).all(), _DO_NOT_ADD_UP)
        groups, own_classes = np.divmod(own[0] - 1, classes)
        return ClassRows.of(own[1:], own_classes, groups)

    return party.at_coordinator(rows)


def boosted_said(verdicts: Masked, scores: Masked, classes: int) -> Masked:
    """`ClassRows.said` on masks, from the (rows,) verdicts and the (outputs, rows) scores."""
    return concatenate([widened(verdicts, scores.ring)[None], scores[: ranked_outputs(classes)]])


def errors(
    predictions: Masked,
    truth: Callable[[], Ints],
    subsamples: Callable[[], Ints] | None,
    used: Masked,
    scale: Callable[[], tuple[float, float]],
    by_stratum: bool = False,
) -> Errors:
    """At the coordinator, of the `used` rows. Predictions are (rows,) `WORD64`.

    The dealer has the targets, any subsamples, and the integers' `scale` as an origin and a unit.
    """
    party = used.party
    targets = Masked.dealt(party, WORD64, used.shape, truth)
    misses = targets - predictions
    sizes = misses.shares() - times_bit(is_negative(misses, _LARGEST_VALUE), misses).times(2)
    terms = stack([Masked.public(party, WORD64, [1]), predictions, targets, sizes.masked()])
    count, score, target, size = times_bit(used, terms).masked()
    moments = _moments(stack([count, target, size]), subsamples).reveal(ERRORS)
    sums = None
    if by_stratum:
        sums = _stratum_sums(predictions, stack([count, score, target])).reveal(ERRORS)
    told = party.tell(TARGET, Seat.DEALER, tuple[float, float], scale)
    return party.at_coordinator(
        lambda: Errors(
            tuple(ErrorSums.of(own, *told) for own in moments.T.tolist()),
            None if sums is None else Strata.of_scores(sums, *told),
        )
    )


def sums_by_leaf(leaves: Masked, statistics: Masked) -> Shares:
    """(statistics, leaves), from each leaf's (bytes,) rows and the (statistics, rows) numbers."""
    by_block = (
        times_bit(flags_of(leaves, rows), statistics[:, None, rows]).sum(axis=2)
        for rows in blocks(statistics.shape[1], len(statistics) * len(leaves))
    )
    return reduce(add, by_block)


def _moments(terms: Masked, subsamples: Callable[[], Ints] | None) -> Masked:
    """(5, subsamples) as in `error_moments`, from each row's 1, y and |e|, or its zeros."""
    party, rows = terms.party, terms.shape[1]
    terms = widened(terms, ring_for(rows * _LARGEST_VALUE**2))
    squares = terms[1:] * terms[1:]
    if subsamples is None:
        sums = concatenate([terms.sum(axis=1).shares(), squares.sum(axis=1)])[:, None]
    else:
        terms = concatenate([terms, squares.masked()])
        is_in = party.at_dealer(lambda: subsamples()[:, None] == np.arange(SUBSAMPLES))

        def of_block(own: slice) -> Shares:
            shape = own.stop - own.start, SUBSAMPLES
            return terms[:, own].dot(Masked.dealt(party, terms.ring, shape, lambda: is_in[own]))

        sums = reduce(add, map(of_block, blocks(rows, 4 * len(terms) * SUBSAMPLES)))
    count, total, absolute, total_of_squares, squared = sums.masked()
    return stack([count, total, total_of_squares, absolute, squared])


def _stratum_sums(scores: Masked, terms: Masked) -> Masked:
    """(terms, strata): the sums of these (terms, rows) between the `STRATUM_STARTS`."""

    def of_block(rows: slice) -> Shares:
        is_below = is_negative(scores[rows] - STRATUM_STARTS[:, None], _LARGEST_VALUE)
        return times_bit(is_below, terms[:, None, rows]).sum(axis=2)

    below = reduce(add, map(of_block, blocks(len(scores), 8 * len(STRATUM_STARTS)))).masked()
    running = concatenate([below, terms.sum(axis=1)[:, None]], axis=1)
    return concatenate([running[:, :1], running[:, 1:] - running[:, :-1]], axis=1)

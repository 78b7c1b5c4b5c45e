"""What metrics need of some rows, without anyone learning which rows those are.

Throughout, `used` marks those rows in (rows,) `FLAGS`.
"""

import math
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from vertree.core.assessment.pooling import run_ends
from vertree.core.assessment.tallies import (
    LARGEST_TARGET,
    STRATUM_STARTS,
    SUBSAMPLES,
    ClassRows,
    Errors,
    Strata,
    coarse_scores,
    ranked_outputs,
)
from vertree.core.crypto.masked.bits import as_number, times_bit
from vertree.core.crypto.masked.comparison import is_negative, shift_right, widened
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, Coordinator, Disclosure
from vertree.core.crypto.masked.rings import FLAGS, WORD32, WORD64
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.errors import expect
from vertree.core.protocols.mpc.disclosures import ERRORS, TABLE, TARGET
from vertree.core.protocols.mpc.matrix import flags_of
from vertree.core.protocols.mpc.sizes import blocks
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.metrics import ErrorSums

LARGEST_VALUE = 2 * LARGEST_TARGET
"""No difference between a target and a prediction is larger."""
_DO_NOT_ADD_UP = "the parties' values do not add up"


def class_table(
    groups: Masked, truth: AtLabelOwner[Ints], used: Masked, classes: int, count: int
) -> AtCoordinator[Ints]:
    """Count the `used` rows by their (rows,) group and class, in a (count, classes) table.

    The coordinator sees the rows' cells in a secret order, with 0 for the other rows, which is the
    table and no more.
    """
    cells = groups.times(classes) + Masked.from_label_owner(used.party, WORD32, used.shape, truth)

    def table(shown: Ints) -> Ints:
        expect(((shown >= 0) & (shown <= count * classes)).all(), _DO_NOT_ADD_UP)
        return np.bincount(shown, minlength=1 + count * classes)[1:].reshape(count, classes)

    return times_bit(used, cells + 1).masked().reveal_unordered(TABLE).map(table)


def class_rows(
    said: Masked,
    truth: AtLabelOwner[Ints],
    subsamples: AtLabelOwner[Ints],
    used: Masked,
    classes: int,
) -> AtCoordinator[ClassRows]:
    """List the `used` rows in a secret order, with the (numbers, rows) that the model `said`."""
    # One word holds a row's subsample and class. It is never 0, which marks the other rows.
    packed = truth.map(lambda truth, subsamples: 1 + subsamples * classes + truth, subsamples)
    marks = Masked.from_label_owner(used.party, said.ring, used.shape, packed)
    lines = times_bit(used, concatenate([marks[None], said])).masked().transpose(1, 0)

    def rows(shown: Ints) -> ClassRows:
        marks, *numbers = shown[shown[:, 0] != 0].T
        expect(((marks > 0) & (marks <= SUBSAMPLES * classes)).all(), _DO_NOT_ADD_UP)
        row_subsamples, row_classes = np.divmod(marks - 1, classes)
        return ClassRows.of(np.array(numbers), row_classes, row_subsamples)

    return lines.reveal_unordered(TABLE).map(rows)


def boosted_rows(
    verdicts: Masked,
    scores: Masked,
    hidden_bits: int,
    truth: AtLabelOwner[Ints],
    subsamples: AtLabelOwner[Ints],
    used: Masked,
    classes: int,
    every_score: bool = False,
) -> AtCoordinator[ClassRows]:
    """List the `used` rows with their (rows,) verdicts and coarse (outputs, rows) scores.

    With very many classes the scores are left out, unless `every_score` is asked for.
    """
    said = verdicts[None]
    if every_score or ranked_outputs(classes):
        steps = shift_right(widened(scores, WORD64), hidden_bits, WORD32).masked()
        said = concatenate([said, steps])

    def as_scores(rows: ClassRows) -> ClassRows:
        return replace(
            rows, said=np.vstack([rows.said[0], coarse_scores(rows.said[1:], hidden_bits)])
        )

    return class_rows(said, truth, subsamples, used, classes).map(as_scores)


def errors(
    predictions: Masked,
    truth: AtLabelOwner[Ints],
    subsamples: AtLabelOwner[Ints] | None,
    used: Masked,
    scale: AtLabelOwner[tuple[float, float]],
    by_stratum: bool = False,
) -> AtCoordinator[Errors]:
    """Add up the errors of the `used` rows, whose predictions are (rows,) `WORD64`.

    `scale` is the origin and the unit of the integers, on the target's scale from 0 to 1.
    """
    party = used.party
    targets = Masked.from_label_owner(party, WORD64, used.shape, truth)
    misses = targets - predictions
    distances = misses.shares() - times_bit(is_negative(misses, LARGEST_VALUE), misses).times(2)
    terms = stack([Masked.public(party, WORD64, [1]), predictions, targets, distances.masked()])
    count, score, target, distance = times_bit(used, terms).masked()
    moments = _pooled_errors(_moments(stack([count, target, distance]), subsamples))
    strata: AtCoordinator[Ints | None] = party.only_at(Coordinator, None)
    if by_stratum:
        strata = _pooled_errors(_stratum_sums(predictions, stack([count, score, target])))
    return moments.map(_errors_of, strata, party.tell(TARGET, tuple[float, float], scale))


def sums_by_leaf(members: Masked, statistics: Masked) -> Shares:
    """Sum (…, statistics, rows) into (…, statistics, leaves) by (…, leaves, bytes) `members`."""

    def of_block(rows: slice) -> Shares:
        is_in = as_number(flags_of(members, rows), statistics.ring).masked()
        return statistics[..., rows].dot(is_in.map(np.matrix_transpose))

    return reduce(add, map(of_block, blocks(statistics.shape[-1], math.prod(members.shape[:-1]))))


def sums_by_run(
    sums: Masked, is_end: AtCoordinator[Flags], what: Disclosure[Coordinator]
) -> AtCoordinator[Ints]:
    """Reveal (statistics, groups) sums by run alone. Each run's are put in its last group."""
    ends = Masked.from_coordinator(sums.party, FLAGS, sums.shape[1:], is_end)
    running = times_bit(ends, sums.cumsum(axis=1)).masked().reveal(what)

    def differences(running: Ints, is_end: Flags) -> Ints:
        running[:, is_end] = np.diff(running[:, is_end], prepend=0)
        return running

    return running.map(differences, is_end)


def _pooled_errors(sums: Masked) -> AtCoordinator[Ints]:
    """Reveal (statistics, groups) sums that start with a count, with small groups pooled."""
    return sums_by_run(sums, sums[0].reveal(ERRORS).map(run_ends), ERRORS)


def _errors_of(moments: Ints, strata: Ints | None, scale: tuple[float, float]) -> Errors:
    by_subsample = tuple(ErrorSums.of(sums, *scale) for sums in moments.T.tolist())
    return Errors(by_subsample, None if strata is None else Strata.of_scores(strata, *scale))


def _moments(terms: Masked, subsamples: AtLabelOwner[Ints] | None) -> Masked:
    """Return (5, subsamples) `error_moments`, from each used row's 1, y and |e|, and else zeros."""
    rows = terms.shape[1]
    terms = widened(terms, ring_for(rows * LARGEST_VALUE**2))
    squares = terms[1:] * terms[1:]
    if subsamples is None:
        sums = concatenate([terms.sum(axis=1).shares(), squares.sum(axis=1)])[:, None]
    else:
        terms = concatenate([terms, squares.masked()])

        def of_block(block: slice) -> Shares:
            is_in = subsamples.map(lambda by_row: by_row[block, None] == np.arange(SUBSAMPLES))
            shape = block.stop - block.start, SUBSAMPLES
            return terms[:, block].dot(
                Masked.from_label_owner(terms.party, terms.ring, shape, is_in)
            )

        sums = reduce(add, map(of_block, blocks(rows, 4 * len(terms) * SUBSAMPLES)))
    count, total, absolute, total_of_squares, squared = sums.masked()
    return stack([count, total, total_of_squares, absolute, squared])


def _stratum_sums(scores: Masked, terms: Masked) -> Masked:
    """Add up (terms, rows) into (terms, strata), by each row's score and the `STRATUM_STARTS`."""

    def of_block(rows: slice) -> Shares:
        is_below = is_negative(scores[rows] - STRATUM_STARTS[:, None], LARGEST_VALUE)
        return times_bit(is_below, terms[:, None, rows]).sum(axis=2)

    below = reduce(add, map(of_block, blocks(len(scores), 8 * len(STRATUM_STARTS)))).masked()
    running = concatenate([below, terms.sum(axis=1)[:, None]], axis=1)
    return concatenate([running[:, :1], running[:, 1:] - running[:, :-1]], axis=1)

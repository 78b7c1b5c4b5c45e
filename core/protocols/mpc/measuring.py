"""What metrics need of some rows, without anyone learning which rows those are.

Throughout, `used` marks those rows in (rows,) `FLAGS`. `weights` holds the label owner's weights
of all rows, and is None at every party if rows have none.
"""

import math
from dataclasses import replace
from functools import partial, reduce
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
from vertree.core.assessment.weights import TOTAL_BITS, RowWeights
from vertree.core.crypto.masked.bits import as_number, times_bit
from vertree.core.crypto.masked.comparison import is_negative, shift_right, widened
from vertree.core.crypto.masked.lookup import one_hot
from vertree.core.crypto.masked.private import AtCoordinator, AtLabelOwner, Coordinator, Disclosure
from vertree.core.crypto.masked.products import word_product
from vertree.core.crypto.masked.rings import FLAGS, WORD16, WORD32, WORD64, Moduli
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.crypto.masked.wide import ring_for
from vertree.core.errors import expect
from vertree.core.protocols.mpc.disclosures import ERRORS, TABLE, TARGET
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.matrix import flags_of
from vertree.core.protocols.mpc.sizes import Sizes, blocks
from vertree.core.system.arrays import Flags, Ints
from vertree.core.system.threads import Threads
from vertree.core.tree.metrics import Cells, ErrorSums

LARGEST_VALUE = 2 * LARGEST_TARGET
"""No difference between a target and a prediction is larger."""
_DO_NOT_ADD_UP = "the parties' values do not add up"


Weights = AtLabelOwner[RowWeights] | None


def weights_in(sizes: Sizes, labelled: AtLabelOwner[LabelledRows]) -> Weights:
    """Return any weights of a training's rows."""
    if not sizes.label.weighs_rows:
        return None
    return labelled.map(
        lambda labelled: RowWeights(labelled.dataset.table, labelled.dataset.usable, labelled.rows)
    )


def coarse_weights(weights: AtLabelOwner[RowWeights], used: Masked) -> Masked:
    """Mask every row's coarse weight, as (rows,) `WORD64`."""
    coarse = weights.map(lambda weights: weights.coarse)
    return Masked.from_label_owner(used.party, WORD64, used.shape, coarse)


def class_table(
    groups: Masked,
    truth: AtLabelOwner[Ints],
    weights: Weights,
    used: Masked,
    classes: int,
    count: int,
) -> AtCoordinator[Cells]:
    """Add up the `used` rows by their (rows,) group and class, in (count, classes) cells.

    The coordinator sees the rows' cells in a secret order, with 0 for the other rows, which is the
    table and no more. Of weights it sees only each cell's sum.
    """
    cells = groups.times(classes) + Masked.from_label_owner(used.party, WORD32, used.shape, truth)

    def table(shown: Ints) -> Ints:
        expect(((shown >= 0) & (shown <= count * classes)).all(), _DO_NOT_ADD_UP)
        return np.bincount(shown, minlength=1 + count * classes)[1:].reshape(count, classes)

    counts = times_bit(used, cells + 1).masked().reveal_unordered(TABLE).map(table)
    if weights is None:
        return counts.map(Cells)
    by_row = times_bit(used, coarse_weights(weights, used)).masked()
    sums = _sums_by_cell(cells, by_row, count * classes).reshape(count, classes)
    return counts.map(Cells, sums.reveal(TABLE))


def _sums_by_cell(cells: Masked, values: Masked, count: int) -> Masked:
    """Add up (rows,) `WORD64` values into (count,) sums, by each row's cell in `WORD32`.

    A cell's number has two digits, and the sums are a product of their indicators. So the traffic
    for a row grows only with the square root of `count`.
    """
    bits = (count.bit_length() + 1) // 2
    high_digits = shift_right(cells, bits, WORD16).masked()

    def indicators(numbers: Masked) -> Masked:
        digits = numbers[:, None].narrowed(Moduli(np.array([1 << bits])))
        but_last = one_hot(digits, WORD64).masked()
        return concatenate([but_last, -but_last.sum(axis=1)[:, None] + 1], axis=1)

    def of_block(rows: slice) -> Shares:
        by_low_digit = (indicators(cells[rows]) * values[rows, None]).masked()
        by_high_digit = indicators(high_digits[rows]).transpose(1, 0)
        return by_high_digit.product(by_low_digit, partial(word_product, threads=Threads(1)))

    return reduce(add, map(of_block, blocks(len(cells), 4 << bits))).reshape(-1)[:count].masked()


def class_rows(
    said: Masked,
    truth: AtLabelOwner[Ints],
    weights: Weights,
    subsamples: AtLabelOwner[Ints],
    used: Masked,
    classes: int,
) -> AtCoordinator[ClassRows]:
    """List the `used` rows in a secret order, with the (numbers, rows) that the model `said`.

    Each row comes with its class, its subsample and any coarse weight.
    """
    if weights is not None:
        said = concatenate([widened(said, WORD64), coarse_weights(weights, used)[None]])
    # One word holds a row's subsample and class. It is never 0, which marks the other rows.
    packed = truth.map(lambda truth, subsamples: 1 + subsamples * classes + truth, subsamples)
    marks = Masked.from_label_owner(used.party, said.ring, used.shape, packed)
    lines = times_bit(used, concatenate([marks[None], said])).masked().transpose(1, 0)

    def rows(shown: Ints) -> ClassRows:
        marks, *numbers = shown[shown[:, 0] != 0].T
        expect(((marks > 0) & (marks <= SUBSAMPLES * classes)).all(), _DO_NOT_ADD_UP)
        row_subsamples, row_classes = np.divmod(marks - 1, classes)
        row_weights = None if weights is None else numbers.pop()
        expect(row_weights is None or (row_weights > 0).all(), _DO_NOT_ADD_UP)
        return ClassRows.of(np.array(numbers), row_classes, row_subsamples, row_weights)

    return lines.reveal_unordered(TABLE).map(rows)


def boosted_rows(
    verdicts: Masked,
    scores: Masked,
    hidden_bits: int,
    truth: AtLabelOwner[Ints],
    weights: Weights,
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

    return class_rows(said, truth, weights, subsamples, used, classes).map(as_scores)


def errors(
    predictions: Masked,
    truth: AtLabelOwner[Ints],
    weights: Weights,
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
    if weights is None:
        moments = _moments(stack([count, target, distance]), subsamples)
        by_row = stack([count, score, target])
    else:
        moments, by_row = _weighted_moments(
            stack([count, score, target, distance]), weights, subsamples
        )
    pooled = pooled_errors(moments)
    strata: AtCoordinator[Ints | None] = party.only_at(Coordinator, None)
    if by_stratum:
        strata = pooled_errors(stratum_sums(predictions, by_row))
    return pooled.map(_errors_of, strata, party.tell(TARGET, tuple[float, float], scale))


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


def pooled_errors(sums: Masked) -> AtCoordinator[Ints]:
    """Reveal (statistics, groups) sums that start with a count, with small groups pooled."""
    return sums_by_run(sums, sums[0].reveal(ERRORS).map(run_ends), ERRORS)


def _errors_of(moments: Ints, strata: Ints | None, scale: tuple[float, float]) -> Errors:
    parts = tuple(ErrorSums.of(sums, *scale) for sums in moments.T.tolist())
    return Errors(parts, None if strata is None else Strata.of_scores(strata, *scale))


def _moments(terms: Masked, subsamples: AtLabelOwner[Ints] | None) -> Masked:
    """Return (5, subsamples) `error_moments`, from each used row's 1, y and |e|, and else zeros."""
    rows = terms.shape[1]
    terms = widened(terms, ring_for(rows * LARGEST_VALUE**2))
    squares = terms[1:] * terms[1:]
    sums = by_subsample(terms, squares, subsamples)
    count, total, absolute, total_of_squares, squared = sums
    return stack([count, total, total_of_squares, absolute, squared])


def _weighted_moments(
    terms: Masked, weights: AtLabelOwner[RowWeights], subsamples: AtLabelOwner[Ints] | None
) -> tuple[Masked, Masked]:
    """Return (6, subsamples) weighted `error_moments`, and the (4, rows) terms of `stratum_sums`.

    `terms` holds each used row's 1, prediction, y and |e|, and zeros for the other rows.
    """
    terms = widened(terms, ring_for(2**TOTAL_BITS * LARGEST_VALUE**2))
    fine = weights.map(lambda weights: weights.fine)
    weighted = (
        terms * Masked.from_label_owner(terms.party, terms.ring, terms.shape[1:], fine)
    ).masked()
    weight, score, target, distance = weighted
    sums = by_subsample(
        stack([terms[0], weight, target, distance]), weighted[2:] * terms[2:], subsamples
    )
    count, total_weight, total, absolute, total_of_squares, squared = sums
    moments = stack([count, total, total_of_squares, absolute, squared, total_weight])
    return moments, stack([terms[0], score, target, weight])


def by_subsample(terms: Masked, products: Shares, subsamples: AtLabelOwner[Ints] | None) -> Masked:
    """Add up (terms, rows) and then (products, rows) by subsample, or as one if there are none."""
    if subsamples is None:
        return concatenate([terms.sum(axis=1).shares(), products.sum(axis=1)])[:, None].masked()
    terms = concatenate([terms, products.masked()])

    def of_block(block: slice) -> Shares:
        is_in = subsamples.map(lambda by_row: by_row[block, None] == np.arange(SUBSAMPLES))
        shape = block.stop - block.start, SUBSAMPLES
        return terms[:, block].dot(Masked.from_label_owner(terms.party, terms.ring, shape, is_in))

    row_blocks = blocks(terms.shape[1], 4 * len(terms) * SUBSAMPLES)
    return reduce(add, map(of_block, row_blocks)).masked()


def stratum_sums(scores: Masked, terms: Masked) -> Masked:
    """Add up (terms, rows) into (terms, strata), by each row's score and the `STRATUM_STARTS`."""

    def of_block(rows: slice) -> Shares:
        is_below = is_negative(scores[rows] - STRATUM_STARTS[:, None], LARGEST_VALUE)
        return times_bit(is_below, terms[:, None, rows]).sum(axis=2)

    below = reduce(add, map(of_block, blocks(len(scores), 8 * len(STRATUM_STARTS)))).masked()
    running = concatenate([below, terms.sum(axis=1)[:, None]], axis=1)
    return concatenate([running[:, :1], running[:, 1:] - running[:, :-1]], axis=1)

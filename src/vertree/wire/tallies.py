"""What measuring a model sends. A reader raises `ProtocolError` at anything malformed."""

from collections.abc import Sequence
from dataclasses import astuple, replace

import numpy as np

from vertree.core.assessment.tallies import STRATUM_STARTS, SUBSAMPLES, ClassRows, Errors, Strata
from vertree.core.errors import expect
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.metrics import Cells, ErrorSums
from vertree.wire.convert import read_int64, write_numbers
from vertree.wire.generated.job_pb2 import TableShares, Tally

_MOMENTS = 5


def write_tally(tally: Cells | ClassRows | Errors) -> Tally:
    """Write a classifier's cells or rows, or a regression's sums of errors."""
    if isinstance(tally, Errors):
        return _write_errors(tally)
    if isinstance(tally, ClassRows):
        table = np.vstack([tally.said, tally.classes, tally.subsamples])
    else:
        table = tally.counts
    weights = None if tally.weights is None else write_numbers(tally.weights)
    return Tally(table=write_numbers(table), weights=weights)


def _write_errors(tally: Errors) -> Tally:
    parts = [sums for sums in tally.subsamples if isinstance(sums, ErrorSums)]
    message = Tally(errors=[number for sums in parts for number in astuple(sums)[:_MOMENTS]])
    if parts[0].weight is not None:
        message.weights.CopyFrom(write_numbers(np.array([sums.mass for sums in parts])))
    if strata := tally.strata:
        assert strata.tops is not None
        message.strata[:] = np.hstack(
            [strata.rows, strata.predicted, strata.actual, strata.tops]
        ).tolist()
        if strata.weights is not None:
            message.strata_weights[:] = strata.weights.tolist()
    return message


def read_cells(message: Tally, groups: int, classes: int) -> Cells:
    """Read a classifier's rows as they were added up by group and class."""
    counts = read_int64(message.table, groups, classes)
    return Cells(counts, read_weights(message, counts))


def read_weights(message: Tally | TableShares, counts: Ints) -> Ints | None:
    """Read any weights of groups that have these numbers of rows. They get the same shape."""
    if not message.HasField("weights"):
        return None
    weights = read_int64(message.weights, *counts.shape)
    expect((np.sign(weights) == np.sign(counts)).all(), "the weights do not fit the rows")
    return weights


def read_rows(message: Tally, numbers: int, groups: int, classes: int) -> ClassRows:
    """Read a classifier's rows, each with its class and its subsample.

    The model gave `numbers` numbers for each row, of which the first must be below `groups`.
    """
    table = read_int64(message.table, -1)
    expect(len(table) % (numbers + 2) == 0, "a list has the wrong length")
    table = table.reshape(numbers + 2, -1)
    places = table[[0, -2, -1]].T
    limits = (groups, classes, SUBSAMPLES)
    expect(((places >= 0) & (places < limits)).all(), "a list holds a number that is out of range")
    weights = read_weights(message, np.ones_like(table[0]))
    return ClassRows.of(table[:-2], table[-2], table[-1], weights)


def read_errors(message: Tally, subsamples: int, by_stratum: bool) -> Errors:
    """Read a regression's sums of errors for each subsample, and its strata if `by_stratum`."""
    moments = read_floats(message.errors, subsamples * _MOMENTS).reshape(subsamples, -1)
    weights = read_weights(message, moments[:, 0].astype(np.int64))
    errors = tuple(
        ErrorSums(int(rows), mean, variation, absolute, squared)
        for rows, mean, variation, absolute, squared in moments.tolist()
    )
    if weights is not None:
        by_subsample = zip(errors, weights.tolist(), strict=True)
        errors = tuple(replace(sums, weight=weight) for sums, weight in by_subsample)
    if not by_stratum:
        return Errors(errors)
    count = len(STRATUM_STARTS) + 1
    numbers = read_floats(message.strata, 4 * count - 1)
    strata = Strata(*np.split(numbers, [count, 2 * count, 3 * count]))
    if weights is not None:
        strata = replace(strata, weights=read_floats(message.strata_weights, count))
    return Errors(errors, strata)


def read_floats(numbers: Sequence[float], count: int) -> Floats:
    """The numbers as an array of shape (count,). They must all be finite."""
    expect(len(numbers) == count and np.isfinite(numbers).all(), "the sums are malformed")
    return np.array(numbers)

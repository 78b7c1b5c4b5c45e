"""What measuring a model sends. A reader raises `ProtocolError` at anything malformed."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from vertree.core.assessment.tallies import STRATUM_STARTS, SUBSAMPLES, ClassRows, Errors, Strata
from vertree.core.errors import expect
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.metrics import ErrorSums
from vertree.wire.convert import read_int64, write_numbers
from vertree.wire.generated.job_pb2 import Tally

_MOMENTS = 5


def write_tally(tally: Ints | ClassRows | Errors) -> Tally:
    """Write a table of counts, a classifier's rows, or a regression's sums of errors."""
    if isinstance(tally, ClassRows):
        return Tally(table=write_numbers(np.vstack([tally.said, tally.classes, tally.subsamples])))
    if not isinstance(tally, Errors):
        return Tally(table=write_numbers(tally))
    errors = [number for sums in tally.subsamples for number in astuple(sums)[:_MOMENTS]]
    return Tally(errors=errors, strata=np.hstack(astuple(tally.strata)) if tally.strata else ())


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
    return ClassRows.of(table[:-2], table[-2], table[-1])


def read_errors(message: Tally, subsamples: int, by_stratum: bool) -> Errors:
    """Read a regression's sums of errors for each subsample, and its strata if `by_stratum`."""
    moments = read_floats(message.errors, subsamples * _MOMENTS).reshape(subsamples, -1).tolist()
    errors = tuple(
        ErrorSums(int(rows), mean, variation, absolute, squared)
        for rows, mean, variation, absolute, squared in moments
    )
    if not by_stratum:
        return Errors(errors)
    count = len(STRATUM_STARTS) + 1
    numbers = read_floats(message.strata, 4 * count - 1)
    return Errors(errors, Strata(*np.split(numbers, [count, 2 * count, 3 * count])))


def read_floats(numbers: Sequence[float], count: int) -> Floats:
    """The numbers as an array of shape (count,). They must all be finite."""
    expect(len(numbers) == count and np.isfinite(numbers).all(), "the sums are malformed")
    return np.array(numbers)

"""The tally of a model of counts. core/protocols/mpc/poisson.py gathers the same under masks.

Half the deviance of a count y with the expectation μ is (y·ln y − y) − y·ln μ + μ. The label owner
can work out the first term by itself, and so also all that the deviance of one common rate needs.
"""

import numpy as np

from vertree.core.assessment.pooling import runs_of
from vertree.core.assessment.tallies import STRATUM_STARTS, SUBSAMPLES, Errors, Strata
from vertree.core.system.arrays import Ints
from vertree.core.tree.gradients import ONE
from vertree.core.tree.metrics import DevianceSums
from vertree.core.tree.poisson import (
    AMOUNT_BITS,
    MEASURING_UNIT,
    measured_counts,
    offsets_of,
    within_tables,
)

STRATUM_FACTOR = 2
"""A score times this is divided at `STRATUM_STARTS`, which so reach to a factor of 1,000."""


def known_terms(amounts: Ints, origin: float) -> Ints:
    """Return (5, rows): y, the exposure t, the offset, y·ln(y / t) and y·ln y − y.

    The last two are in `MEASURING_UNIT`. `amounts` is (rows, 2).
    """
    counts, exposures = amounts.T / 2**AMOUNT_BITS
    logarithms = np.log(np.where(counts > 0, counts, 1))
    products = counts * np.stack([logarithms - np.log(exposures), logarithms - 1])
    whole = np.rint(products * MEASURING_UNIT).astype(np.int64)
    return np.vstack([amounts.T, offsets_of(amounts, origin), whole])


def deviances_of(
    amounts: Ints, scores: Ints, weights: Ints | None, subsamples: Ints | None, origin: float
) -> Errors:
    """Tally rows with these (rows, 2) amounts, by subsample or else as one, and by stratum.

    The other arrays are (rows,). A group with too few rows joins its neighbour.
    """
    counts, exposures, offsets, saturated, constants = known_terms(amounts, origin)
    margins = within_tables(scores + offsets)
    expected = measured_counts(margins)
    halves = constants - counts * margins + expected

    def summed(terms: list[Ints], groups: Ints, count: int) -> Ints:
        """Return each group's number of rows, and then its weighted sum of each term."""
        runs = runs_of(groups, count)
        exact = np.stack(terms, axis=1).astype(object)
        sums = np.zeros((count, len(terms)), object)
        np.add.at(sums, runs, exact if weights is None else exact * weights.astype(object)[:, None])
        return np.vstack([np.bincount(runs, minlength=count), sums.T])

    terms = [counts, exposures, saturated, halves]
    if subsamples is None:
        by_subsample = summed(terms, np.zeros_like(scores), 1)
    else:
        by_subsample = summed(terms, subsamples, SUBSAMPLES)
    strata = np.searchsorted(STRATUM_STARTS, STRATUM_FACTOR * scores, side="right")
    terms = [expected, counts, exposures, np.ones_like(counts)]
    return tally_of(by_subsample, summed(terms, strata, len(STRATUM_STARTS) + 1), origin)


def tally_of(by_subsample: Ints, by_stratum: Ints | None, origin: float) -> Errors:
    """Convert integer sums into a tally.

    `by_subsample` is (5, subsamples): the rows, y, t, y·ln(y / t) and half the deviance. Any
    `by_stratum` is (5, strata): the rows, μ, y, t and 1. All but the rows are weighted.
    """
    parts = tuple(
        DevianceSums(rows, counts, exposures, saturated / ONE, 2 * halves / ONE)
        for rows, counts, exposures, saturated, halves in by_subsample.T.tolist()
    )
    if by_stratum is None:
        return Errors(parts)
    rows, expected, counts, exposures, weights = by_stratum.astype(float)
    tops = np.exp(origin + (STRATUM_STARTS - 0.5) / STRATUM_FACTOR / ONE)
    is_weighted = (weights != rows).any()
    strata = Strata(rows, expected / ONE, counts, tops, weights if is_weighted else None, exposures)
    return Errors(parts, strata)

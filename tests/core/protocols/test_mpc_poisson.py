"""The exponential in integers, against the true one and against its twin under masks."""

import numpy as np
import pytest

from support.three import computed
from vertree.core.crypto.masked.rings import WORD64
from vertree.core.protocols.mpc import poisson as masked
from vertree.core.tree import poisson
from vertree.core.tree.gradients import MEAN_WEIGHT, ONE
from vertree.core.tree.losses import PoissonLoss

ENDS = np.add.outer([poisson.LOWEST_MARGIN, poisson.HIGHEST_MARGIN, 0], np.arange(-33, 34))
MARGINS = np.r_[ENDS.ravel(), -(2**31), 2**31, np.arange(-31 * ONE, 4 * ONE, 4099)]


def test_measured_counts_are_the_exponential_to_eight_digits():
    margins = poisson.within_tables(MARGINS)
    counts = poisson.measured_counts(margins) / poisson.MEASURING_UNIT
    assert np.allclose(counts, np.exp(margins / ONE), rtol=1e-8, atol=1e-9)
    assert counts.min() >= 0 and counts.max() < 2**poisson.HEADROOM_BITS


def test_the_twins_agree_within_the_tables_and_beyond_them():
    def measured(margins):
        return masked.measured_counts(masked.within_tables(margins))

    expected = poisson.measured_counts(poisson.within_tables(MARGINS))
    assert np.array_equal(computed(measured, (WORD64, MARGINS)), expected)


@pytest.mark.parametrize("rows", [1, 2**16 - 1, 2**20, 2**25 - 1])
def test_weighted_sums_fit_a_word(rows):
    loss = PoissonLoss(rows)
    assert loss.derivatives(MARGINS, 0, None, 0).max() <= loss.row_curvature
    assert rows * (MEAN_WEIGHT + 1) * loss.row_curvature < 2**62

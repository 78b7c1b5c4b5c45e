"""Turning weights and targets into integers."""

from fractions import Fraction

import numpy as np

from vertree.core.system.arrays import Flags, Floats, Ints

_TOLERATED_ERROR = 0.05


def scale_for(ratios: Floats, top: int) -> int:
    """Return the factor that turns `ratios` from 0 to 1 into integers. It lies in (top / 2, top].

    If the ratios are all fractions with a small common denominator, as counts and prices are, the
    factor is a multiple of that. Rounding then changes no proportion, so what ties in the data
    still ties.
    """
    denominator = 1
    while (inexact := np.abs((scaled := ratios * denominator) - np.rint(scaled)) > 1e-7).any():
        most = min(top, 2**20) // denominator
        factor = Fraction(float(scaled[inexact].min())).limit_denominator(max(most, 1)).denominator
        if factor == 1:
            return top
        denominator *= factor
    return top // denominator * denominator


def whole_weights(weights: Floats, top: int) -> Ints:
    """Integers from 1 to `top` in the proportions of these positive weights, in lowest terms."""
    ratios = weights / weights.max()
    whole = np.maximum(np.rint(ratios * scale_for(ratios, top)), 1).astype(np.int64)
    return np.asarray(whole // np.gcd.reduce(whole))


def weights_within(weights: Floats, bits: int) -> Ints:
    """Return `whole_weights` that add up to less than 2 to the power of `bits`."""
    return whole_weights(weights, int(2 ** (bits - 1) / (weights / weights.max()).sum()))


def are_distorted(weights: Floats, bits: int) -> Flags:
    """Mark the weights whose proportions `weights_within` changes by more than a twentieth."""
    whole = weights_within(weights, bits)
    return np.asarray(np.abs(weights / weights.max() * whole.max() / whole - 1) > _TOLERATED_ERROR)

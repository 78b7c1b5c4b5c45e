"""Exact comparisons of fractions, for the splits whose gains floats cannot tell apart."""

import numpy as np
from numpy.typing import NDArray

from vertree.core.system.arrays import Floats, Ints, run_starts

BigInts = NDArray[np.object_]
"""Python's integers, which never overflow."""


def summed_fractions(fractions: tuple[BigInts, BigInts], starts: Ints) -> tuple[BigInts, BigInts]:
    """Add up each run of fractions, from one of `starts` to the next."""
    numerators, denominators = fractions
    common = np.multiply.reduceat(denominators, starts)
    spread = common.repeat(np.diff(starts, append=len(denominators)))
    return np.add.reduceat(numerators * (spread // denominators), starts), common


def first_greatest(fractions: tuple[BigInts, BigInts], group: Ints) -> Ints:
    """Return the place of the first greatest fraction in each run of equal `group` numbers."""
    numerators, denominators = fractions
    places = np.arange(len(group))
    starts = run_starts(group)
    best = starts.copy()
    run = np.searchsorted(starts, places, side="right") - 1
    # Most contests are true ties, and end after one pass.
    while len(places):
        leader = best[run[places]]
        beats = (
            numerators[places] * denominators[leader] > numerators[leader] * denominators[places]
        )
        places = places[beats.astype(bool)]
        firsts = places[run_starts(run[places])]
        best[run[firsts]] = firsts
    return best


def sort_keys(numerators: Ints, denominators: Ints) -> Floats | Ints:
    """Return keys in the shape of `numerators` that sort and tie exactly as the fractions do."""
    if int(numerators.max(initial=0)) * int(denominators.max(initial=0)) < 2**50:
        return np.asarray(numerators / denominators)
    # Two different fractions with denominators below 2⁶⁴ differ by more than 2⁻¹²⁸.
    scaled = (numerators.astype(object) << 128) // denominators.astype(object)
    return np.asarray(np.unique(scaled.ravel(), return_inverse=True)[1].reshape(scaled.shape))

"""Array types, and the two integer layouts that the rest of the code shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]


def narrow(values: Ints, limit: int) -> Ints:
    """Return `values`, all in 0 … `limit`, in the smallest unsigned type that holds `limit`."""
    return values.astype(np.min_scalar_type(limit), copy=False)


def run_starts(values: Ints) -> Ints:
    """Return the (runs,) int64 positions at which a run of equal (n,) `values` begins."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return np.flatnonzero(changed)

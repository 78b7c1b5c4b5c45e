"""Small numbers as planes of bits: plane i holds bit i of every number, eight to a byte."""

import numpy as np
from numpy.typing import NDArray

from vertree.core.system.arrays import Ints

Planes = NDArray[np.uint8]
"""(planes, bytes) uint8, with the plane of the lowest bit first."""


def planes_for(values: int) -> int:
    """Return how many planes the numbers 0 … `values` − 1 need, which is at least one."""
    return max(1, (values - 1).bit_length())


def plane_bytes(count: int) -> int:
    """Return the bytes in one plane of `count` numbers."""
    return (count + 7) // 8


def to_planes(numbers: Ints, planes: int) -> Planes:
    """Pack (count,) integers into (planes, plane_bytes(count)) uint8.

    A negative number raises `ValueError`. The caller chooses enough planes: higher bits are
    dropped.
    """
    if numbers.dtype.kind == "i" and numbers.min(initial=0) < 0:
        raise ValueError("bit planes cannot hold negative numbers")
    return np.stack([np.packbits(numbers >> plane & 1) for plane in range(planes)])


def from_planes(planes: Planes, count: int) -> Ints:
    """Unpack (planes, bytes) uint8 into (count,) integers of the smallest unsigned type."""
    kind = np.min_scalar_type((1 << len(planes)) - 1)
    numbers = np.unpackbits(planes[-1], count=count).astype(kind, copy=False)
    for plane in planes[-2::-1]:
        numbers += numbers  # Shifts left by one bit.
        numbers |= np.unpackbits(plane, count=count)
    return numbers

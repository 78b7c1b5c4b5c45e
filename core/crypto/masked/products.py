"""Large matrix products in words and in bits, by the C kernel or else by BLAS.

numpy's words integer `matmul` is far too slow for them.
"""

import os
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from vertree.core.crypto.masked.rings import Elements
from vertree.core.system.arrays import Flags, Ints
from vertree.core.system.threads import Threads

try:
    from vertree.core.crypto.masked import _products

    VECTOR_BITS = _products.vector_bits()
except ImportError:
    VECTOR_BITS = 0

_BLAS_ELEMENTS_AT_ONCE = 2**19
_ELEMENTS_WORTH_A_THREAD = 2**22
_BYTES_IN_A_LINE = 64
"""The kernel skips columns by the cache line."""


def kernel_bits() -> int:
    """The width of the kernel's vectors, or 0 if it is not built or `VERTREE_NO_KERNEL` is set."""
    return 0 if os.environ.get("VERTREE_NO_KERNEL") else VECTOR_BITS


def word_product(
    left: Elements, right: Elements, threads: Threads, wanted: Flags | None = None
) -> Elements:
    """Multiply (lefts, rows) by (rows, width), both uint32 or both uint64, wrapping around.

    If only some of the (width,) columns are `wanted`, the others of the result may hold anything.
    """
    count = max(1, min(threads.count, right.size // _ELEMENTS_WORTH_A_THREAD))
    blocks = [slice(*ends) for ends in pairwise(np.linspace(0, len(right), count + 1).astype(int))]
    multiply = partial(_by_kernel, wanted=wanted) if kernel_bits() else _words_by_blas
    parts = Threads(count).map(lambda rows: multiply(left[:, rows], right[rows]), blocks)
    return reduce(np.add, parts)


def sums_by_bin(values: Elements, bins: Ints, count: int) -> Elements:
    """Add up (rows, lefts) words by their (rows,) `bins`, into (count, lefts), wrapping around."""
    sums = np.zeros((count, values.shape[1]), values.dtype)
    if kernel_bits():
        _products.add_by_bin(values, np.ascontiguousarray(bins, np.uint16), sums, *sums.shape)
    else:
        for by_bin, by_row in zip(sums.T, values.T, strict=True):
            np.add.at(by_bin, bins, by_row)
    return sums


def bit_product(left: Elements, right: Elements) -> Elements:
    """Multiply (lefts, rows) `FLAGS` by (rows, bytes) `PACKED` modulo 2, giving `PACKED`."""
    if kernel_bits():
        width = right.shape[1]
        if width < _BYTES_IN_A_LINE:  # The kernel takes less than a vector byte by byte.
            right = np.hstack([right, np.zeros((len(right), _BYTES_IN_A_LINE - width), np.uint8)])
        return _by_kernel(left, right)[:, :width]
    out = np.empty((len(left), right.shape[1]), np.uint8)
    flags = left.astype(np.float32)
    step = max(1, _BLAS_ELEMENTS_AT_ONCE // len(right))
    for start in range(0, right.shape[1], step):
        bits = np.unpackbits(right[:, start : start + step], axis=1).astype(np.float32)
        out[:, start : start + step] = np.packbits((flags @ bits).astype(np.int32) & 1, axis=1)
    return out


def _by_kernel(left: Elements, right: Elements, wanted: Flags | None = None) -> Elements:
    lines = b""
    if wanted is not None and not wanted.all():
        starts = np.arange(0, len(wanted), _BYTES_IN_A_LINE // right.itemsize)
        lines = np.logical_or.reduceat(wanted, starts).tobytes()
    out = np.zeros((len(left), right.shape[1]), right.dtype)
    if right.size:
        left = np.require(left, requirements=["C", "A"])
        right = np.require(right, requirements=["C", "A"])
        _products.add_product(
            left,
            right,
            out,
            len(left),
            len(right),
            out.shape[1],
            out.itemsize,
            kernel_bits(),
            lines,
        )
    return out


def _words_by_blas(left: Elements, right: Elements) -> Elements:
    """Words are cut into 16-bit digits, whose products add up exactly in float64."""
    out = np.zeros((len(left), right.shape[1]), np.uint64)
    digits = right.itemsize // 2
    step = max(1, _BLAS_ELEMENTS_AT_ONCE // max(1, right.shape[1]))
    for start in range(0, len(right), step):
        ours, theirs = (
            np.moveaxis(words[..., None].view("<u2"), 2, 0).astype(float, order="C")
            for words in (left[:, start : start + step], right[start : start + step])
        )
        for high, digit in enumerate(theirs):
            for low, product_of_digits in enumerate(ours[: digits - high] @ digit):
                out += product_of_digits.astype(np.uint64) << np.uint64(16 * (high + low))
    return out.astype(right.dtype)

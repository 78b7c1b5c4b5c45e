"""The bytes beneath an array of texts: views of them, and checks that spare slow searches."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from vertree.core.system.arrays import Ints

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def offsets_of(text: pa.Array) -> Ints:
    """Return the (n + 1,) places in the array's bytes where each text starts and the last ends."""
    width = 8 if pa.types.is_large_string(text.type) else 4
    return np.frombuffer(text.buffers()[1], f"i{width}", len(text) + 1, text.offset * width)


def bytes_of(text: pa.Array) -> pa.Buffer:
    """Return the texts end to end, without a copy."""
    offsets = offsets_of(text)
    return text.buffers()[2][offsets[0] : offsets[-1]]


def cut_at(content: bytes | pa.Buffer, offsets: Ints) -> pa.LargeStringArray:
    """Return the n pieces of `content` between the (n + 1,) `offsets`, without a copy."""
    bounds = pa.py_buffer(offsets.astype(np.int64, copy=False))
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, bounds, pa.py_buffer(content))


def may_hold(text: pa.Array, parts: Iterable[str]) -> bool:
    """Return False only if no text has any of `parts` in it.

    One search through all the bytes is some twenty times as fast as Arrow's search of each text.
    """
    if not len(text):
        return False
    start, stop = offsets_of(text)[[0, -1]]
    content = bytes_of(text).to_pybytes() if stop > start else b""
    return any(part.encode() in content for part in parts)


def may_repeat(text: pa.Array) -> bool:
    """Return False only if no two texts are equal. There must be no nulls.

    Comparing only each text's length and its first and last eight bytes is about nine times as
    fast as Arrow's `count_distinct`.
    """
    offsets = offsets_of(text)
    content = np.frombuffer(text.buffers()[2], np.uint8, offsets[-1])
    padded = np.pad(content, 8)
    # Word i is the eight bytes that end before byte i of the content.
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    lengths = np.diff(offsets).astype(np.uint64)
    foreign_bits = 8 * (8 - np.minimum(lengths, 8))  # Those of a short text's neighbour.
    first = words[8:][offsets[:-1]] << foreign_bits
    last = words[offsets[1:]] >> foreign_bits
    digests = np.sort((first * _ODD_MULTIPLIER + lengths) * _ODD_MULTIPLIER + last)
    return bool((digests[1:] == digests[:-1]).any())

"""Passing arrays between Arrow and numpy, and matching patterns.

`pa.array`, `pa.scalar` and `Array.to_numpy` each import pandas, which would cost every party a
third of a second. So does a Python value given to a compute function. These use the buffers.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertree.core.system.arrays import Flags, Floats

SAMPLE_ROWS = 1000
"""How many cells are looked at before a quick way of reading is tried on all."""

_ROWS_PER_CAST = 2**16
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def strings(texts: Iterable[str]) -> pa.Array:
    """Python texts as a `large_string` array."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def is_utf8(content: bytes) -> bool:
    """Whether `content` would decode strictly. Unlike decoding, this builds no text."""
    offsets = pa.py_buffer(np.array([0, len(content)], np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(content)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """(n,) numbers or booleans as an Arrow array of the same type, without nulls."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(array: pa.Array, dtype: type[np.generic], null: float = 0) -> NDArray[Any]:
    """Numbers or booleans as a (n,) array of `dtype`, perhaps read-only, with `null` for nulls."""
    if not len(array):
        return np.empty(0, dtype)
    stored = np.dtype(np.uint8 if dtype is np.bool_ else dtype)
    array = array.cast(pa.from_numpy_dtype(stored), safe=False)
    values = np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * stored.itemsize)
    if array.null_count:
        values = values.copy()
        values[~is_filled(array)] = null
    return values


def floats(array: pa.Array) -> Floats:
    """Numbers, or the texts of bare numbers, as (n,) float64 with NaN for nulls."""
    return to_numpy(array, np.float64, np.nan)


def is_filled(array: pa.Array) -> Flags:
    """(n,) bool: which entries are not null."""
    bitmap = array.buffers()[0]
    if bitmap is None:
        return np.full(len(array), not array.null_count)
    first_byte, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(bitmap, np.uint8, offset=first_byte)
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def matches(text: pa.Array, pattern: str) -> Flags:
    """(n,) bool: which texts hold the RE2 `pattern`. A null does not."""
    return to_numpy(pc.match_substring_regex(text, pattern), np.bool_)


def is_among(text: pa.Array, words: Iterable[str]) -> Flags:
    """(n,) bool: which texts are one of `words`."""
    return to_numpy(pc.is_in(text, strings(words).cast(text.type)), np.bool_)


def may_hold(text: pa.Array, parts: Iterable[str]) -> bool:
    """False only if no text has any of `parts` in it. This is far quicker than a pattern."""
    if not len(text):
        return False
    start, stop = _offsets(text)[[0, -1]].tolist()
    content = text.buffers()[2][start:stop].to_pybytes() if stop > start else b""
    return any(part.encode() in content for part in parts)


def only_where(text: pa.Array, kept: Flags) -> pa.Array:
    """`text` with null wherever the (n,) `kept` is false."""
    if kept.all():
        return text
    bitmap = from_numpy(kept & is_filled(text)).buffers()[1]
    buffers = [bitmap, pa.py_buffer(_offsets(text)), text.buffers()[2]]
    return pa.Array.from_buffers(text.type, len(text), buffers)


def cast_unless_missing(
    text: pa.Array, type_: pa.DataType, missing: Sequence[str]
) -> Iterator[pa.Array]:
    """Yield `text` in blocks as `type_`, with null for the empty and the `missing` texts.

    Raises `ArrowInvalid` at a block with any other text. A cast that fails is slow and does not
    stop at the first fault, so the first block is short.
    """
    # Looking for the words costs as much as the cast, so it waits until a cast has failed. That
    # will not do for a word that the cast would take.
    has_words = any(character.isdigit() for word in missing for character in word)
    starts = [0, *range(SAMPLE_ROWS, len(text), _ROWS_PER_CAST), len(text)]
    for start, stop in pairwise(starts):
        block = text[start:stop]
        block = only_where(block, np.diff(_offsets(block)) > 0)
        if not has_words:
            try:
                yield block.cast(type_)
                continue
            except pa.ArrowInvalid:
                has_words = True
        yield only_where(block, ~is_among(block, missing)).cast(type_)


def groups_of(text: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """What each named group of `pattern` matches: null if it is empty or the text does not fit."""
    found = pc.extract_regex(text, pattern)
    return {
        field.name: only_where(part, to_numpy(pc.binary_length(part), np.int64) > 0)
        for field, part in zip(found.type, found.flatten(), strict=True)
    }


def distinct(array: pa.Array) -> tuple[pa.Array, NDArray[np.int32]]:
    """The distinct entries, null included, as they first occur, and each entry's (n,) place."""
    encoded = array.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, to_numpy(encoded.indices, np.int32)


def may_repeat(text: pa.Array) -> bool:
    """False only if no two texts are equal. This is far quicker than `distinct`.

    It compares each text's length, and its first and last eight bytes. There must be no nulls.
    """
    offsets = _offsets(text)
    content = np.frombuffer(text.buffers()[2], np.uint8, offsets[-1])
    padded = np.pad(content, 8)
    # Word i is the eight bytes that end before byte i of the content.
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    lengths = np.diff(offsets).astype(np.uint64)
    foreign_bits = 8 * (8 - np.minimum(lengths, 8))  # Those of a short text's neighbour.
    first, last = words[8:][offsets[:-1]] << foreign_bits, words[offsets[1:]] >> foreign_bits
    digests = np.sort((first * _ODD_MULTIPLIER + lengths) * _ODD_MULTIPLIER + last)
    return bool((digests[1:] == digests[:-1]).any())


def _offsets(text: pa.Array) -> NDArray[Any]:
    """(n + 1,): where each text starts among the bytes, and where the last ends."""
    width = 8 if pa.types.is_large_string(text.type) else 4
    return np.frombuffer(text.buffers()[1], f"i{width}", len(text) + 1, text.offset * width)

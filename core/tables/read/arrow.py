"""Passing arrays between Arrow and numpy, and matching patterns.

`pa.array`, `pa.scalar` and `Array.to_numpy` each import pandas, which would cost every party a
third of a second. So does a Python value given to a compute function. These use the buffers.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertree.core.system.arrays import Flags, Floats


def strings(texts: Iterable[str]) -> pa.Array:
    """Python texts as a `large_string` array."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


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
    return np.where(is_filled(array), values, dtype(null)) if array.null_count else values


def floats(array: pa.Array) -> Floats:
    """Numbers, or the texts of bare numbers, as (n,) float64 with NaN for nulls."""
    return to_numpy(array, np.float64, np.nan)


def is_filled(array: pa.Array) -> Flags:
    """(n,) bool: which entries are not null."""
    return to_numpy(array.is_valid(), np.bool_)


def matches(text: pa.Array, pattern: str) -> Flags:
    """(n,) bool: which texts hold the RE2 `pattern`. A null does not."""
    return to_numpy(pc.match_substring_regex(text, pattern), np.bool_)


def is_among(text: pa.Array, words: Iterable[str]) -> Flags:
    """(n,) bool: which texts are one of `words`."""
    return to_numpy(pc.is_in(text, strings(words).cast(text.type)), np.bool_)


def may_hold(text: pa.Array, characters: str) -> bool:
    """False only if no text has any of `characters`. This is far quicker than a pattern."""
    data = text.buffers()[2]
    content = data.to_pybytes() if data else b""
    return any(character.encode() in content for character in characters)


def only_where(text: pa.Array, kept: Flags) -> pa.Array:
    """`text` with null wherever the (n,) `kept` is false."""
    if kept.all():
        return text
    valid = np.concatenate([np.zeros(text.offset, bool), kept & is_filled(text)])
    buffers = [from_numpy(valid).buffers()[1], *text.buffers()[1:]]
    return pa.Array.from_buffers(text.type, len(text), buffers, offset=text.offset)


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

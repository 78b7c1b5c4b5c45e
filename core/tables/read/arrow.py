"""Arrow arrays to and from numpy and Python, and Arrow's text functions with numpy results.

`pa.array`, `pa.scalar` and `Array.to_numpy` import pandas, as does a Python value that is given to
a compute function. That would slow the start of every party, so this module makes other calls.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.read.text_bytes import cut_at

SAMPLE_ROWS = 1000
"""How many cells are looked at before a quick way of reading is tried on all."""

_ROWS_PER_CAST = 2**16
_BUILDER_BYTES = 2**31 - 2


def strings(texts: Iterable[str]) -> pa.Array:
    """Return Python texts as a `large_string` array, with "?" for any lone surrogate."""
    encoded = [text.encode(errors="replace") for text in texts]
    if sum(map(len, encoded)) > _BUILDER_BYTES:  # The builder does not report that it is full.
        return pa.array(encoded, pa.large_string())
    builder = pa.lib.StringBuilder()
    builder.append_values(encoded)
    return builder.finish().cast(pa.large_string())


def is_utf8(content: bytes) -> bool:
    """Return whether `content` is valid UTF-8. This takes a fifth of the time of decoding it."""
    try:
        cut_at(content, np.array([0, len(content)])).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """Return (n,) numbers or booleans as an Arrow array of the same type, without nulls."""
    if values.dtype == bool:
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _numbers(array: pa.Array, dtype: type[np.generic], null: float) -> NDArray[Any]:
    """Return `array` as a read-only (n,) array of `dtype`, with `null` in place of each null."""
    array = array.cast(pa.from_numpy_dtype(dtype), safe=False)
    if array.null_count:
        array = array.fill_null(from_numpy(np.array([null], dtype))[0])
    return np.from_dlpack(array)


def floats(array: pa.Array) -> Floats:
    """Return numbers, or texts of bare numbers, as read-only (n,) float64 with NaN for nulls."""
    return _numbers(array, np.float64, np.nan)


def integers(array: pa.Array) -> Ints:
    """Return integers as read-only (n,) int64, with 0 for nulls."""
    return _numbers(array, np.int64, 0)


def flags(array: pa.Array) -> Flags:
    """Return booleans as (n,) bool, with False for nulls."""
    return _numbers(array, np.uint8, 0).astype(bool)


def is_filled(array: pa.Array) -> Flags:
    """Return (n,) bool that tells which entries are not null."""
    return flags(array.is_valid())


def lengths_of(text: pa.Array) -> Ints:
    """Return the (n,) int64 number of bytes in each text, which is 0 for a null."""
    return integers(pc.binary_length(text))


def matches(text: pa.Array, pattern: str) -> Flags:
    """Return (n,) bool that tells which texts hold the RE2 `pattern`. A null does not."""
    return flags(pc.match_substring_regex(text, pattern))


def is_among(text: pa.Array, words: Iterable[str]) -> Flags:
    """Return (n,) bool that tells which texts are one of `words`."""
    return flags(pc.is_in(text, strings(words).cast(text.type)))


def only_where(text: pa.Array, kept: Flags) -> pa.Array:
    """Return `text` with null wherever the (n,) `kept` is false."""
    return text if kept.all() else pc.if_else(from_numpy(kept), text, pa.nulls(1, text.type)[0])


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
        block = only_where(block, lengths_of(block) > 0)
        if not has_words:
            try:
                yield block.cast(type_)
                continue
            except pa.ArrowInvalid:
                has_words = True
        yield only_where(block, ~is_among(block, missing)).cast(type_)


def groups_of(text: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Return the (n,) texts that each named group of the RE2 `pattern` matches, by its name.

    An entry is null if the group is empty, or if the text does not fit the pattern.
    """
    found = pc.extract_regex(text, pattern)
    return {
        field.name: only_where(part, lengths_of(part) > 0)
        for field, part in zip(found.type, found.flatten(), strict=True)
    }


def distinct(array: pa.Array) -> tuple[pa.Array, Ints]:
    """Return the distinct entries of `array`, and each entry's (n,) int32 place among them.

    They are in the order in which they first occur, and null counts as one of them.
    """
    encoded = array.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, _numbers(encoded.indices, np.int32, 0)

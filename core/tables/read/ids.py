"""IDs are text. This makes different exports of one ID equal, and keeps different IDs apart."""

from collections import Counter
from collections.abc import Sequence
from os.path import commonprefix

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertree.core.errors import InputError, quoted
from vertree.core.tables.read.cells import as_text
from vertree.core.tables.read.numbers import matches
from vertree.core.tables.read.raw import Cells, RawTable
from vertree.core.tables.table import KEY_JOINER

_LOST_DIGITS = "has lost digits to a number format; export the IDs as text"


def read_ids(raw: RawTable, key: Sequence[Cells]) -> NDArray[np.object_]:
    joiner = pa.scalar(KEY_JOINER, pa.large_string())
    ids = pc.binary_join_element_wise(*(_part(raw, cells) for cells in key), joiner)
    codes = ids.dictionary_encode().indices.to_numpy()
    if (repeated := codes != np.arange(len(codes))).any():
        row = int(np.argmax(repeated))
        raise InputError(
            f"{raw.origin}: duplicate ID {quoted(ids[row].as_py().replace(KEY_JOINER, ', '))} "
            f"on {raw.line_word}s {raw.lines[codes[row]]} and {raw.lines[row]}"
        )
    return np.asarray(ids.to_numpy(zero_copy_only=False), object)


def _part(raw: RawTable, cells: Cells) -> pa.Array:
    if pa.types.is_integer(cells.data.type) and not cells.data.null_count:
        return cells.data.cast(pa.large_string())
    if pa.types.is_floating(cells.data.type):
        values = cells.data.to_numpy(zero_copy_only=False)
        if (rounded := np.abs(values) >= 10.0 ** np.finfo(values.dtype).precision).any():
            raw.reject(cells, rounded, _LOST_DIGITS)
    text = as_text(raw, cells).fill_null("")
    if (empty := matches(text, "^$")).any():
        raw.reject(cells, empty, "is empty, and every row needs an ID")
    if (rounded := matches(text, r"^\d([.,]\d+[eE]\+?|[eE]\+)\d+$")).any():
        raw.reject(cells, rounded, _LOST_DIGITS)
    if not matches(text, r"^\d+([.,]0+)$").all():
        for separator in (",", r"\.", "[ \u00a0\u202f']"):
            if matches(text, rf"^(\d{{1,3}}|[1-9]\d{{0,2}}({separator}\d{{3}})+)$").all():
                return pc.replace_substring_regex(text, separator, "")
    text = pc.replace_substring_regex(text, r"^(-?\d+)[.,]0+$", r"\1")
    return pc.utf8_normalize(text, "NFC")


def describe_ids(ids: NDArray[np.object_]) -> str:
    """The pattern of a table's IDs, for an operator who wonders why few of them matched."""
    sample = [text.replace(KEY_JOINER, "+") for text in ids[:: max(1, len(ids) // 10_000)]]
    if not sample:
        return "there are none"
    shortest, longest = min(map(len, sample)), max(map(len, sample))
    traits = [f"{shortest}{'' if shortest == longest else f' to {longest}'} characters"]
    prefix = commonprefix(sample).rstrip("0123456789")  # noqa: RUF071
    if prefix:
        traits.append(f"prefix {quoted(prefix)}")
    styles = Counter(map(_style, sample))
    traits.append(" or ".join(style for style, _ in styles.most_common()))
    padded = any(text.startswith(prefix + "0") for text in sample)
    traits.append("leading zeros" if padded else "no leading zeros")
    return ", ".join(traits)


def _style(text: str) -> str:
    if text.isdigit():
        return "digits only"
    if text.isupper() or text.islower():
        return "upper case" if text.isupper() else "lower case"
    return "mixed case" if text.lower() != text else "digits and punctuation"

"""Numbers as people write them: decimal points or commas, grouped digits, currency signs."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.system.arrays import Flags, Floats

Mark = Literal["point", "comma"]

_SPACES = " \u00a0\u202f\u2009"
_BARE = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_UNIT = f"[{_SPACES}]?[$€£¥₹%][{_SPACES}]?"


def matches(text: pa.Array, pattern: str) -> Flags:
    found = pc.match_substring_regex(text, pattern).fill_null(False)
    return np.asarray(found.to_numpy(zero_copy_only=False))


def _pattern(point: str, group: str) -> str:
    # Groups of two occur in Indian lakhs and crores.
    grouped = rf"[1-9][0-9]{{0,2}}([{group}'’{_SPACES}][0-9]{{2,3}})*[{group}'’{_SPACES}][0-9]{{3}}"
    return rf"^[+-]?(({grouped}|[0-9]+)([{point}][0-9]*)?|[{point}][0-9]+)([eE][+-]?[0-9]+)?$"


def _cast(text: pa.Array, valid: Flags) -> Floats:
    kept = text if valid.all() else pc.if_else(valid, text, None)
    values: Floats = kept.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


def _read(text: pa.Array, mark: Mark) -> Floats:
    point, group = (".", ",") if mark == "point" else (",", ".")
    valid = matches(text, _pattern(point, group))
    digits = pc.replace_substring_regex(text, f"[{group}'’{_SPACES}]", "")
    return _cast(pc.replace_substring(digits, point, "."), valid)


def _without_ornaments(text: pa.Array) -> pa.Array:
    """Plain minus signs, and no currency or per cent sign provided that all cells agree on it."""
    text = pc.replace_substring_regex(text, r"^[−–]", "-")
    text = pc.replace_substring_regex(text, r"^\((.*)\)$", r"-\1")
    text = pc.replace_substring_regex(text, r"^([0-9.,]+)-$", r"-\1")
    units = pc.unique(pc.replace_substring_regex(text.drop_null(), "[^$€£¥₹%]", "")).to_pylist()
    # 5% among bare numbers may be 5 or 0.05, whereas $5 can only be 5.
    if units == ["%"] or (len(set(units) - {""}) == 1 and "%" not in units):
        text = pc.replace_substring_regex(text, f"^(-?){_UNIT}|{_UNIT}$", r"\1")
    return text


@dataclass(frozen=True)
class Readings:
    """A text column's numbers under each decimal mark: NaN where a cell is not one."""

    point: Floats
    comma: Floats

    @classmethod
    def of(cls, text: pa.Array) -> "Readings":
        bare = matches(text, _BARE)
        if bare.sum() < len(text) - text.null_count:
            distinct = text.dictionary_encode(null_encoding="encode")
            plain, rows = _without_ornaments(distinct.dictionary), distinct.indices.to_numpy()
            return cls(_read(plain, "point")[rows], _read(plain, "comma")[rows])
        # Most columns hold only bare numbers, and need no rewriting.
        point = _cast(text, bare)
        dotted = matches(text, r"\.")
        if not dotted.any():
            return cls(point, point)
        if (dotted & ~matches(text, r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$")).any():
            return cls(point, np.where(dotted, np.nan, point))
        return cls(point, _read(text, "comma"))

    def under(self, mark: Mark) -> Floats:
        return self.point if mark == "point" else self.comma

    @property
    def mark(self) -> Mark | None:
        """The decimal mark under which more cells are numbers."""
        point, comma = np.isnan(self.point).sum(), np.isnan(self.comma).sum()
        return None if point == comma else "point" if point < comma else "comma"

    @property
    def differ(self) -> Flags:
        return np.asarray((self.point != self.comma) & ~np.isnan(self.point + self.comma))

"""Numbers as people write them: decimal points or commas, grouped digits, currency signs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.read.arrow import (
    SAMPLE_ROWS,
    cast_unless_missing,
    floats,
    is_among,
    is_filled,
    matches,
    only_where,
    strings,
)
from vertree.core.tables.read.text_bytes import may_hold

Mark = Literal["point", "comma"]

_SPACES = " \u00a0\u202f\u2009"
_SIGNS = "$€£¥₹%"
_UNIT = f"[{_SPACES}]?[{_SIGNS}][{_SPACES}]?"
_CHARACTERS = f"^[-−–+(0-9.,{_SIGNS}][-+0-9.,'’eE(){_SPACES}{_SIGNS}]*$"
_ONE_GROUP = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


@dataclass(frozen=True)
class Readings:
    """Texts as numbers under each decimal mark: (n,) float64, with NaN where one is no number."""

    point: Floats
    comma: Floats
    percent_sign: bool = False

    @classmethod
    def of(cls, text: pa.Array, percent_as_fraction: bool) -> "Readings":
        """Read (n,) texts under both marks. 40% is 0.4 with `percent_as_fraction`, and else 40."""
        text = only_where(text, matches(text, _CHARACTERS))
        if text.null_count == len(text):
            nothing = np.full(len(text), np.nan)
            return cls(nothing, nothing)
        plain, percent_sign = _without_ornaments(text)
        scaled = percent_sign and percent_as_fraction
        return cls(_read(plain, "point", scaled), _read(plain, "comma", scaled), percent_sign)

    def under(self, mark: Mark) -> Floats:
        """Return the (n,) numbers that the texts are if `mark` is the decimal mark."""
        return self.point if mark == "point" else self.comma

    def likelier_mark(self, uses: Ints) -> Mark | None:
        """Return the mark under which more cells are numbers, or None for a tie.

        `uses` is the (n,) number of cells that hold each text.
        """
        point_strays = uses[np.isnan(self.point)].sum()
        comma_strays = uses[np.isnan(self.comma)].sum()
        if point_strays == comma_strays:
            return None
        return "point" if point_strays < comma_strays else "comma"

    @property
    def differ(self) -> Flags:
        """Return (n,) bool that tells which texts are a different number under each mark."""
        return np.asarray((self.point != self.comma) & ~np.isnan(self.point + self.comma))


def bare_numbers(text: pa.Array, missing: Sequence[str]) -> tuple[Floats, Mark | None] | None:
    """Cast a column of bare numbers and `missing` words, which is quicker than `Readings`.

    Returns the (rows,) float64 values and the decimal mark that they prove, if any. For any other
    column, or if the first cells leave the mark in doubt, it returns None.
    """
    sample = text.slice(0, SAMPLE_ROWS)
    sample = only_where(sample, ~is_among(sample, missing))
    if matches(sample, "[^-+0-9.,eE]").any():
        return None
    proof = ~matches(sample, _ONE_GROUP)
    mark: Mark | None = None
    if (proof & matches(sample, r"\.")).any():
        mark = "point"
    elif (proof & matches(sample, ",")).any():
        mark = "comma"
    if mark != "point" and may_hold(text, "."):
        return None
    cells = text
    if mark == "comma":
        cells = pc.replace_substring(only_where(text, ~is_among(text, missing)), ",", ".")
    values = np.empty(len(text))
    start = 0
    try:
        for block in cast_unless_missing(cells, pa.float64(), missing if cells is text else ()):
            rows = slice(start, start + len(block))
            values[rows] = floats(block)
            start = rows.stop
            # The cast also takes nan and inf, which are fine only as words for missing.
            finite = np.isfinite(values[rows])
            if np.count_nonzero(finite) < len(block) - block.null_count:
                if not is_among(text[rows], missing)[~finite & is_filled(block)].all():
                    return None
                values[rows][~finite] = np.nan
    except pa.ArrowInvalid:
        return None
    return values, mark


def native_numbers(data: pa.Array) -> Floats:
    """Return integers, floats, decimals or booleans as (rows,) float64, with NaN for nulls."""
    if pa.types.is_decimal(data.type) or data.type in (pa.float16(), pa.float32()):
        # By way of text, so that 0.1 in single precision is the 0.1 of any other file.
        data = data.cast(pa.string())
    return floats(data)


def missing_codes(words: Sequence[str], percent_sign: bool, percent_as_fraction: bool) -> Floats:
    """Return the numbers that these words for missing stand for, with NaN for other words.

    `percent_sign` says whether the column's cells bear that sign.
    """
    codes = []
    for word in words:
        if word.lstrip("+-").lower() in ("inf", "infinity"):
            codes.append(-np.inf if word.startswith("-") else np.inf)
        else:
            spelled = f"{word.removesuffix('%')}%" if percent_sign else word
            codes.append(Readings.of(strings([spelled]), percent_as_fraction).point[0])
    return np.array(codes)


def _pattern(point: str, group: str) -> str:
    # Groups of two occur in Indian lakhs and crores.
    grouped = rf"[1-9][0-9]{{0,2}}([{group}'’{_SPACES}][0-9]{{2,3}})*[{group}'’{_SPACES}][0-9]{{3}}"
    return rf"^[+-]?(({grouped}|[0-9]+)([{point}][0-9]*)?|[{point}][0-9]+)([eE][+-]?[0-9]+)?$"


def _read(text: pa.Array, mark: Mark, in_hundredths: bool) -> Floats:
    point, group = (".", ",") if mark == "point" else (",", ".")
    digits = only_where(text, matches(text, _pattern(point, group)))
    digits = _removed(digits, f"{group}'’{_SPACES}")
    if mark == "comma":
        digits = pc.replace_substring(digits, ",", ".")
    values = floats(digits)
    if in_hundredths:
        # Moving the point gives the very number that 0.056 is, which 5.6 / 100 is not.
        has_exponent = matches(digits, "[eE]")
        suffix, nothing = strings(["e-2", ""])
        moved = pc.binary_join_element_wise(only_where(digits, ~has_exponent), suffix, nothing)
        values = np.where(has_exponent, values / 100, floats(moved))
    return np.where(np.isfinite(values), values, np.nan)


def _removed(text: pa.Array, characters: str) -> pa.Array:
    for character in characters:
        if may_hold(text, character):
            text = pc.replace_substring(text, character, "")
    return text


def _without_ornaments(text: pa.Array) -> tuple[pa.Array, bool]:
    """Return `text` with plain minus signs, and without a currency or per cent sign.

    A sign is removed only if all cells agree on it. The second result says whether it was the per
    cent sign.
    """
    for pattern, plain in (("^[−–]", "-"), (r"^\((.*)\)$", r"-\1"), ("^([0-9.,]+)-$", r"-\1")):
        if matches(text, pattern).any():
            text = pc.replace_substring_regex(text, pattern, plain)
    numeric = matches(text, "[0-9]") if may_hold(text, _SIGNS) else np.zeros(len(text), bool)
    signs = [sign for sign in _SIGNS if may_hold(text, sign) and matches(text, f"[{sign}]").any()]
    # 5% among bare numbers may be 5 or 0.05, whereas $5 can only be 5.
    if len(signs) != 1 or (signs == ["%"] and not matches(text, "%")[numeric].all()):
        return text, False
    well_placed = matches(text, f"^-?{_UNIT}[^{_SIGNS}]+$|^[^{_SIGNS}]+({_UNIT})?$")
    bare = pc.utf8_trim(_removed(only_where(text, well_placed), signs[0]), _SPACES)
    if matches(bare, f"^-[{_SPACES}]").any():
        bare = pc.replace_substring_regex(bare, f"^-[{_SPACES}]+", "-")
    return bare, signs == ["%"]

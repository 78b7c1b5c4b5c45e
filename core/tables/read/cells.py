"""A column's cells as its distinct texts, so that each is examined once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.errors import InputError, quoted
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tables.read.arrow import (
    distinct,
    floats,
    from_numpy,
    integers,
    is_filled,
    matches,
    only_where,
    strings,
)
from vertree.core.tables.read.durations import native_durations
from vertree.core.tables.read.raw import MAX_CELL_LENGTH, Cells, RawTable
from vertree.core.tables.read.text_bytes import may_hold
from vertree.core.tables.table import duration_text, number_text
from vertree.core.tables.write import FORMULA

_BLANKS = " \t\r\n\u00a0\u202f\u2009\u3000\u200b\ufeff"


@dataclass(frozen=True)
class Spellings:
    """The texts that occur in a column. Row i holds `text[of_row[i]]`, and null is missing.

    `text` is a (spellings,) `large_string` array. Cells that differed only in their padding are
    equal entries of it.
    """

    raw: RawTable
    cells: Cells
    text: pa.Array
    of_row: Ints

    @classmethod
    def of(cls, raw: RawTable, cells: Cells) -> "Spellings":
        """Find the distinct texts in a column of any type, without expanding a dictionary."""
        data = cells.data
        try:
            if pa.types.is_dictionary(data.type):
                used, of_row = distinct(data.indices)
                values = data.dictionary.take(used)
            else:
                values, of_row = distinct(data)
            spellings = cls(raw, cells, _as_text(values), of_row)
        except pa.ArrowException:
            raise InputError(
                f"{raw.origin}, column {quoted(cells.name)}: holds {data.type}, not numbers, dates "
                "or text; list it under ignore"
            ) from None
        if (pc.max(pc.binary_length(spellings.text)).as_py() or 0) > MAX_CELL_LENGTH:
            long = integers(pc.utf8_length(spellings.text)) > MAX_CELL_LENGTH
            if long.any():
                cause = f"is longer than the limit of {MAX_CELL_LENGTH:,} characters"
                spellings.reject(long, cause)
        return spellings

    @cached_property
    def filled(self) -> Flags:
        """Return (spellings,) bool that tells which spellings are not missing."""
        return is_filled(self.text)

    @cached_property
    def uses(self) -> Ints:
        """Return the (spellings,) int64 number of rows that hold each spelling."""
        uses = np.zeros(len(self.text), np.int64)
        np.add.at(uses, self.of_row, 1)  # `bincount` would first copy the rows as int64.
        return uses

    def rows_with(self, chosen: Flags) -> int:
        """Return the number of rows that hold one of the (spellings,) `chosen`."""
        return int(self.uses[chosen].sum())

    def texts(self, chosen: Flags) -> list[str]:
        """Return the texts that the (spellings,) `chosen` marks, in the file's order."""
        return list(self.text.filter(from_numpy(chosen)).to_pylist())

    def first(self, chosen: Flags) -> str:
        """Return the first text that the (spellings,) `chosen` marks."""
        return str(self.text[int(np.argmax(chosen))].as_py())

    def matches(self, pattern: str) -> Flags:
        """Return (spellings,) bool that tells which spellings hold the RE2 `pattern`."""
        return matches(self.text, pattern)

    def without(self, missing: Flags) -> "Spellings":
        """Return a copy in which the spellings that the (spellings,) `missing` marks are null."""
        return replace(self, text=only_where(self.text, ~missing))

    def renamed(self, names: dict[str, str]) -> "Spellings":
        """Return a copy in which each text that is a key of `names` is replaced by its value."""
        if not names:
            return self
        new = strings(names.values()).take(pc.index_in(self.text, strings(names)))
        return replace(self, text=pc.coalesce(new, self.text))

    def reject(self, faulty: Flags, cause: str) -> NoReturn:
        """Stop at the first cell that holds one of the (spellings,) `faulty`."""
        self.raw.reject(self.cells, faulty[self.of_row], cause)

    def note(self, text: str) -> None:
        """Tell the user something about this column."""
        self.raw.notes.append(f"{self.raw.origin}: column {quoted(self.cells.name)} {text}")


def is_text(data: pa.Array) -> bool:
    """Return whether `data` is a plain array of strings."""
    return bool(pa.types.is_string(data.type) or pa.types.is_large_string(data.type))


def _as_text(values: pa.Array) -> pa.Array:
    """Return values of any type as trimmed text, without the apostrophe that guards a formula."""
    if pa.types.is_floating(values.type) or pa.types.is_duration(values.type):
        is_duration = pa.types.is_duration(values.type)
        numbers = native_durations(values) if is_duration else floats(values)
        spell = duration_text if is_duration else number_text
        text = strings(map(spell, np.where(np.isnan(numbers), 0, numbers).tolist()))
        return only_where(text, ~np.isnan(numbers))
    text = pc.utf8_trim(values.cast(pa.large_string()), _BLANKS)
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(text, r" 00:00:00(\.0+)?$|\.0+$", "")
    if may_hold(text, "'"):
        return pc.replace_substring_regex(text, f"^'({FORMULA.pattern})", r"\1")
    return text

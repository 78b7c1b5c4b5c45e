"""A typed table in memory."""

import re
import unicodedata
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from vertree.core.system.arrays import Flags, Ints

KEY_JOINER = "\x1f"
"""Stands between the parts of a composite ID."""

EPOCH = datetime(1970, 1, 1)
_WHOLE_WITH_ZEROS = re.compile(r"(-?\d+)[.,]0{1,2}")


class ColumnType(BaseModel):
    """What training settled about a column, so that a later file is read the same way."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["number", "date", "category"]
    keep_case: bool = False
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day_first", "month_first"] | None = None


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    values: NDArray[Any]
    """Numbers, or dates as seconds since 1970, with NaN for missing; or positions in
    `categories`, with -1 for missing."""
    categories: tuple[str, ...] = ()
    declared: bool = False
    """Whether the file or the user listed the categories."""

    @property
    def ordered(self) -> bool:
        return self.type.kind != "category"

    @property
    def missing(self) -> Flags:
        return np.asarray(np.isnan(self.values) if self.ordered else self.values < 0)

    def take(self, rows: Ints) -> "Column":
        return replace(self, values=self.values[rows])

    def texts(self) -> list[str]:
        """Each cell as text that reads back as the same value. Missing is empty."""
        if not self.ordered:
            return list(np.array([*self.categories, ""], object)[self.values])
        spell = date_text if self.type.kind == "date" else number_text
        return ["" if value != value else spell(value) for value in self.values.tolist()]


@dataclass(frozen=True)
class Table:
    origin: str
    ids: NDArray[np.object_]
    id_names: tuple[str, ...]
    columns: tuple[Column, ...]
    label: Column | None = None
    notes: tuple[str, ...] = ()
    header: tuple[str, ...] = ()
    """The names of all the file's columns, read or not."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def label_and_columns(self) -> tuple[Column, ...]:
        return (self.label, *self.columns) if self.label else self.columns

    def take(self, rows: Ints) -> "Table":
        return replace(
            self,
            ids=self.ids[rows],
            columns=tuple(column.take(rows) for column in self.columns),
            label=self.label.take(rows) if self.label else None,
        )

    def labelled(self) -> "Table":
        """The rows that have a label, with a note on the others."""
        if self.label is None or not (unlabelled := int(self.label.missing.sum())):
            return self
        note = f"{self.origin}: left out {unlabelled:,} of {len(self):,} rows that have no label"
        return replace(self.take(np.flatnonzero(~self.label.missing)), notes=(*self.notes, note))


def row_numbers(count: int) -> NDArray[np.object_]:
    """The IDs of a table that has none."""
    return np.array([str(number) for number in range(1, count + 1)], object)


def category_key(text: str, keep_case: bool = False) -> str:
    """What the spellings of one value share."""
    key = " ".join(unicodedata.normalize("NFC", text).split())
    if whole := _WHOLE_WITH_ZEROS.fullmatch(key):
        return whole[1]
    return key if keep_case else unicodedata.normalize("NFKC", key).casefold()


def number_text(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def date_text(seconds: float) -> str:
    return str(EPOCH + timedelta(seconds=seconds)).removesuffix(" 00:00:00")

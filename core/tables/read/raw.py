"""A file's cells before they have types."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NoReturn

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.read.arrow import from_numpy
from vertree.core.tables.spelling import category_key

MAX_COLUMNS = 16_384
MAX_CELL_LENGTH = 131_072


@dataclass(frozen=True)
class Cells:
    """One column as the file holds it: text, or a type of the format's own."""

    name: str
    data: pa.Array
    position: int
    """The column's place in a row of the file, from 0."""
    kind: Literal["number", "date", "category", "ordinal"] | None = None
    """The type that the file declares."""
    categories: tuple[str, ...] = ()
    """The values that the file declares. Those of an ordinal column are in order."""
    date_format: str | None = None
    """The `strptime` format that the file declares."""
    codes: pa.Array | None = None
    """The numbers that the file stores, if `data` holds their labels."""


@dataclass(frozen=True)
class RawTable:
    """A file's columns before they have types, with what a message needs to point at a cell."""

    origin: str
    """What messages call the file."""
    columns: list[Cells]
    lines: Ints
    """For each row, the line on which it starts, from 1."""
    line_word: str = "line"
    delimiter: str | None = None
    sheet: str | None = None
    notes: list[str] = field(default_factory=list)
    weights: Floats | None = None
    """Shape (rows,): each row's weight, if the file gives any."""
    aligned: bool = False
    """Whether a run of spaces is one delimiter."""

    @cached_property
    def _by_name(self) -> dict[tuple[str, bool], list[Cells]]:
        """Return the columns under the keys (exact name, True) and (loose name, False)."""
        found = defaultdict(list)
        for cells in self.columns:
            found[cells.name, True].append(cells)
            found[category_key(cells.name), False].append(cells)
        return found

    def find(self, name: str) -> Cells:
        """Return the column called `name`, in any case unless case tells two columns apart."""
        for key in ((name, True), (category_key(name), False)):
            if len(matches := self._by_name.get(key, [])) == 1:
                return matches[0]
        hint = suggestion(name, (cells.name for cells in self.columns))
        if any(cells.name.lstrip("-").replace(".", "").isdigit() for cells in self.columns[1:]):
            hint += " (if the file has no header, pass --no-header or set columns)"
        raise InputError(f"{self.origin} has no column {quoted(name)}; {hint}")

    def take(self, rows: Ints) -> "RawTable":
        """Return the table at the row positions `rows`. It has the same list of notes."""
        places = from_numpy(rows)
        columns = [
            replace(
                cells,
                data=cells.data.take(places),
                codes=None if cells.codes is None else cells.codes.take(places),
            )
            for cells in self.columns
        ]
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, columns=columns, lines=np.asarray(self.lines)[rows], weights=weights)

    def reject(self, cells: Cells, faulty: Flags, cause: str) -> NoReturn:
        """Raise `InputError` with `cause`, at the first cell that the (rows,) `faulty` marks."""
        raise InputError(self.fault(cells, faulty, cause))

    def fault(self, cells: Cells, faulty: Flags, cause: str) -> str:
        """Return the message with which `reject` stops."""
        row = int(np.argmax(faulty))
        value = cells.data[row].as_py()
        return (
            f"{self.origin}, {self.line_word} {self.lines[row]}, column {quoted(cells.name)}: "
            f"{quoted('' if value is None else str(value).strip())} {cause}"
        )

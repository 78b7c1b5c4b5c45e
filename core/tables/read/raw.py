"""A file's cells before they have types, and finding the table among a file's rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal, NoReturn

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.table import category_key

MAX_COLUMNS = 16_384
MAX_CELL_LENGTH = 131_072
HEAD_ROWS = 200
"""How far down a file the header is looked for."""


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
        """By name, and whether that is the exact spelling."""
        found = defaultdict(list)
        for cells in self.columns:
            found[cells.name, True].append(cells)
            found[category_key(cells.name), False].append(cells)
        return found

    def find(self, name: str) -> Cells:
        """The column called `name`, in any case unless case tells two columns apart."""
        for key in ((name, True), (category_key(name), False)):
            if len(matches := self._by_name.get(key, [])) == 1:
                return matches[0]
        hint = suggestion(name, (cells.name for cells in self.columns))
        if any(cells.name.lstrip("-").replace(".", "").isdigit() for cells in self.columns[1:]):
            hint += " (if the file has no header, pass --no-header or set columns)"
        raise InputError(f"{self.origin} has no column {quoted(name)}; {hint}")

    def reject(self, cells: Cells, faulty: Flags, cause: str) -> NoReturn:
        """Stop at the first faulty cell."""
        row = int(np.argmax(faulty))
        value = cells.data[row].as_py()
        raise InputError(
            f"{self.origin}, {self.line_word} {self.lines[row]}, column {quoted(cells.name)}: "
            f"{quoted('' if value is None else str(value).strip())} {cause}"
        )


@dataclass(frozen=True)
class HeaderLayout:
    """The names of a table's columns, and where its rows start."""

    names: list[str]
    first_row: int
    """Where the data starts among the file's non-empty rows."""
    titles: int
    """How many non-empty rows come before the table."""

    def notes(self, origin: str) -> list[str]:
        """What the user is told about the rows that were skipped."""
        return [f"{origin}: skipped {self.titles} title row(s)"] if self.titles else []


def named_in(settings: ReadSettings) -> set[str]:
    """The keys of the names that the header must hold."""
    if not settings.header or settings.columns:
        return set()
    return {category_key(name) for name in (*settings.id, settings.label) if name}


def holds(row: Sequence[str], wanted: set[str]) -> bool:
    """Whether a row has a cell for each of the keys that `named_in` gave."""
    return wanted <= {category_key(cell) for cell in row}


def find_layout(origin: str, head: Sequence[Sequence[str]], settings: ReadSettings) -> HeaderLayout:
    """Tell titles, header and data apart in the first non-empty rows of a file."""
    if not head:
        raise InputError(f"{origin} is empty")
    if (widest := max(map(_extent, head))) > MAX_COLUMNS:
        raise InputError(f"{origin} has {widest:,} columns; the limit is {MAX_COLUMNS:,}")
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    if settings.columns or not settings.header:
        start = _first(filled, lambda count: count >= min(2, max(filled)))
        width = max(map(_extent, head[start:]))
        names = list(settings.columns) or [str(number) for number in range(1, width + 1)]
        if not width <= len(names) <= max(map(len, head)):
            raise InputError(f"{origin} has {width} columns, but columns lists {len(names)} names")
        # Only names that the user gave can show a header. A row that holds 1, 2, 3 is data.
        given = list(map(category_key, settings.columns))
        has_header = list(map(category_key, head[start])) == given
        return HeaderLayout(names, start + has_header, start)
    if "" in settings.id:  # The header leaves its first cell empty above row names.
        filled = [count + (not row[0].strip()) for count, row in zip(filled, head, strict=True)]
    typical = sorted(filled)[len(filled) // 2]
    wide = [index for index, count in enumerate(filled) if count > typical / 2]
    wanted = named_in(settings)
    # A title may be wide, or mention a column, but a header does both.
    fitting = list(islice((index for index in wide if wanted and holds(head[index], wanted)), 1))
    start = fitting[0] if fitting else _first(filled, lambda count: count >= max(typical - 1, 2))
    start = start if typical > 1 or fitting else 0
    names = [" ".join(cell.split()) for cell in head[start][: _extent(head[start])]]
    return HeaderLayout(names, start + 1, start)


def _extent(row: Sequence[str]) -> int:
    return next((count for count in range(len(row), 0, -1) if row[count - 1].strip()), 0)


def _first(counts: Iterable[int], fits: Callable[[int], bool]) -> int:
    return next((index for index, count in enumerate(counts) if fits(count)), 0)

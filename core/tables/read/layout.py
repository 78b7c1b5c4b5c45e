"""Finding the titles, the header and the data among a file's first rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.raw import MAX_COLUMNS
from vertree.core.tables.spelling import category_key

HEAD_ROWS = 200
"""How far down a file the header is looked for."""


@dataclass(frozen=True)
class HeaderLayout:
    """The names of a table's columns, and where its rows start."""

    names: list[str]
    first_row: int
    """Where the data starts among the file's non-empty rows."""
    titles: int
    """How many non-empty rows come before the table."""

    def notes(self, origin: str) -> list[str]:
        """Return the notes that tell the user about skipped title rows."""
        return [f"{origin}: skipped {self.titles} title row(s)"] if self.titles else []


def named_in(settings: ReadSettings) -> set[str]:
    """Return the keys of the names that the header must hold."""
    if not settings.header or settings.columns:
        return set()
    return {category_key(name) for name in (*settings.id, settings.label) if name}


def holds(row: Sequence[str], wanted: set[str]) -> bool:
    """Return whether a row has a cell for each of the keys that `named_in` gave."""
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
        return HeaderLayout(names, start + 1 if has_header else start, start)
    if "" in settings.id:  # The header leaves its first cell empty above row names.
        filled = [
            count if row[0].strip() else count + 1 for count, row in zip(filled, head, strict=True)
        ]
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

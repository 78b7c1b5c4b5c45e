"""Telling from the first rows of delimited text what separates its cells."""

import csv
import io
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.files import unpacked_name
from vertree.core.tables.read.layout import HEAD_ROWS, holds, named_in
from vertree.core.tables.read.raw import MAX_COLUMNS

# Of equally good delimiters the first wins. The comma is last since it also occurs in numbers.
DELIMITERS = "\t;|,"
MAX_HEAD_BYTES = 2 * 2**20
_MAX_HEAD_LINES = 100_000


@dataclass(frozen=True)
class Dialect:
    """A way to split a file into cells, and the first rows that it gives."""

    delimiter: str
    aligned: bool
    """Whether a run of spaces is one delimiter."""
    head: list[list[str]]
    """The first rows that are not empty."""
    lines: list[int]
    """The line on which each row of `head` starts, from 1."""

    @property
    def usual_width(self) -> int:
        """Return the commonest width of a row. Later rows win a tie, since titles are early."""
        widths = Counter(map(len, reversed(self.head)))
        return max(widths, key=widths.__getitem__, default=0)

    @property
    def evenness(self) -> float:
        """Return the fraction of rows that have the usual width, or 0 if that is one cell."""
        width = self.usual_width
        return sum(len(row) == width for row in self.head) / len(self.head) if width > 1 else 0


def find_dialect(path: Path, content: bytes, settings: ReadSettings) -> Dialect:
    """Return the dialect that best explains `content`.

    `content` is UTF-8 with a line feed after each line.
    """
    sample = content[: content.rfind(b"\n", 0, MAX_HEAD_BYTES) + 1].decode()
    if not sample.strip() and len(content) > MAX_HEAD_BYTES:
        raise InputError(
            f"{path}: the first row does not end within the limit of {MAX_HEAD_BYTES:,} bytes"
        )
    wanted = named_in(settings)
    choices = [_split(sample, delimiter) for delimiter in DELIMITERS]
    # Spaces may also lie within the values of a single column, which a .csv is taken to have
    # unless the settings name a column.
    is_csv = unpacked_name(path).lower().endswith(".csv")
    names_a_column = settings.id or settings.label is not None or settings.columns
    if len(settings.columns) != 1 and (names_a_column or not is_csv):
        spaced = _split_at_spaces(sample)
        if len(_header(spaced, wanted)) > 1:
            choices.append(spaced)

    def fitness(dialect: Dialect) -> tuple[bool, bool, bool, float]:
        is_table = dialect.evenness >= 0.5
        has_header = bool(_header(dialect, wanted))
        return has_header, is_table, dialect.delimiter != " ", min(dialect.evenness, 0.75)

    return max(choices, key=fitness)


def _header(dialect: Dialect, wanted: set[str]) -> list[str]:
    """Return the first row that holds the wanted names, or no cells if none does."""
    return next((row for row in dialect.head if holds(row[: MAX_COLUMNS + 1], wanted)), [])


def _split_at_spaces(sample: str) -> Dialect:
    """Split at single spaces or at runs of them, whichever gives the more even rows.

    Two spaces together may line columns up, or stand on each side of an empty cell.
    """
    single = _split(sample, " ")
    aligned = _split(sample, " ", aligned=True)
    has_runs = any("" in row for row in single.head)
    return aligned if has_runs and aligned.evenness >= single.evenness else single


def _split(sample: str, delimiter: str, aligned: bool = False) -> Dialect:
    source = islice(io.StringIO(sample), _MAX_HEAD_LINES)
    reader = csv.reader(
        (line.strip(" \n") + "\n" for line in source) if aligned else source,
        delimiter=delimiter,
        skipinitialspace=aligned or delimiter != " ",
    )
    head: list[list[str]] = []
    lines = []
    line = 1
    with suppress(csv.Error):  # The rows before an overlong cell still count.
        for row in reader:
            if any(map(str.strip, row)):
                head.append(row)
                lines.append(line)
            if len(head) == HEAD_ROWS:
                break
            line = reader.line_num + 1
    return Dialect(delimiter, aligned, head, lines)

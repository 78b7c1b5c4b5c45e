"""Delimited text as records: the text of each row, and the line on which it starts.

Arrow's CSV reader counts rows and not lines, and lets a stray quotation mark swallow rows. So the
rows are found here first. Patterns are for RE2, which Arrow runs in linear time.
"""

import re
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.errors import InputError
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tables.read.arrow import from_numpy, integers, matches
from vertree.core.tables.read.dialect import Dialect
from vertree.core.tables.read.text_bytes import bytes_of, cut_at, offsets_of

_IN_QUOTES = '(?:[^"]|"")*'
"""A pattern for what lies between a cell's quotation marks."""
_BLOCK_BYTES = 2**20
_FEED, _QUOTE = b'\n"'


@dataclass(frozen=True)
class Records:
    """Rows that are not yet split into cells."""

    text: pa.LargeStringArray
    """Shape (rows,): each row with its line feed, and those of any empty lines after it."""
    lines: Ints
    """Shape (rows,): the line on which each row starts, from 1."""

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice) -> "Records":
        return Records(self.text[rows], self.lines[rows])

    def replaced(self, pattern: str, replacement: str) -> "Records":
        """Return a copy with `replacement` for each match of `pattern`."""
        return Records(pc.replace_substring_regex(self.text, pattern, replacement), self.lines)

    def without(self, unwanted: Flags) -> "Records":
        """Return the rows for which `unwanted`, of shape (rows,), is false."""
        if not unwanted.any():
            return self
        return Records(self.text.filter(from_numpy(~unwanted)), self.lines[~unwanted])


def find_records(origin: str, content: bytes, dialect: Dialect) -> Records:
    """Return the rows of `content` that have a filled cell.

    `content` is UTF-8 with a line feed after each line.

    Spaces that would mislead Arrow are taken out. Raises `InputError` for a quotation mark that
    is never closed.
    """
    records = _lines(content)
    mark = re.escape(dialect.delimiter)
    if not _has_simple_quotes(content, records, dialect.delimiter):
        records = _joined_within_quotes(origin, records, dialect)
        if dialect.delimiter != " " and matches(records.text, f'(?:^|{mark}) +"').any():
            records = records.replaced(f'(^|{mark}) *("{_IN_QUOTES}")', r"\1\2")
    if dialect.aligned:
        cell = rf'"{_IN_QUOTES}"[^ \n]*|[^ \n]+'
        records = records.replaced(f" *({cell}) *", r"\1 ").replaced(r" (\n+)$", r"\1")
    return _without_blank_rows(records, dialect.delimiter)


def _without_blank_rows(records: Records, delimiter: str) -> Records:
    # Most rows show by their first byte that they are filled, which spares them the search.
    first = np.frombuffer(records.text.buffers()[2], np.uint8)[offsets_of(records.text)[:-1]]
    doubtful = (first <= _QUOTE) | (first > ord("~")) | (first == ord(delimiter))
    blank_cell = r'[\s\pZ]*(?:"[\s\pZ]*"[\s\pZ]*)?'
    blank_row = f"^{blank_cell}(?:{re.escape(delimiter)}{blank_cell})*$"
    blank = np.zeros(len(records), bool)
    blank[doubtful] = matches(records.without(~doubtful).text, blank_row)
    return records.without(blank)


def count_cells(text: pa.Array, delimiter: str) -> Ints:
    """Return the (rows,) number of cells in the text of each record."""
    bare = pc.replace_substring_regex(text, f'(^|{re.escape(delimiter)})"{_IN_QUOTES}"', r"\1")
    return np.asarray(_occurrences(bare, delimiter) + 1)


def _occurrences(text: pa.Array, part: str) -> Ints:
    return integers(pc.count_substring(text, part))


def _lines(content: bytes | pa.Buffer) -> Records:
    """Return one record for each line that is not empty."""
    data = np.frombuffer(content, np.uint8)
    first = np.flatnonzero(data[:1] != _FEED)
    offsets = [first]
    numbers = [first + 1]
    line = 2
    for start in range(0, len(data) - 1, _BLOCK_BYTES):  # In blocks, which stay in the cache.
        block = data[start : start + _BLOCK_BYTES + 1]
        starts = np.flatnonzero(block[:-1] == _FEED) + 1
        filled = np.flatnonzero(block[starts] != _FEED)
        offsets.append(start + starts[filled])
        numbers.append((line + filled).astype(np.int32))
        line += len(starts)
    text = cut_at(content, np.concatenate([*offsets, [len(data)]]))
    return Records(text, np.concatenate(numbers, dtype=np.int32))


def _has_simple_quotes(content: bytes, lines: Records, delimiter: str) -> bool:
    """Return whether each quotation starts a cell and ends on its line, as it mostly does."""
    offsets = offsets_of(lines.text)
    start = 0
    while (start := content.find(b'"', start)) >= 0:
        end = content.find(b"\n", start + _BLOCK_BYTES) + 1 or len(content)
        start = content.rfind(b"\n", 0, start) + 1
        block = np.frombuffer(content, np.uint8, end - start, start)
        quotes = np.flatnonzero(block == _QUOTE)
        # A doubled mark counts as closing and opening. Before the block's first byte comes its
        # last, which is a line feed.
        before = block[quotes[::2] - 1]
        if not ((before == ord(delimiter)) | (before == _FEED) | (before == _QUOTE)).all():
            return False
        line_starts = offsets[slice(*np.searchsorted(offsets, [start, end]))] - start
        if len(quotes) % 2 or (np.searchsorted(quotes, line_starts) % 2).any():
            return False
        start = end
    return True


def _joined_within_quotes(origin: str, lines: Records, dialect: Dialect) -> Records:
    """Join each line that ends inside a quoted cell to the next."""
    mark = re.escape(dialect.delimiter)
    opening = '"' if dialect.delimiter == " " else ' *"'
    plain = f'(?: *[^ "{mark}][^{mark}]*| *)'
    closing = f'"(?:[^"{mark}][^{mark}]*)?'  # Text may follow, as in "Big" Jim.
    left_open = f"(?:(?:{plain}|{opening}{_IN_QUOTES}{closing}){mark})*{opening}{_IN_QUOTES}"
    opens = matches(lines.text, f"^{left_open}$")
    if not opens.any():
        return lines
    stays_open = matches(lines.text, f"^{_IN_QUOTES}(?:{closing}{mark}{left_open})?$")
    states = accumulate(
        zip(opens.tobytes(), stays_open.tobytes(), strict=True),
        lambda inside, line: line[1] if inside else line[0],
        initial=0,
    )
    # Whether each line starts inside a cell. One more entry stands for the end of the file.
    inside = np.fromiter(states, bool, len(lines) + 1)
    starts = ~inside[:-1]
    if inside[-1]:
        raise InputError(
            f"{origin}, line {lines.lines[starts][-1]}: a quotation mark is never closed"
        )
    text = cut_at(lines.text.buffers()[2], offsets_of(lines.text)[~inside])
    records = Records(text, lines.lines[starts])
    joined = records.without(~inside[1:][starts])
    _refuse_stray_quotes(origin, joined, dialect)
    _refuse_swallowed_rows(origin, joined, dialect)
    return records


def _refuse_stray_quotes(origin: str, joined: Records, dialect: Dialect) -> None:
    """Raise `InputError` if text follows the closing mark of a cell of several lines.

    Such a mark really opens another cell, so the first mark was never closed.
    """
    mark = re.escape(dialect.delimiter)
    plain = rf'(?: *[^ "{mark}\n][^{mark}\n]*| *)'
    on_one_line = rf' *"(?:[^"\n]|"")*"[^"{mark}\n][^{mark}\n]*'
    cell = rf'(?:{plain}|{on_one_line}| *"{_IN_QUOTES}" *)'
    sound = matches(joined.text, rf"^{cell}(?:{mark}{cell})*\n*$")
    if not sound.all():
        line = joined.lines[np.argmin(sound)]
        raise InputError(f"{origin}, line {line}: a quotation mark is never closed")


def _refuse_swallowed_rows(origin: str, joined: Records, dialect: Dialect) -> None:
    """Raise `InputError` if two stray marks, such as ditto marks, enclose whole rows in one cell.

    The sign is that every line of every such cell is a whole row by itself.
    """
    delimiter = dialect.delimiter
    marks = _occurrences(joined.text, delimiter)
    spaced = _occurrences(joined.text, delimiter + " ")
    # Prose has a space after its commas, where the file's own delimiters have none.
    if delimiter == " " or dialect.usual_width < 2 or ((spaced > 0) & (spaced < marks)).any():
        return
    if matches(joined.text, '""').any():  # The writer escapes its quotation marks.
        return
    lines = _lines(bytes_of(joined.text))
    if (_occurrences(lines.text, delimiter) == dialect.usual_width - 1).all():
        raise InputError(
            f"{origin}, line {joined.lines[0]}: a quotation mark is never closed on this line, "
            'and whole rows follow it; write a mark that is part of a cell as "" within quotes'
        )

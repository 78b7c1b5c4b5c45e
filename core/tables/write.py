"""CSV output that a spreadsheet shows as text and that the reader takes back unchanged."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from vertree.core.tables.table import KEY_JOINER, Table

FORMULA = re.compile(r"'*[=+\-@\t\r]")
_QUOTED = re.compile(r'[,;|"\t\r\n]')
_HARMLESS = re.compile(r"[+-]([0-9]+\.?[0-9]*([eE][+-]?[0-9]+)?)?|\+[0-9][0-9 ().-]{6,}")


def guarded(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    A signed number, a sign alone and a phone number can call nothing, and are left as they are.
    `unguarded` undoes the change.
    """
    return f"'{text}" if FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def unguarded(text: str) -> str:
    """Take off the apostrophe that `guarded` puts before a formula."""
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a header and rows as CSV, with each text `guarded`. `None` gives an empty cell."""
    output = io.StringIO()
    # A cell with any delimiter in it is quoted, since a spreadsheet may split on any of them.
    writer = csv.writer(output, lineterminator="\n")
    cautious = csv.writer(output, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in (header, *rows):
        cells = [guarded(cell) if isinstance(cell, str) else cell for cell in row]
        text = "".join(cell for cell in cells if isinstance(cell, str))
        (cautious if any(mark in text for mark in ";\t|\r") else writer).writerow(cells)
    return output.getvalue()


def csv_lines(texts: Sequence[Sequence[str]], plain: Sequence[Sequence[str]]) -> str:
    """Return the rows of two or more columns as `csv_text` does, but far faster.

    The `plain` columns come last. They hold numbers and the like, which need no care.
    """
    if any(_QUOTED.search("".join(column)) for column in texts):
        first, *others = zip(*texts, *plain, strict=True)
        return csv_text(first, others)
    rows = zip(*(map(guarded, column) for column in texts), *plain, strict=True)
    return "\n".join(map(",".join, rows)) + "\n"


def id_columns(table: Table) -> dict[str, list[str]]:
    """Return a table's IDs by the names of their columns, one column for each part of the key."""
    parts = [text.split(KEY_JOINER) for text in table.shown_ids]
    names = table.id_names or ("id",)
    return {name: [row[index] for row in parts] for index, name in enumerate(names)}


def table_csv(table: Table) -> str:
    """Return a table as CSV: its IDs, then its label if it has one, then its feature columns."""
    cells = id_columns(table) | {column.name: column.texts() for column in table.label_and_columns}
    return csv_text(list(cells), zip(*cells.values(), strict=True))

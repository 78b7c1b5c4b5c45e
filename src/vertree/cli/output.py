"""Results go to standard output, and progress and notes to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from vertree.core.errors import printable
from vertree.core.system.progress import Progress


def say(text: str) -> None:
    """Print one line on standard error, with control characters escaped."""
    print(printable(text), file=sys.stderr, flush=True)


def say_notes(notes: Iterable[str]) -> None:
    """Print each note on standard error."""
    for note in notes:
        say(f"note: {note}")


def print_json(value: Any) -> None:
    """Print `value` as one line of JSON on standard output."""
    print(json.dumps(value))


def print_table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    """Print a table whose first `text_columns` line up on the left, and the rest on the right.

    Nothing is cut or wrapped, whatever the terminal's width.
    """
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (
            cell + pad if column < text_columns else pad + cell
            for column, (cell, pad) in enumerate(zip(row, pads, strict=True))
        )
        print("  ".join(padded).rstrip())
    print()


@contextmanager
def showing_progress(at_first: str) -> Iterator[Progress]:
    """Yield a function that shows a job's progress on standard error.

    A terminal has one line, which reads `at_first` until the first step and is cleared at the end.
    Elsewhere each step of real work prints a line, so a bad input gives nothing but its message.
    """
    if not sys.stderr.isatty():
        yield say
        return
    with Console(stderr=True).status(Text(at_first)) as status:
        yield lambda text: status.update(Text(printable(text)))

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
    """Nothing is cut or wrapped, whatever the terminal's width. Figures line up on the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (
            cell + pad if at < text_columns else pad + cell
            for at, (cell, pad) in enumerate(zip(row, pads, strict=True))
        )
        print("  ".join(padded).rstrip())
    print()


@contextmanager
def showing_progress(at_first: str) -> Iterator[Progress]:
    """In a terminal, one line that is then cleared. Elsewhere, a line for each step of real work,
    so that a bad input gives nothing but its message."""
    if not sys.stderr.isatty():
        yield say
        return
    with Console(stderr=True).status(Text(at_first)) as status:
        yield lambda text: status.update(Text(printable(text)))

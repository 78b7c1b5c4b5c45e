"""Telling the user how far a long job has come."""

from collections.abc import Callable, Iterable, Iterator

Progress = Callable[[str], None]


def quiet(text: str) -> None:
    """A `Progress` that shows nothing."""


def titled(progress: Progress, title: str) -> Progress:
    """The same, with `title` in front of each line."""
    return lambda how_far: progress(f"{title}: {how_far}")


def in_per_cent(blocks: Iterable[slice], progress: Progress, title: str) -> Iterator[slice]:
    """Yields these blocks of rows, and says each further per cent. A single block says nothing."""
    blocks = list(blocks)
    said = 0
    for block in blocks:
        if (percent := 100 * block.start // blocks[-1].stop) > said:
            progress(f"{title}: {percent}%")
            said = percent
        yield block

"""Telling the user how far a long job has come."""

from collections.abc import Callable, Iterable, Iterator

Progress = Callable[[str], None]


def quiet(text: str) -> None:
    """Show nothing. This is the `Progress` for a caller that wants none."""


def titled(progress: Progress, title: str) -> Progress:
    """Return a `Progress` that passes each line to `progress` with `title` in front."""
    return lambda how_far: progress(f"{title}: {how_far}")


def in_per_cent(blocks: Iterable[slice], progress: Progress, title: str) -> Iterator[slice]:
    """Yield these blocks of rows, and report each further per cent. One block reports nothing."""
    blocks = list(blocks)
    said = 0
    for block in blocks:
        if (percent := 100 * block.start // blocks[-1].stop) > said:
            progress(f"{title}: {percent}%")
            said = percent
        yield block

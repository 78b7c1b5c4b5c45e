"""Telling the user how far a long job has come."""

from collections.abc import Callable

Progress = Callable[[str], None]


def quiet(text: str) -> None:
    """A `Progress` that shows nothing."""


def titled(progress: Progress, title: str) -> Progress:
    """The same, with `title` in front of each line."""
    return lambda how_far: progress(f"{title}: {how_far}")

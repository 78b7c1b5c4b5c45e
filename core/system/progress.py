"""Telling the user how far a long job has come."""

from collections.abc import Callable

Progress = Callable[[str], None]


def quiet(text: str) -> None:
    """A `Progress` that shows nothing."""

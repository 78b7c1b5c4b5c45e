"""Telling the user how far a long job has come."""

from collections.abc import Callable

Progress = Callable[[str], None]


def quiet(text: str) -> None:
    """Progress for callers who want none."""

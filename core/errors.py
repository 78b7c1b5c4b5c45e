"""Every failure that vertree reports. The message is one line that names the cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class VertreeError(Exception):
    """A failure that is not the user's doing, such as a party that stopped answering."""

    status = 1


class InputError(VertreeError, ValueError):
    """The user's data or settings are at fault. The text may quote a cell, so it stays local."""

    status = 2


class RefusalError(InputError):
    """An input error whose text holds no cell, ID or name from a table, and may go to a peer."""


class WriteError(InputError):
    """A file or a folder cannot be written. The text names it, and stays local."""


class ProtocolError(VertreeError):
    """A peer sent something that the protocol does not allow. The text may go to that peer."""


class ClusterError(VertreeError):
    """A party's own cluster failed it. The text holds no address, and may go to a peer."""


class AbortError(VertreeError):
    """The coordinator ended a job, for a cause that lies elsewhere."""


def expect(condition: object, violation: str) -> None:
    """Raise `ProtocolError` with the text `violation` unless `condition` holds."""
    if not condition:
        raise ProtocolError(violation)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a hint for an unknown word: the nearest known, or the first eight."""
    choices = list(known)
    if nearest := get_close_matches(word, choices, n=1):
        return f"did you mean {nearest[0]!r}?"
    shown = ", ".join(quoted(choice) for choice in choices[:8]) or "none"
    return f"known: {shown}{', …' if len(choices) > 8 else ''}"


def quoted(text: str) -> str:
    """Return a user's text in quotes, cut to 60 characters so that it fits in a message."""
    return repr(text if len(text) <= 60 else text[:57] + "…")


def printable(text: str) -> str:
    """Return a user's text on one line, escaping the characters that a terminal acts on."""
    if text.isprintable():
        return text
    return "".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in text)


class VertreeWarning(UserWarning):
    """A warning that gives a Python caller what the command line prints as a note."""

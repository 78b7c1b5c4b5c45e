"""Long lists travel in chunks, whose bounds both sides work out for themselves."""

from vertree.core.crypto.leaves import rows_at_once


def chunks(rows: int, at_once: int, first: int = 0) -> list[slice]:
    """Slices that cover the rows from the `first` on, each of `at_once` rows but never of none."""
    step = max(1, at_once)
    return [slice(start, min(start + step, rows)) for start in range(first, rows, step)]


def leaf_chunks(rows: int, leaves: int) -> list[slice]:
    """The chunks of rows for a list that has a number for each row and leaf."""
    return chunks(rows, rows_at_once(leaves))


def branch_chunks(rows: int, bits: int) -> list[slice]:
    """The chunks of rows for a list that has this many bits for each row."""
    return chunks(rows, rows_at_once(1 + bits // 8))

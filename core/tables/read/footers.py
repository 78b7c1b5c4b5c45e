"""Telling the remarks and totals below a table from its last rows."""

import re
from collections.abc import Sequence

MAX_FOOTER_ROWS = 30

_LETTER, _SPACE = re.compile(r"[^\W\d_]"), re.compile(r"\s")
_RULE = re.compile(r"[-=_*#~]{3,}")
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


def count_footer_rows(tail: Sequence[Sequence[str]], gaps: Sequence[bool], width: int) -> int:
    """Return how many of a file's last rows are no part of its table, which has `width` columns.

    `tail` holds the last non-empty rows, and `gaps` says for each if an empty row precedes it.
    A row that was merely cut short is not counted, so that the reader reports it.
    """
    for start in range(max(1, len(tail) - MAX_FOOTER_ROWS), len(tail)):
        above = [row[0].strip() for row in tail[:start]]
        absent = [sign for sign in (_LETTER, _SPACE, _RULE) if not any(map(sign.search, above))]
        # A gap says nothing in a file that has them between its rows.
        set_apart = gaps[start] and not any(gaps[1:start])
        if all(
            _is_remark(row, width, set_apart, absent) or _is_total(row, tail[:start])
            for row in tail[start:]
        ):
            return len(tail) - start
    return 0


def _is_total(row: Sequence[str], above: Sequence[Sequence[str]]) -> bool:
    """Return whether `row` is a row of totals, and not the data of something named Total.

    It must hold only numbers, and have a gap in a column that every row `above` fills.
    """
    if not _TOTAL.fullmatch(row[0].strip()) or any(map(_LETTER.search, row[1:])):
        return False
    if any(_TOTAL.fullmatch(other[0].strip()) for other in above):
        return False
    return any(
        not cell.strip() and all(map(str.strip, others))
        for cell, *others in zip(row, *above, strict=False)
    )


def _is_remark(
    row: Sequence[str], width: int, set_apart: bool, absent: Sequence[re.Pattern[str]]
) -> bool:
    """Return whether `row` is a remark below a table of `width` columns.

    `set_apart` says that an empty row precedes the footer. `absent` holds the patterns that occur
    nowhere in the table's first column.
    """
    first = row[0].strip()
    is_foreign = any(sign.search(first) for sign in absent)
    if _TOTAL.fullmatch(first):
        return set_apart or is_foreign
    if len(row) < width:
        return is_foreign or (set_apart and bool(_LETTER.search(first)))
    # A spreadsheet pads a remark to the table's width, and commas in a sentence may pass it.
    is_padded = width > 1 and not "".join(row[1:]).strip()
    is_sentence = len(row) > width and bool(_SPACE.search(first))
    return set_apart and is_foreign and (is_padded or is_sentence)

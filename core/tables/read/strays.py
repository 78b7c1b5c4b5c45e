"""Text among numbers: whether the column is still one of numbers, and how to mend it if so."""

import re
import shlex
from decimal import Decimal

import numpy as np

from vertree.core.errors import printable, quoted
from vertree.core.system.arrays import Flags, Floats
from vertree.core.tables.read.arrow import strings
from vertree.core.tables.read.cells import Spellings
from vertree.core.tables.read.numbers import Mark, Readings

WAYS_OUT = "correct it, list it under missing, or list the column under categorical or ignore"
FEW_VALUES = 10
"""A column with no more distinct values than this may well hold codes."""

_BEYOND_LIMIT = r"^(<=|>=|[<>≤≥]) ?(-?[0-9.,]*[0-9]) ?(%?)$"
_CODE = r"^[A-Z].*[0-9]|^[0-9]{4,}[A-Z]$"
_MOST_FIXES = 4


def seems_numeric(spellings: Spellings, values: Floats, is_label: bool) -> bool:
    """Return True for numbers with a few strays, and False for codes such as 2, 4 and `more`.

    `values` are the (spellings,) numbers, with NaN for any other text.
    """
    is_number = ~np.isnan(values)
    strays = spellings.filled & ~is_number
    if is_label and spellings.matches(r"^0[0-9]+$|^[0-9]{16,}$").any():
        return False
    if not strays.any() or not is_number.any():
        return not strays.any()
    number_rows = spellings.rows_with(is_number)
    stray_rows = spellings.rows_with(strays)
    are_rare = stray_rows <= max(1, number_rows // 20)
    are_whole = not (values[is_number] % 1).any()
    if not are_whole and spellings.matches(_BEYOND_LIMIT)[strays].all():
        return True
    # Serial numbers, of which some have letters.
    are_codes = are_whole and not are_rare and spellings.matches(_CODE)[strays].mean() > 0.5
    if (distinct := len(np.unique(values[is_number]))) > FEW_VALUES and not are_codes:
        return bool(number_rows > stray_rows or distinct > 2 * strays.sum())
    if is_label:
        return False
    if number_rows > max(stray_rows, 1):
        if are_rare:
            return True
    elif not spellings.matches(_BEYOND_LIMIT)[strays].all():
        return False
    hint = "" if are_codes else "; if they have an order, list them under ordinal"
    example = quoted(spellings.first(strays))
    spellings.note(f"mixes numbers with text such as {example}, and is read as categories{hint}")
    return False


def advice(spellings: Spellings, strays: Flags, mark: Mark) -> str:
    """Return advice on the first of the (spellings,) `strays` in a column of numbers."""
    beyond = strays & spellings.matches(_BEYOND_LIMIT)
    stand_ins = {text: _stand_in(text, mark) for text in spellings.texts(beyond)[:_MOST_FIXES]}
    if not stand_ins.get(spellings.first(strays)):
        return WAYS_OUT
    fixes = " ".join(
        f"--rename {shlex.quote(printable(f'{spellings.cells.name}:{text}={number}'))}"
        for text, number in stand_ins.items()
        if number
    )
    return f"to keep its place in the order, rename it to a number beyond the limit, as in {fixes}"


def _stand_in(text: str, mark: Mark) -> str | None:
    """Return a number that a result such as <1 may have been. Labs take half the limit."""
    relation, digits, percent = re.findall(_BEYOND_LIMIT, text)[0]
    value = Readings.of(strings([digits]), percent_as_fraction=False).under(mark)[0]
    if np.isnan(value):
        return None
    limit = Decimal(str(value))
    if relation == "<":
        limit = limit / 2 if limit > 0 else limit - 1
    elif relation == ">":
        limit += Decimal(1).scaleb(min(0, int(limit.normalize().as_tuple().exponent)))
    return f"{limit.normalize():f}{percent}".replace(".", "." if mark == "point" else ",")

"""Matching the different spellings of one category or column name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence

TRUTH_VALUES = {"false": "0", "true": "1"}

_WHOLE_WITH_ZEROS = re.compile(r"(-?\d+)[.,]0{1,2}")


def spelling_key(text: str, keep_case: bool = False) -> str:
    """Return the text by which the spellings of one category are matched within a column.

    It ignores extra white space and how accents are composed. Unless `keep_case` is set, it also
    ignores case and compatibility forms such as full-width letters.
    """
    key = " ".join(unicodedata.normalize("NFC", text).split())
    return key if keep_case else unicodedata.normalize("NFKC", key).casefold()


def category_key(text: str, keep_case: bool = False) -> str:
    """Return a looser `spelling_key`, which also ignores the zeros in "3.0" or "3,00"."""
    key = spelling_key(text, keep_case)
    whole = _WHOLE_WITH_ZEROS.fullmatch(key)
    return whole[1] if whole else key


def category_finder(names: Sequence[str], keep_case: bool) -> Callable[[str], int | None]:
    """Return a function from a text to the place in `names` of the category it spells, or None.

    Another export may write 250 for 250.0, or 1 for True. That is matched if just one name fits.
    """

    def value_of(text: str) -> str:
        return TRUTH_VALUES.get(spelling_key(text)) or category_key(text, keep_case)

    exact = {spelling_key(name, keep_case): place for place, name in enumerate(names)}
    alike = defaultdict(list)
    for key, place in exact.items():
        alike[value_of(key)].append(place)

    def find(text: str) -> int | None:
        if (place := exact.get(spelling_key(text, keep_case))) is not None:
            return place
        places = alike.get(value_of(text), [])
        return places[0] if len(places) == 1 else None

    return find

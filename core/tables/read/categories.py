"""Text as categories: which spellings are one value, and the values' order."""

import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertree.core.errors import quoted
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tables.read.arrow import flags, from_numpy, integers, is_among, matches, strings
from vertree.core.tables.read.cells import Spellings
from vertree.core.tables.read.text_bytes import may_hold
from vertree.core.tables.spelling import TRUTH_VALUES, category_finder, spelling_key

_SHORT_WORDS = {"no", "ok"}
_TRUTH_WORD = "(?i)^(true|false)$"
_ZERO_OR_ONE = "^[01]([.,]00?)?$"


def are_booleans(spellings: Spellings) -> bool:
    """Return whether the cells are true and false, perhaps with 1 and 0 among them."""
    words = spellings.matches(_TRUTH_WORD)
    return bool(words.any() and (words | spellings.matches(_ZERO_OR_ONE))[spellings.filled].all())


def truth_as_digits(spellings: Spellings) -> Spellings:
    """Return `spellings` with 1 in place of true and 0 in place of false."""
    words = spellings.texts(spellings.matches(_TRUTH_WORD))
    return spellings.renamed({word: TRUTH_VALUES[word.casefold()] for word in words})


def truth_as_words(spellings: Spellings) -> Spellings:
    """Return a column of booleans with one spelling for true and one for false.

    Each is a word from the column if it has one, and otherwise "true" or "false".
    """
    words = sorted(spellings.texts(spellings.matches(_TRUTH_WORD)))
    word_for = {"0": "false", "1": "true"} | {TRUTH_VALUES[word.casefold()]: word for word in words}
    texts = spellings.texts(spellings.filled)
    return spellings.renamed(
        {text: word_for[TRUTH_VALUES.get(text.casefold(), text[0])] for text in texts}
    )


def case_tells_apart(declared: Sequence[str]) -> bool:
    """Return whether some of the listed values differ only in case."""
    folded = {spelling_key(value) for value in declared}
    return len(folded) < len({spelling_key(value, keep_case=True) for value in declared})


def places_among(spellings: Spellings, names: Sequence[str], keep_case: bool) -> Ints:
    """Return each spelling's (spellings,) int32 place in `names`, or -1 if it has none."""
    find = category_finder(names, keep_case)
    places = np.full(len(spellings.text), -1, np.int32)
    found = map(find, spellings.texts(spellings.filled))
    places[spellings.filled] = [-1 if place is None else place for place in found]
    return places


def read_categories(
    spellings: Spellings, declared: Sequence[str], keep_case: bool | None
) -> tuple[Ints, tuple[str, ...]]:
    """Return each spelling's (spellings,) int32 category, or -1, and the categories' names.

    The `declared` come first. Any others follow alphabetically, each in its commonest spelling.
    `keep_case` is None when nobody has said whether case matters.
    """
    names = tuple({spelling_key(name, bool(keep_case)): name for name in declared}.values())
    codes: Ints = np.full(len(spellings.text), -1, np.int32)
    if names:
        codes = _places_kept_apart(spellings, names, bool(keep_case))
    if not len(others := np.flatnonzero(spellings.filled & (codes < 0))):
        return codes, names
    text = spellings.text.take(from_numpy(others))
    tidy = _rewritten(text, text, lambda cell: spelling_key(cell, keep_case=True))
    keys = tidy if keep_case else _rewritten(tidy, pc.ascii_lower(tidy), spelling_key)
    folded = _rewritten(keys, pc.ascii_lower(keys), str.casefold) if keep_case else keys
    criteria = {
        "folded": folded,
        "key": keys,
        "rarity": from_numpy(-spellings.uses[others]),
        "text": text,
    }
    order = pc.sort_indices(
        pa.RecordBatch.from_arrays(list(criteria.values()), list(criteria)),
        [(name, "ascending") for name in criteria],
    )
    keys = keys.take(order)
    others = others[integers(order)]
    is_first = np.append(True, flags(pc.not_equal(keys[1:], keys[:-1])))
    codes[others] = len(names) + np.cumsum(is_first) - 1
    if keep_case is None and not is_among(keys, ("y", "n")).all():
        _refuse_doubtful_case(spellings, others, is_first)
    found = tidy.take(order).filter(from_numpy(is_first))
    _note_full_stops(spellings, keys.filter(from_numpy(is_first)), found)
    return codes, (*names, *found.to_pylist())


def _places_kept_apart(spellings: Spellings, names: Sequence[str], keep_case: bool) -> Ints:
    """Return what `places_among` does, but match a name loosely only if no cell has it exactly.

    So 250.00 is not taken for the listed 250.0 in a column that has both.
    """
    places = places_among(spellings, names, keep_case)
    if are_booleans(spellings):
        return places
    listed = {spelling_key(name, keep_case) for name in names}
    exact = np.zeros(len(places), bool)
    exact[places >= 0] = [
        spelling_key(text, keep_case) in listed for text in spellings.texts(places >= 0)
    ]
    places[~exact & np.isin(places, places[exact])] = -1
    return places


def _rewritten(text: pa.Array, if_plain: pa.Array, rewrite: Callable[[str], str]) -> pa.Array:
    """Return `rewrite` of each text, taking the result for tidy ASCII from `if_plain`."""
    if not (special := matches(text, "[^ -~]|  |^ | $")).any():
        return if_plain
    mask = from_numpy(special)
    return pc.replace_with_mask(
        if_plain, mask, strings(map(rewrite, text.filter(mask).to_pylist()))
    )


def _refuse_doubtful_case(spellings: Spellings, ranked: Ints, is_first: Flags) -> None:
    """Raise `InputError` if two spellings of one category may be two codes, such as AA and Aa.

    `ranked` lists the spellings by category, and `is_first` marks where each category starts.
    """
    firsts = ranked[is_first][np.cumsum(is_first) - 1]
    for first, other in zip(firsts[~is_first].tolist(), ranked[~is_first].tolist(), strict=True):
        first, other = sorted((first, other))
        usual = spellings.text[first].as_py()
        if _case_may_matter(usual, spellings.text[other].as_py()):
            spellings.reject(
                np.arange(len(spellings.text)) == other,
                f"and {quoted(usual)} differ only in case; list the column under "
                "keep_case if they are two values, or fold_case if they are one",
            )


def _note_full_stops(spellings: Spellings, keys: pa.Array, names: pa.Array) -> None:
    if not may_hold(keys, "."):
        return
    stopped = pc.ends_with(keys, ".")
    twins = pc.index_in(pc.utf8_slice_codeunits(keys.filter(stopped), 0, -1), keys)
    has_twin = twins.is_valid()
    pairs = zip(names.filter(stopped).filter(has_twin), names.take(twins.drop_null()), strict=True)
    for one, other in pairs:
        spellings.note(
            f"has both {quoted(one.as_py())} and {quoted(other.as_py())}; "
            "if they are one value, say so with rename"
        )


def _case_may_matter(one: str, other: str) -> bool:
    """Return whether two texts that differ in case look like codes (Aa) and not words (Yes)."""
    one = unicodedata.normalize("NFKC", one)
    other = unicodedata.normalize("NFKC", other)
    if spelling_key(one, keep_case=True) == spelling_key(other, keep_case=True):
        return False
    if len(one) <= 2:
        return one.casefold() not in _SHORT_WORDS
    as_words = (one.lower(), one.upper(), one.title())
    return len(one) <= 4 and not (one in as_words and other in as_words)

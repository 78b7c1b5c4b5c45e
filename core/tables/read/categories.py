"""Text as categories: which spellings are one value, and the values' order."""

import unicodedata
from collections import defaultdict

import numpy as np
import pyarrow as pa

from vertree.core.errors import quoted
from vertree.core.tables.read.raw import Cells, RawTable
from vertree.core.tables.table import Column, ColumnType, category_key

_SHORT_WORDS = {"no", "ok"}


def read_categories(
    raw: RawTable, cells: Cells, text: pa.Array, declared: tuple[str, ...], keep_case: bool | None
) -> Column:
    """`keep_case` is None when nobody has said whether case matters."""
    encoded = text.dictionary_encode()
    spellings: list[str] = encoded.dictionary.to_pylist()
    spelling_of_row = encoded.indices.fill_null(-1).to_numpy()
    if keep_case is None and declared:
        keep_case = len({category_key(value) for value in declared}) < len(set(declared))
    keys = [category_key(spelling, bool(keep_case)) for spelling in spellings]
    variants: dict[str, list[int]] = defaultdict(list)
    for index, key in enumerate(keys):
        variants[key].append(index)
    if keep_case is None and not variants.keys() <= {"y", "n"}:
        for first, *others in variants.values():
            if clash := [i for i in others if _case_may_matter(spellings[first], spellings[i])]:
                raw.reject(
                    cells,
                    spelling_of_row == clash[0],
                    f"and {quoted(spellings[first])} differ only in case; list the column under "
                    "keep_case if they are two values, or fold_case if they are one",
                )
    for key in (key for key in variants if key.endswith(".") and key[:-1] in variants):
        one, other = (quoted(spellings[variants[own][0]]) for own in (key, key[:-1]))
        raw.notes.append(
            f"{raw.origin}: column {quoted(cells.name)} has both {one} and {other}; "
            "if they are one value, say so with rename"
        )
    uses = np.bincount(spelling_of_row + 1)[1:]
    names = {category_key(value, bool(keep_case)): value for value in declared}
    for key in sorted(variants.keys() - names.keys(), key=lambda key: (key.casefold(), key)):
        commonest = min(variants[key], key=lambda index: (-uses[index], spellings[index]))
        names[key] = category_key(spellings[commonest], keep_case=True)
    code_of_key = {key: code for code, key in enumerate(names)}
    codes = np.array([*(code_of_key[key] for key in keys), -1], np.int32)
    kind = ColumnType(kind="category", keep_case=bool(keep_case))
    return Column(cells.name, kind, codes[spelling_of_row], tuple(names.values()), bool(declared))


def _case_may_matter(one: str, other: str) -> bool:
    """True for codes such as Aa or AaBb, and false for words such as Yes or McKay."""
    one, other = unicodedata.normalize("NFKC", one), unicodedata.normalize("NFKC", other)
    if category_key(one, keep_case=True) == category_key(other, keep_case=True):
        return False
    if len(one) <= 2:
        return one.casefold() not in _SHORT_WORDS
    as_words = (one.lower(), one.upper(), one.title())
    return len(one) <= 4 and not (one in as_words and other in as_words)

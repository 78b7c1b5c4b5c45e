"""IDs are text. This makes different exports of one ID equal, and keeps different IDs apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.settings.reading import IdKind, ReadSettings
from vertree.core.system.arrays import Ints
from vertree.core.tables.read.arrow import (
    distinct,
    floats,
    from_numpy,
    lengths_of,
    matches,
    only_where,
    strings,
)
from vertree.core.tables.read.cells import Spellings, is_text
from vertree.core.tables.read.id_kinds import expected, normalised
from vertree.core.tables.read.raw import MAX_CELL_LENGTH, Cells, RawTable
from vertree.core.tables.read.text_bytes import may_hold, may_repeat
from vertree.core.tables.spelling import category_finder
from vertree.core.tables.table import KEY_JOINER

MAX_ID_BYTES = 2**29
"""The limit on all the cells of one ID column, since a dictionary can repeat a long one."""

_LOST_DIGITS = "has lost digits to a number format; export the IDs as text"
_FIRST_INEXACT_FLOAT = 2.0**53
_SCIENTIFIC = r"^\d([.,]\d+[eE]\+?|[eE]\+)\d+$"
_AS_R_WRITES = r"^[1-9]([.,]\d{0,3}[1-9])?e\+(0[5-9]|1[0-4])$"


class IdError(InputError):
    """An ID is repeated, or not of its kind. `fact` lacks the remedy, which suits only a file."""

    def __init__(self, fact: str, remedy: str) -> None:
        super().__init__(f"{fact}; {remedy}")
        self.fact = fact


@dataclass(frozen=True)
class Ids:
    """The (rows,) IDs of a file, as Arrow texts."""

    matched: pa.Array
    """In the form in which they are matched. Null stands for a bad ID that is to be skipped."""
    written: pa.Array
    """As the file has them. Without an `id_kind` the two forms are one."""

    def take(self, rows: Ints) -> "Ids":
        """Return the IDs at the row positions `rows`."""
        places = from_numpy(rows)
        return Ids(self.matched.take(places), self.written.take(places))

    def shown(self, row: int) -> str:
        """Return one row's ID for a message."""
        return quoted(self.written[row].as_py().replace(KEY_JOINER, ", "))

    @property
    def has_repeats(self) -> bool:
        """Return whether any two rows have one ID."""
        return may_repeat(self.matched) and len(self.matched.unique()) < len(self.matched)

    def unique_texts(self, raw: RawTable) -> NDArray[np.object_]:
        """Return the matched form as (rows,) `str` objects, or raise `IdError`."""
        ids = self.matched.to_pylist()
        if may_repeat(self.matched) and len(set(ids)) < len(ids):
            codes = distinct(self.matched)[1]
            row = int(np.argmax(codes != np.arange(len(codes))))
            first = int(codes[row])
            fact = (
                f"{raw.origin}: duplicate ID {self.shown(row)} "
                f"on {raw.line_word}s {raw.lines[first]} and {raw.lines[row]}"
            )
            if self.written[first] != self.written[row]:
                fact += f", since id_kind makes it one with {self.shown(first)}"
            raise IdError(
                fact, "to keep each ID's last row, set latest to a column of dates or numbers"
            )
        return np.fromiter(ids, object, len(ids))


def kinds_of(
    raw: RawTable, key: Sequence[Cells], settings: ReadSettings
) -> tuple[IdKind | None, ...]:
    """Return the kind of each of the key's columns, and check the settings that need one."""
    kinds: list[IdKind | None] = [None] * len(key)
    if not key and (settings.id_kind or settings.latest):
        raise InputError(f"{raw.origin}: id_kind and latest need an ID column; set id")
    if isinstance(settings.id_kind, dict):
        names = [cells.name for cells in key]
        find = category_finder(names, keep_case=False)
        for name, kind in settings.id_kind.items():
            if (place := names.index(name) if name in names else find(name)) is None:
                raise InputError(
                    f"{raw.origin}: id_kind names {quoted(name)}, which is not under id; "
                    f"{suggestion(name, names)}"
                )
            kinds[place] = kind
    else:
        kinds = [settings.id_kind] * len(key)
    if settings.skip_bad_ids and not any(kinds):
        raise InputError(f"{raw.origin}: skip_bad_ids needs an id_kind, which says what is bad")
    return tuple(kinds)


def read_ids(
    raw: RawTable, key: Sequence[Cells], kinds: Sequence[IdKind | None], settings: ReadSettings
) -> Ids:
    """Return each row's ID. Raises `InputError` at one that is empty, or not of its kind."""
    parts = []
    for cells, kind in zip(key, kinds, strict=True):
        if kind:
            parts.append(_part_of_kind(raw, cells, kind, settings))
        else:
            text = _plain_part(cells.data) or _by_row(_tidied(_filled(raw, cells)))
            parts.append(Ids(text, text))
    matched = _joined([part.matched for part in parts])
    return Ids(matched, _joined([part.written for part in parts]) if any(kinds) else matched)


def _joined(parts: Sequence[pa.Array]) -> pa.Array:
    if len(parts) == 1:
        return parts[0]
    wide = (part.cast(pa.large_string()) for part in parts)
    return pc.binary_join_element_wise(*wide, strings([KEY_JOINER])[0])


def _part_of_kind(raw: RawTable, cells: Cells, kind: IdKind, settings: ReadSettings) -> Ids:
    written = _spellings(raw, cells) if settings.skip_bad_ids else _filled(raw, cells)
    part = written if kind == "email" else _tidied(written, may_group=kind == "digits")
    part = replace(part, text=normalised(part.text, kind, settings.region))
    if (bad := ~part.filled).any():
        rows = bad[part.of_row]
        fact = raw.fault(cells, rows, f"is not {expected(kind, settings.region)}")
        count = f"{rows.sum():,} of {len(rows):,}"
        if rows.all():
            raise IdError(fact, "nor is any other ID, so check id_kind")
        if not settings.skip_bad_ids:
            raise IdError(
                fact, f"correct such IDs ({count}), or set skip_bad_ids to leave them out"
            )
        raw.notes.append(f"{fact}; left out the rows with such IDs, {count}")
    # Padding is part of what a user's own join would compare.
    is_as_is = is_text(cells.data) and not may_hold(cells.data, "'")
    return Ids(_by_row(part), cells.data if is_as_is else _by_row(written))


def _plain_part(data: pa.Array) -> pa.Array | None:
    """Return the cells as text, or None if another export might write one of them otherwise."""
    if data.type == pa.float64():  # A workbook has no other type for numbers.
        values = floats(data)
        if (np.abs(values) < 1e15).all() and (values == np.rint(values)).all():
            data = from_numpy(values.astype(np.int64))
    text = data.cast(pa.string()) if pa.types.is_integer(data.type) else data
    if not is_text(text) or text.null_count or may_hold(text, ".,+' \t\r\n"):
        return None
    lengths = lengths_of(text)
    fit = lengths.min() > 0 and lengths.max() <= MAX_CELL_LENGTH
    return text if fit and pc.all(pc.string_is_ascii(text)).as_py() else None


def _by_row(part: Spellings) -> pa.Array:
    if lengths_of(part.text) @ part.uses > MAX_ID_BYTES:
        limit = f"{MAX_ID_BYTES >> 20} MiB"
        raise InputError(f"{part.raw.origin}: the IDs pass the limit of {limit} in all")
    return part.text.take(from_numpy(part.of_row))


def _spellings(raw: RawTable, cells: Cells) -> Spellings:
    if pa.types.is_floating(cells.data.type):
        digits = np.finfo(f"f{cells.data.type.byte_width}").precision
        if (rounded := np.abs(floats(cells.data)) >= 10.0**digits).any():
            raw.reject(cells, rounded, _LOST_DIGITS)
    return Spellings.of(raw, cells)


def _filled(raw: RawTable, cells: Cells) -> Spellings:
    part = _spellings(raw, cells)
    if (empty := lengths_of(part.text) == 0).any():
        part.reject(empty, "is empty, and every row needs an ID")
    return part


def _tidied(part: Spellings, may_group: bool = True) -> Spellings:
    """Undo what number formats did. If `may_group`, they may have marked the thousands."""
    text = _written_out(part).text
    if may_group and not matches(text, r"^\d+([.,]0+)$").all():
        for separator in (",", r"\.", "[ \u00a0\u202f']"):
            if matches(text, rf"^(\d{{1,3}}|[1-9]\d{{0,2}}({separator}\d{{3}})+)$").all():
                return replace(part, text=pc.replace_substring_regex(text, separator, ""))
    if (as_float := matches(text, r"^-?\d+[.,]0+$")).any():
        text = pc.replace_substring_regex(text, r"^(-?\d+)[.,]0+$", r"\1")
        rounded = np.abs(floats(only_where(text, as_float))) >= _FIRST_INEXACT_FLOAT
        if rounded.any() and not pa.types.is_decimal(part.cells.data.type):
            part.reject(rounded, _LOST_DIGITS)
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.utf8_normalize(text, "NFC")
    return replace(part, text=text)


def _written_out(part: Spellings) -> Spellings:
    """Write R's 1e+05 out as 100000, and refuse any other ID with an exponent as rounded.

    R uses an exponent only where that is shorter and exact. A format that rounds would have left
    no ID of that length in full.
    """
    if not (scientific := part.matches(_SCIENTIFIC)).any():
        return part
    lengths = lengths_of(part.text)
    longest_in_full = lengths[part.matches(r"^\d+$")].max(initial=0)
    exact = {}
    for text in part.texts(part.matches(_AS_R_WRITES)):
        number = Decimal(text.replace(",", "."))
        digits = f"{number:f}"
        is_round = len(number.as_tuple().digits) <= 2
        if len(text) < len(digits) and (is_round or len(digits) <= longest_in_full):
            exact[text] = digits
    part = part.renamed(exact)
    if (rounded := scientific & part.matches(_SCIENTIFIC)).any():
        part.reject(rounded, _LOST_DIGITS)
    return part


def describe_ids(ids: NDArray[np.object_]) -> str:
    """Describe the pattern of a table's IDs, for an operator who wonders why few matched."""
    sample = [text.replace(KEY_JOINER, "+") for text in ids[:: max(1, len(ids) // 1_000)]]
    if not sample:
        return "there are none"
    shortest = min(map(len, sample))
    longest = max(map(len, sample))
    traits = [f"{shortest}{'' if shortest == longest else f' to {longest}'} characters"]
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*sample, strict=False))
    prefix = "".join(letters[0] for letters in shared).rstrip("0123456789")
    if prefix:
        traits.append(f"prefix {quoted(prefix)}")
    styles = Counter(map(_style, sample))
    traits.append(" or ".join(style for style, _ in styles.most_common()))
    padded = any(text.startswith(("0", prefix + "0")) for text in sample)
    traits.append("leading zeros" if padded else "no leading zeros")
    return ", ".join(traits)


def _style(text: str) -> str:
    if text.isdigit():
        return "digits only"
    if text.isupper() or text.islower():
        return "upper case" if text.isupper() else "lower case"
    return "mixed case" if text.lower() != text else "digits and punctuation"

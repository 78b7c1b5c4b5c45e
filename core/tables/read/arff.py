"""ARFF, by the rules of Weka's own reader."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Ints
from vertree.core.system.files import read_text
from vertree.core.tables.read.arrow import (
    distinct,
    from_numpy,
    is_among,
    is_filled,
    matches,
    only_where,
    strings,
)
from vertree.core.tables.read.expansion import refuse_expansion
from vertree.core.tables.read.raw import MAX_COLUMNS, Cells, RawTable

MAX_LINE_LENGTH = 2**24

_TOKEN = re.compile(
    r"""
      [^\x00-\x20,%'"{}]+           # A bare word. To Weka, a comma is just white space.
    | '(?:[^'\\]++|\\.)*+'?
    | "(?:[^"\\]++|\\.)*+"?
    | [{}]
    | %.*                           # A comment.
    """,
    re.VERBOSE,
)
_QUOTED = re.compile(r"""(['"])((?:(?!\1)[^\\]|\\.)*+)\1""")
_ESCAPE = re.compile(r"\\([0-3][0-7]{0,2}|[4-7][0-7]?|.)")
_CONTROL_CHARACTERS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_JAVA_DATE_FIELD = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|%")
_STRPTIME_OF_JAVA = {
    "yy": "%y", "y+": "%Y", "MM?": "%m", "MMM": "%b", "M+": "%B", "d+": "%d", "D+": "%j",
    "H+": "%H", "h+": "%I", "m+": "%M", "s+": "%S", "SSS": "%f", "a+": "%p",
    "E{1,3}": "%a", "E+": "%A", "Z+|X+": "%z", "z+": "%Z",
}  # fmt: skip
_BLOCK_CELLS = 2**18


class _LineError(Exception):
    """What is wrong with the line that is being read."""


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: Literal["number", "date", "category"] | None
    zero: str
    """The token for the value that a sparse row leaves out."""
    categories: tuple[str, ...] = ()
    date_format: str | None = None


def read_arff(path: Path, settings: ReadSettings) -> RawTable:
    """Read a dense or sparse file's rows, with their weights and each attribute's declared type.

    Values stay text, so that a long ID keeps its digits.
    """
    text = read_text(path, settings.encoding).replace("\r\n", "\n").replace("\r", "\n")
    stored = path.stat().st_size
    line_count = text.count("\n")
    refuse_expansion(path, stored, line_count, 1)
    lines = _Lines(text)
    try:
        attributes = _read_header(lines)
        refuse_expansion(path, stored, line_count + 1 - lines.number, len(attributes))
        tokens, numbers, weights = _read_rows(lines, attributes)
    except _LineError as fault:
        raise InputError(f"{path}, line {lines.number}: {fault}") from None
    raw = RawTable(str(path), [], np.array(numbers, int))
    columns = [
        _cells(raw, attribute, position, *tokens[position])
        for position, attribute in enumerate(attributes)
    ]
    weighted = any(weight != 1 for weight in weights)
    return replace(raw, columns=columns, weights=np.array(weights) if weighted else None)


class _Lines:
    """Gives the tokens of each line that has any. `number` is the last line's, from 1."""

    def __init__(self, text: str) -> None:
        self._lines = enumerate(text.split("\n"), 1)
        self.number = 0

    def __iter__(self) -> Iterator[list[str]]:
        for number, line in self._lines:
            self.number = number
            if len(line) > MAX_LINE_LENGTH:
                raise _LineError(f"longer than the limit of {MAX_LINE_LENGTH:,} characters")
            tokens = _TOKEN.findall(line)
            if tokens and tokens[-1][0] == "%":
                tokens.pop()
            if tokens and tokens[-1][0] in "'\"" and not _QUOTED.fullmatch(tokens[-1]):
                raise _LineError("a quotation mark is never closed")
            if tokens:
                yield tokens


def _unquoted(token: str) -> str:
    def unescaped(escape: re.Match[str]) -> str:
        if escape[1][0] in "01234567":
            return chr(int(escape[1], 8))
        return _CONTROL_CHARACTERS.get(escape[1], escape[1])

    return _ESCAPE.sub(unescaped, token[1:-1]) if token[0] in "'\"" else token


def _read_header(lines: _Lines) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for keyword, *rest in lines:
        if keyword.lower() == "@attribute" and len(rest) >= 2:
            attributes.append(_attribute(_unquoted(rest[0]), rest[1].lower(), rest[2:]))
            if len(attributes) > MAX_COLUMNS:
                raise _LineError(f"more attributes than the limit of {MAX_COLUMNS:,}")
        elif keyword.lower() == "@data" and attributes and not rest:
            return attributes
        elif keyword.lower() != "@relation":
            raise _LineError("not valid ARFF: expected @attribute NAME TYPE, or then @data")
    raise _LineError("not valid ARFF: the file ends before @data")


def _attribute(name: str, declared: str, rest: list[str]) -> _Attribute:
    if declared in ("numeric", "real", "integer"):
        return _Attribute(name, "number", "0")
    if declared == "string":
        return _Attribute(name, None, "?")
    if declared == "date" and (not rest or rest[0] == "{"):
        return _Attribute(name, "date", "1970-01-01T00:00:00")
    if declared == "date":
        date_format = _strptime_format(_unquoted(rest[0]))
        epoch = datetime.fromtimestamp(0, UTC).strftime(date_format)
        return _Attribute(name, "date", f'"{epoch}"', date_format=date_format)
    if declared != "{":
        raise _LineError(
            f"attribute {quoted(name)} has the type {quoted(declared)}, "
            "not numeric, string, date or a list in braces"
        )
    if "}" not in rest:
        raise _LineError(f"the values of attribute {quoted(name)} lack their closing brace")
    values = rest[: rest.index("}")]
    # Among the data a bare ? is missing, and here it is a value like any other.
    zero = values[0] if values and values[0] != "?" else "'?'"
    return _Attribute(name, "category", zero, tuple(dict.fromkeys(map(_unquoted, values))))


def _strptime_format(java_format: str) -> str:
    """Translate a pattern for Java's `SimpleDateFormat` into one for `strptime`."""

    def translated(field: re.Match[str]) -> str:
        if field[0] == "''":
            return "'"
        if not field[1]:
            literal = field[0] if field[0] == "%" else field[0][1:-1]
            return literal.replace("''", "'").replace("%", "%%")
        for java, directive in _STRPTIME_OF_JAVA.items():
            if re.fullmatch(java, field[0]):
                return directive
        raise _LineError(
            f"{quoted(field[0])} in the date format {quoted(java_format)} is not supported; "
            "declare the attribute as string"
        )

    return _JAVA_DATE_FIELD.sub(translated, java_format)


def _read_rows(
    lines: _Lines, attributes: list[_Attribute]
) -> tuple[list[tuple[pa.Array, Ints]], list[int], list[float]]:
    """Read the lines after @data.

    Returns each attribute's distinct tokens with every row's (rows,) place among them, then each
    row's line number, and then each row's weight.
    """
    zeros = [attribute.zero for attribute in attributes]
    width = len(attributes)
    numbers = []
    weights = []
    blocks = []
    block: list[str] = []
    for tokens in lines:
        weighted = len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}"
        weights.append(_weight(tokens[-2]) if weighted else 1.0)
        values = tokens[:-3] if weighted else tokens
        if values[0] == "{":
            values = _dense(values, zeros)
        if len(values) != width:
            advice = "; write ? for a missing value" if len(values) < width else ""
            raise _LineError(f"{width:,} values belong here, not {len(values):,}{advice}")
        numbers.append(lines.number)
        block += values
        if len(block) >= _BLOCK_CELLS:
            blocks.append(strings(block))
            block = []
    if not numbers:
        raise _LineError("the file has no rows")
    blocks.append(strings(block))
    encoded = pa.chunked_array(blocks).dictionary_encode()
    del blocks
    whole = encoded.combine_chunks()
    grid = np.from_dlpack(whole.indices).reshape(-1, width)
    columns: list[tuple[pa.Array, Ints]] = []
    for position in range(width):
        used, of_row = distinct(from_numpy(grid[:, position]))
        columns.append((whole.dictionary.take(used), of_row))
    return columns, numbers, weights


def _weight(token: str) -> float:
    try:
        weight = float(_unquoted(token))
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise _LineError(f"the row's weight {quoted(token)} is not a number of 0 or more")
    return weight


def _dense(tokens: list[str], zeros: list[str]) -> list[str]:
    """Return all the values of a sparse row, `{index value, …}`, with `zeros` for those omitted."""
    if tokens[-1] != "}" or len(tokens) % 2:
        raise _LineError("a sparse row must be pairs of an index and a value, in braces")
    values = zeros.copy()
    previous = -1
    for token, value in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        index = int(token) if token.isdecimal() and len(token) < 10 else -1
        if not previous < index < len(values):
            raise _LineError(
                f"{quoted(token)} is no index here; indices rise from 0 to {len(values) - 1:,}"
            )
        values[index] = value
        previous = index
    return values


def _cells(
    raw: RawTable, attribute: _Attribute, position: int, tokens: pa.Array, of_row: Ints
) -> Cells:
    has_quotes = matches(tokens, "^['\"]").any()
    texts = strings(map(_unquoted, tokens.to_pylist())) if has_quotes else tokens
    texts = only_where(texts, ~is_among(tokens, ["?"]))
    data = texts.dictionary_encode().take(from_numpy(of_row))
    categories = tuple(filter(None, attribute.categories))
    cells = Cells(attribute.name, data, position, attribute.kind, categories, attribute.date_format)
    if attribute.kind == "category":
        strays = is_filled(texts) & ~is_among(texts, attribute.categories)
        if strays.any():
            raw.reject(cells, strays[of_row], "is a value that its attribute does not declare")
    return cells

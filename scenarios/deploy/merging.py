"""Three-way merges of TOML and YAML, in which an operator's settings and comments always stay."""

import io
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

import tomlkit
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

_ABSENT = object()
_STRING_OR_COMMENT = re.compile(
    r'''"""[\s\S]*?"""|'{3}[\s\S]*?'{3}|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|(#.*)'''
)

FAULTS = (ValueError, TypeError, YAMLError)
"""What a merge raises for a text that is not a table of settings."""


@dataclass(frozen=True)
class Syntax:
    """How one kind of file is read and edited."""

    values: Callable[[str], Mapping[str, Any]]
    document: Callable[[str], MutableMapping[str, Any]]
    """Parses a text into a table that remembers its comments and layout."""
    text: Callable[[Any], str]
    put: Callable[[Any, str, Any], None]


def merge(syntax: Syntax, base: str, edited: str, new: str) -> tuple[str, list[str]]:
    """Carry the changes from `base` to `new` into `edited`, wherever that still equals `base`.

    Return the text, and the dotted keys in which it differs from `new`.
    """
    document = syntax.document(edited)
    versions = (dict(syntax.values(text)) for text in (base, edited, new))
    kept = list(_merge_table(syntax, document, *versions))
    text = syntax.text(document)
    # A setting that is dropped takes its comments along.
    if lost := _comments_in(edited) - _comments_in(text):
        text = "\n".join([text.rstrip("\n"), "", *lost.elements(), ""])
    return text, kept


def _merge_table(syntax: Syntax, table: Any, *versions: Mapping[str, Any]) -> Iterator[str]:
    """Edit `table` in place, given its base, edited and new values. Yield the keys that stay."""
    for key in dict.fromkeys(key for version in reversed(versions) for key in version):
        base, edited, new = (version.get(key, _ABSENT) for version in versions)
        if isinstance(edited, Mapping) and isinstance(new, Mapping):
            base = base if isinstance(base, Mapping) else {}
            inner = _merge_table(syntax, table[key], base, edited, new)
            yield from (f"{key}.{name}" for name in inner)
        elif edited == new:
            continue
        elif edited != base:
            yield str(key)
        elif new is _ABSENT:
            del table[key]
        else:
            syntax.put(table, key, new)


def _comments_in(text: str) -> Counter[str]:
    return Counter(comment.rstrip() for comment in _STRING_OR_COMMENT.findall(text) if comment)


def _put_toml(table: Any, key: str, value: Any) -> None:
    if key == "allow":  # Under a [policy.allow] heading, a refusal's line could not be pasted.
        for setting, values in value.items():
            table[tomlkit.key([key, setting])] = values
    else:
        table[key] = value


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    return yaml


def _read_yaml(text: str) -> Any:
    return _yaml().load(text)


def _write_yaml(document: Any) -> str:
    stream = io.StringIO()
    _yaml().dump(document, stream)
    return stream.getvalue()


def _put_yaml(table: Any, key: str, value: Any) -> None:
    table[key] = value


SYNTAXES = {
    ".toml": Syntax(tomllib.loads, tomlkit.parse, tomlkit.dumps, _put_toml),
    ".yaml": Syntax(_read_yaml, _read_yaml, _write_yaml, _put_yaml),
}
"""By a file's suffix."""

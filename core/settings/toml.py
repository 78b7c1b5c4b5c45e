"""Settings files."""

import re
import tomllib
from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel

from vertree.core.errors import InputError, quoted
from vertree.core.settings.base import S, parse
from vertree.core.settings.sources import SqliteFile, anchored, may_be_url
from vertree.core.system.files import read_text
from vertree.core.system.folders import whole_version

MAX_CHARACTERS = 2**20
MAX_NESTING = 32

# The parser's time and memory grow with the square of a dotted key's length.
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{{MAX_NESTING}}}")
_TOO_DEEP = f"it nests more than {MAX_NESTING} deep"
_TOO_LARGE = "it holds an integer of more than 64 bits"


def load(kind: type[S], path: Path) -> S:
    """Read a TOML file of settings. A path in it is relative to the file."""
    if may_be_url(str(path)) and not path.exists():
        raise InputError("this command takes a TOML file, not a database's URL")
    path = whole_version(path)
    text = read_text(path)
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"{path} is too long for settings; the limit is {MAX_CHARACTERS:,} characters"
        )
    try:
        fault = _TOO_DEEP if _DEEP_KEY.search(text) else _fault_in(values := tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        fault = str(error)[:200]
    except RecursionError:
        fault = _TOO_DEEP
    except ValueError:  # Python refuses to convert thousands of digits.
        fault = _TOO_LARGE
    if fault:
        raise InputError(f"{path} is not valid TOML: {fault}")
    return cast(S, _anchored(parse(kind, values, path), path.absolute().parent))


def _fault_in(value: Any, depth: int = 0) -> str | None:
    if depth > MAX_NESTING:
        return _TOO_DEEP
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return next(filter(None, (_fault_in(member, depth + 1) for member in members)), None)
    return _TOO_LARGE if isinstance(value, int) and not -(2**63) <= value < 2**63 else None


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, Path | SqliteFile):
        if "\0" in str(value):
            raise InputError(f"{quoted(str(value))} cannot be a path")
        return anchored(value, folder)
    if isinstance(value, BaseModel):
        fields = {key: _anchored(getattr(value, key), folder) for key in value.model_fields_set}
        return value.model_copy(update=fields)
    if isinstance(value, dict):
        return {key: _anchored(member, folder) for key, member in value.items()}
    if isinstance(value, tuple):
        return tuple(_anchored(member, folder) for member in value)
    return value

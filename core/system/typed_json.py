"""Plain data between parties, as JSON that the reader checks against a type."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from vertree.core.errors import ProtocolError

T = TypeVar("T")

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def write_json(kind: type[T], value: T) -> bytes:
    """Return `value`, which is of the type `kind`, as JSON."""
    return _adapter(kind).dump_json(value)


def read_json(kind: type[T], data: bytes, what: str) -> T:
    """Parse JSON as the type `kind`, or raise a `ProtocolError` that says `what` is malformed."""
    try:
        return cast(T, _adapter(kind).validate_json(data))
    except ValidationError:
        raise ProtocolError(f"{what} is malformed") from None

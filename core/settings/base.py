"""Tables of settings: checking them, and naming the first fault."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.settings.sources import may_be_url

COORDINATOR = "coordinator"
LOOPBACK = ("127.0.0.1", "::1", "localhost")


def checked_address(text: str) -> str:
    """Return a HOST:PORT as it is, or raise a `ValueError`."""
    found = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", text)
    if not found or int(found[2]) > 65_535:
        raise ValueError("should be HOST:PORT")
    return text


# Names of parties, datasets and models become folder names.
NAME_PATTERN = r"^\w[\w .-]{0,62}$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
Address = Annotated[str, AfterValidator(checked_address)]
Weight = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Texts = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: (value,) if isinstance(value, str | int | float) else value),
]


class Settings(BaseModel):
    """A table of settings in which an unknown key is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True
    )

    @classmethod
    def known_keys(cls) -> list[str]:
        """Return every key that this table may hold."""
        return list(cls.model_fields)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key in cls.model_fields or key in cls.known_keys():
                continue
            inner = {
                name: field.annotation.known_keys()
                for name, field in cls.model_fields.items()
                if field.annotation and hasattr(field.annotation, "known_keys")
            }
            for name, keys in inner.items():
                if key in keys:
                    raise ValueError(f"{key} belongs under [{name}]")
            known = chain(cls.known_keys(), *inner.values())
            raise ValueError(f"unknown key {quoted(str(key))}; {suggestion(str(key), known)}")
        return values

    def changed(self, **changes: Any) -> Self:
        """Return a validated copy with `changes`. A changed nested table keeps its other keys."""
        values = self.model_dump(exclude_unset=True)
        for key, value in changes.items():
            nested = isinstance(getattr(self, key, None), Settings) and isinstance(value, Mapping)
            values[key] = {**values.get(key, {}), **value} if nested else value
        return parse(type(self), values)


S = TypeVar("S", bound=BaseModel)


def parse(kind: type[S], values: object, origin: object = "bad setting") -> S:
    """Return `values` as a `kind`, or raise an `InputError` with `origin` and the first fault."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{origin}: {first_fault(error)}") from None


def first_fault(error: ValidationError) -> str:
    """Return one line that names the first faulty key in `error` and what is wrong with it."""
    faults = error.errors()
    of_first_key = [fault for fault in faults if fault["loc"][:1] == faults[0]["loc"][:1]]
    # Where a setting takes several forms, the one that got furthest is the one meant.
    fault = max(of_first_key, key=lambda fault: len(fault["loc"]))
    keys = [str(key) for key in fault["loc"] if "[" not in str(key)]
    text = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if fault["type"] == "string_pattern_mismatch":
        text = "a name holds up to 63 letters, digits, spaces, dots, dashes and underscores"
    elif fault["type"] == "missing":
        text = "must be set"
    elif isinstance(fault["input"], str | int | float) and not may_be_url(str(fault["input"])):
        text += f", not {_shown(fault['input'])}"
    return f"{'.'.join(keys)}: {text}" if keys else text


def _shown(value: str | float) -> str:
    if isinstance(value, str):
        return quoted(value)
    return "a number that large" if isinstance(value, int) and abs(value) > 10**30 else repr(value)


def only(kind: type[S], settings: BaseModel) -> S:
    """Return the part of `settings` that its base class `kind` defines.

    Options are included if `kind` takes them.
    """
    given = kind.model_fields.keys() & settings.model_fields_set
    options = settings.model_extra if kind.model_config.get("extra") == "allow" else None
    return kind(**{key: getattr(settings, key) for key in given}, **(options or {}))

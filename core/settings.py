"""What a user can set, with its defaults and checks. Descriptions double as command-line help."""

import re
import tomllib
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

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

from vertree.core.errors import InputError, suggestion
from vertree.core.files import read_text

ProtocolName = Literal["shuffle", "paillier", "plain"]
CriterionName = Literal["gini", "entropy", "gain_ratio"]

CRITERIA: dict[str, tuple[CriterionName, ...]] = {
    "cart": ("gini", "entropy"),
    "id3": ("entropy", "gini"),
    "c45": ("gain_ratio",),
}
MIN_KEY_BITS = 2048
COORDINATOR = "coordinator"


def _checked_address(text: str) -> str:
    found = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", text)
    if not found or int(found[2]) > 65_535:
        raise ValueError("should be HOST:PORT")
    return text


# Names of parties, datasets and models become folder names.
NAME_PATTERN = r"^\w[\w .-]{0,62}$"
Name = Annotated[str, StringConstraints(pattern=NAME_PATTERN)]
Address = Annotated[str, AfterValidator(_checked_address)]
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

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key in cls.model_fields:
                continue
            for name, field in cls.model_fields.items():
                if key in getattr(field.annotation, "model_fields", ()):
                    raise ValueError(f"{key} belongs under [{name}]")
            inner = (getattr(it.annotation, "model_fields", ()) for it in cls.model_fields.values())
            known = [*cls.model_fields, *chain(*inner)]
            raise ValueError(f"unknown key {key!r}; {suggestion(str(key), known)}")
        return values

    def changed(self, **changes: Any) -> Self:
        """A checked copy. A change to a nested table keeps that table's other keys."""
        values = self.model_dump(exclude_unset=True)
        for key, value in changes.items():
            nested = isinstance(getattr(self, key, None), Settings) and isinstance(value, Mapping)
            values[key] = {**values.get(key, {}), **value} if nested else value
        return parse(type(self), values)


class TreeSettings(Settings):
    learner: Literal["cart", "id3", "c45"] = Field(default="cart", description="The algorithm.")
    task: Literal["auto", "classification", "regression"] = Field(
        default="auto", description="auto: regression for fractional or many-valued numbers."
    )
    criterion: CriterionName | None = Field(
        default=None, description="cart: gini, entropy. id3: entropy, gini. c45: gain_ratio."
    )
    max_depth: int = Field(default=6, ge=0, lt=2**31, description="0: no limit.")
    min_leaf: int = Field(default=5, ge=1, lt=2**31, description="Fewest rows in a branch.")
    max_bins: int = Field(
        default=32, ge=0, lt=2**31, description="Bins per column. 0: every distinct value."
    )
    target_bins: int = Field(
        default=32, ge=2, le=1024, description="Regression: levels of the target."
    )
    class_weight: Literal["none", "balanced"] | dict[str, Weight] = Field(
        default="none", description="none, balanced, or CLASS=WEIGHT,CLASS=WEIGHT."
    )
    prune: Literal["none", "pessimistic", "cost_complexity"] = Field(
        default="none", description="How to prune the grown tree."
    )
    alpha: float | None = Field(
        default=None,
        ge=0,
        allow_inf_nan=False,
        description="cost_complexity: the price of a leaf. Unset: chosen on held-out rows.",
    )
    binary: bool = Field(default=False, description="c45: one value against the rest.")

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.criterion not in (None, *CRITERIA[self.learner]):
            allowed = " or ".join(CRITERIA[self.learner])
            raise ValueError(f"learner {self.learner} takes criterion {allowed}")
        if self.max_bins == 1:
            raise ValueError("max_bins must be at least 2, or 0 for every distinct value")
        if self.binary and self.learner == "id3":
            raise ValueError("binary needs learner c45; id3 gives every value a branch")
        if self.alpha is not None and self.prune != "cost_complexity":
            raise ValueError('alpha needs prune = "cost_complexity"')
        return self

    @property
    def chosen_criterion(self) -> CriterionName:
        return self.criterion or CRITERIA[self.learner][0]

    @property
    def chooses_alpha(self) -> bool:
        """Whether a trial tree is grown before each tree, to find the price of a leaf."""
        return self.prune == "cost_complexity" and self.alpha is None


class TrainingSettings(Settings):
    test_fraction: float = Field(default=0.0, ge=0, lt=1, description="Share of rows to hold out.")
    seed: int = Field(
        default=0, ge=0, lt=2**63, description="Picks held-out rows and folds, never a secret."
    )
    folds: int = Field(default=0, ge=0, le=1000, description="Cross-validate with this many folds.")
    tree: TreeSettings = Field(default_factory=TreeSettings)

    @model_validator(mode="after")
    def _check_folds(self) -> Self:
        if self.folds == 1:
            raise ValueError("folds must be at least 2")
        return self


class JobSettings(TrainingSettings):
    protocol: ProtocolName = Field(default="shuffle", description="How the parties count.")
    key_bits: int = Field(
        default=MIN_KEY_BITS,
        ge=MIN_KEY_BITS,
        le=8192,
        multiple_of=256,
        description="paillier: size of the modulus.",
    )


class ReadSettings(Settings):
    id: Texts = Field(default=(), description="The ID column. Repeat for a composite key.")
    label: str | None = Field(default=None, description="The column to predict.")
    ignore: Texts = Field(default=(), description="A column to leave out.")
    categorical: Texts = Field(default=(), description="A column to read as categories.")
    header: bool = Field(default=True, description="Without one, columns are named 1, 2, …")
    columns: Texts = Field(default=(), description="Names for a file without a header.")
    missing: Texts | dict[str, Texts] | None = Field(
        default=None, description="A text that means missing: TEXT, or COLUMN=TEXT."
    )
    rename: dict[str, dict[str, str]] = Field(
        default={}, description="Read one value as another: COLUMN:OLD=NEW."
    )
    order: dict[str, Texts] = Field(
        default={}, description="A column's categories, in order: COLUMN=A,B,C."
    )
    keep_case: Texts = Field(default=(), description="A column in which AA and aa differ.")
    fold_case: Texts = Field(default=(), description="A column in which AA and aa are one value.")
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="The decimal mark, where the file cannot settle it."
    )
    dates: Literal["day_first", "month_first"] | None = Field(
        default=None, description="How to read 01/02/2024, where the column cannot settle it."
    )
    sheet: str | None = Field(default=None, description="The Excel sheet.")


S = TypeVar("S", bound=BaseModel)


def parse(kind: type[S], values: object, origin: object = "bad setting") -> S:
    """Check `values`, and report the first fault in one line."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        # Where a setting takes several forms, the one that got furthest is the one meant.
        faults = [it for it in error.errors() if it["loc"][:1] == error.errors()[0]["loc"][:1]]
        fault = max(faults, key=lambda it: len(it["loc"]))
        keys = [str(key) for key in fault["loc"] if "[" not in str(key)]
        text = fault["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if fault["type"] == "string_pattern_mismatch":
            text = "a name holds up to 63 letters, digits, spaces, dots, dashes and underscores"
        elif fault["type"] == "missing":
            text = "must be set"
        elif isinstance(fault["input"], str | int | float):
            text += f", not {fault['input']!r}"
        place = [str(origin), ".".join(keys)] if keys else [str(origin)]
        raise InputError(": ".join([*place, text])) from None


def only(kind: type[S], settings: BaseModel) -> S:
    """The part of `settings` that a base class defines."""
    given = kind.model_fields.keys() & settings.model_fields_set
    return kind(**{key: getattr(settings, key) for key in given})


def load(kind: type[S], path: Path) -> S:
    """Read a TOML file of settings. A path in it is relative to the file."""
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    return _anchored(parse(kind, values, path), path.absolute().parent)  # type: ignore[no-any-return]


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, Path):
        return folder / value.expanduser()
    if isinstance(value, BaseModel):
        fields = {key: _anchored(getattr(value, key), folder) for key in value.model_fields_set}
        return value.model_copy(update=fields)
    if isinstance(value, dict):
        return {key: _anchored(item, folder) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_anchored(item, folder) for item in value)
    return value

"""Settings as flags. Each flag is made from its setting's field, so the two cannot drift apart."""

import functools
import inspect
from collections.abc import Callable, Iterable
from copy import copy
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from vertree.core.errors import InputError, quoted
from vertree.core.prepare.special_columns import hold_out_tests
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.paillier import PaillierOptions
from vertree.core.settings.base import parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TreeSettings
from vertree.core.tree.boost import BoostOptions
from vertree.scenarios.scenario import OWNER_SETTINGS

Given = dict[str, Any]
"""The settings that were given as flags."""
Fields = dict[str, FieldInfo]

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]
TablePath = Annotated[
    Path, typer.Argument(metavar="TABLE", help="A CSV, TSV, Excel, Parquet or ARFF file.")
]
ScenarioPath = Annotated[Path, typer.Argument(metavar="SCENARIO", help="A scenario's TOML file.")]


def _picked(fields: Fields, names: Iterable[str]) -> Fields:
    return {name: fields[name] for name in names}


def without(fields: Fields, *names: str) -> Fields:
    """Return the fields without the named ones, which a command would refuse or ignore."""
    return {name: field for name, field in fields.items() if name not in names}


def unlisted(fields: Fields, name: str) -> Fields:
    """Return the fields with one kept out of the help, since it is accepted but changes nothing."""
    field = copy(fields[name])
    field.description = None
    return fields | {name: field}


SINGLE_TREE = TreeSettings.model_fields
TREE = SINGLE_TREE | BoostOptions.model_fields
READING = without(ReadSettings.model_fields, "group", "noise", "reasons")
"""A command that trains takes `group` and `noise` from `OWNERS`.

Only a partner has `reasons`.
"""
REREADING = _picked(
    READING,
    (
        *("id", "id_kind", "region", "skip_bad_ids", "latest"),
        *("encoding", "header", "columns", "missing", "rename"),
        *("decimal", "dates", "century", "zones", "accept_drift", "sheet", "query"),
    ),
)
SAMPLING = _picked(JobSettings.model_fields, ("test_fraction", "seed", "folds", "sample_rows"))
JOB = _picked(JobSettings.model_fields, ("protocol", "join"))
JOB |= PaillierOptions.model_fields | SAMPLING
OWNERS = _picked(ReadSettings.model_fields, OWNER_SETTINGS)

_REPEATED = {
    *("id", "ignore", "categorical", "missing", "rename", "order", "ordinal"),
    *("keep_case", "fold_case", "zones", "accept_drift", "hold_out", "id_kind", "latest"),
    *("monotone", "noise", "reasons"),
}


def flags(**groups: Fields) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace each named parameter by a flag for each field, and pass it those that are given."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_flags(**values: Any) -> None:
            for group, fields in groups.items():
                given = {name: values.pop(name) for name in fields}
                values[group] = {
                    name: from_flag(name, value)
                    for name, value in given.items()
                    if value not in (None, [])
                }
            command(**values)

        signature = inspect.signature(command)
        parameters = [kept for kept in signature.parameters.values() if kept.name not in groups]
        for fields in groups.values():
            parameters += [_parameter(name, field) for name, field in fields.items()]
        with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        return with_flags

    return decorate


def pair(text: str, flag: str, form: str, last: bool = False) -> tuple[str, str]:
    """Split `text` at its first equals sign, or its `last`. `flag` and `form` word the error."""
    key, mark, value = text.rpartition("=") if last else text.partition("=")
    if not (key and mark):
        raise InputError(f"{flag} takes {form}, not {quoted(text)}")
    return key, value


def flag_of(name: str) -> str:
    """Return the flag that gives the setting of this name."""
    return f"--{name.replace('_', '-')}"


def is_scenario(path: Path) -> bool:
    """Return whether an argument that may name a table or a scenario names a scenario."""
    return path.suffix.lower() == ".toml"


def labelled_reading(reading: Given) -> ReadSettings:
    """Return the reading settings that these flags give, which must name a label."""
    if "label" not in reading:
        raise InputError("name the column to predict with --label")
    return parse(ReadSettings, reading)


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    kinds = (field.annotation, *get_args(field.annotation))
    choices = [word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
    metavar = "N" if int in kinds else "X" if float in kinds else "TEXT"
    if choices and name not in ("class_weight", "group"):
        metavar = "|".join(choices)
    # Values stay text here, so that the settings check them and word the errors.
    kind: Any = list[str] if name in _REPEATED else str
    if field.annotation is bool:
        kind = bool
    # A default that depends on other settings is told in the description.
    has_no_default = field.default_factory or field.default in (None, (), {}) or kind is bool
    default = "" if has_no_default else f" Default: {field.default}."
    option = typer.Option(
        help=f"{field.description}{default}",
        metavar=None if kind is bool else metavar,
        hidden=field.description is None,
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )


def from_flag(name: str, value: Any) -> Any:
    """Return a flag's text, or a repeated flag's texts, in the form that the setting takes."""
    tables: dict[str, Any] = {}
    match name:
        case "columns":
            return [text.strip() for text in value.split(",")]
        case "class_weight" if "=" in value:
            weights = value.split(",")
            return dict(pair(text, "--class-weight", "CLASS=WEIGHT", last=True) for text in weights)
        case "missing":
            for text in value:
                column, _, word = text.rpartition("=")
                tables.setdefault(column or "*", []).append(word)
        case "group" if value == "false":
            return False
        case "hold_out":
            return hold_out_tests(value)
        case "id_kind" if len(value) == 1 and "=" not in value[0]:
            return value[0]
        case "id_kind":
            return dict(pair(text, "--id-kind", "COLUMN=KIND", last=True) for text in value)
        case "monotone":
            return dict(pair(text, "--monotone", "COLUMN=rising", last=True) for text in value)
        case "noise":
            return dict(pair(text, "--noise", "COLUMN=EPSILON", last=True) for text in value)
        case "reasons":
            for title, columns in (pair(text, "--reasons", "NAME=A,B") for text in value):
                tables.setdefault(title, []).extend(text.strip() for text in columns.split(","))
        case "zones":
            return dict(pair(text, "--zones", "NAME=OFFSET") for text in value)
        case "order" | "ordinal":
            for column, values in (pair(text, f"--{name}", "COLUMN=A,B,C") for text in value):
                tables[column] = [text.strip() for text in values.split(",")]
        case "rename":
            for text in value:
                column, _, change = text.partition(":")
                old, new = _halves(change, text)
                tables.setdefault(column, {})[old] = new
        case _:
            return value
    return tables


def _halves(change: str, whole: str) -> tuple[str, str]:
    """Split OLD=NEW into its two values. `whole` is the flag's text, for the error.

    The values may hold equals signs too, as in <=50K.=<=50K, so the middle sign divides them.
    """
    pieces = change.split("=")
    if len(pieces) < 2:
        raise InputError(f"--rename takes COLUMN:OLD=NEW, not {quoted(whole)}")
    middle = (len(pieces) + 1) // 2
    return "=".join(pieces[:middle]), "=".join(pieces[middle:])

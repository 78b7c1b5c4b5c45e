"""The label owner's columns that steer training: weights, exposures, groups and held-out rows."""

import operator
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, RefusalError, quoted, suggestion
from vertree.core.prepare.groups import default_group, joins_rows, key_columns
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Flags
from vertree.core.tables.read.arrow import strings
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.spelling import category_finder, category_key
from vertree.core.tables.table import Column, ColumnType, Table

_TEST = re.compile(r"\s*([<=>]=?+|!=)\s*(\S.*?)\s*")
_COLUMN_AND_TEST = re.compile(r"(.+?)((?:!=|[<=>]).*)")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
}
_EXAMPLES = {
    "number": "a number, such as 2.5",
    "date": "a date with one meaning, such as 2024-01-31",
    "duration": "a duration, such as 90 minutes",
}


def hold_out_tests(texts: Iterable[str]) -> dict[str, str]:
    """Parse texts such as "opened >= 2024-01-01" into the `hold_out` setting's test by column."""
    tests: dict[str, str] = {}
    for text in texts:
        if not (parts := _COLUMN_AND_TEST.fullmatch(text.strip())):
            raise InputError(
                "hold_out takes a column, a comparison and a value, such as "
                f"'opened >= 2024-01-01', not {quoted(text)}"
            )
        if (column := parts[1].strip()) in tests:
            raise InputError(f"hold_out takes one test of {quoted(column)}, and has two")
        tests[column] = parts[2]
    return tests


def read_for_training(
    data: Path | pa.Table, reading: ReadSettings, name: str = "the table"
) -> tuple[Table, Flags | None]:
    """Return the table with its weights and groups, and the (rows,) that `hold_out` picks.

    Those are the rows that pass all its tests. A column that it tests is still one to learn from,
    unless it is ignored or belongs to the key.
    """
    group_name = reading.group if isinstance(reading.group, str) else None
    steering = reading.weight, reading.exposure, group_name, *reading.hold_out
    named = [text for text in steering if text is not None]
    if named and reading.label is None:
        raise InputError(
            f"{name}: weight, exposure, group and hold_out are for the owner that has the label"
        )
    for setting, column_name in (("weight", reading.weight), ("exposure", reading.exposure)):
        if column_name and group_name and category_key(column_name) == category_key(group_name):
            raise InputError(f"group and {setting} both name {quoted(group_name)}; change one")
    special = set(map(category_key, named))
    unread = [text for text in reading.ignore if category_key(text) not in special]
    # As numbers, long codes would be rounded, and one code with a letter would be an error.
    categorical = (*reading.categorical, group_name) if group_name else reading.categorical
    table = read_table(data, reading.changed(ignore=unread, categorical=categorical), name=name)
    held = None
    for text, test in reading.hold_out.items():
        tested = typed_column(table, text, reading, "hold_out")
        is_group = group_name is not None and category_key(text) == category_key(group_name)
        if is_group and not tested.ordered and test.lstrip().startswith(("<", ">")):
            tested = _with_type(tested, table.origin, reading)
        passes = _passes(tested, test, reading)
        held = passes if held is None else held & passes
    unused = {_find(table, text, "ignore").name for text in reading.ignore if text not in unread}
    if reading.weight is not None:
        weights = _find(table, reading.weight, "weight")
        _check_weights(table, weights)
        table = replace(table, weights=weights.values)
        unused.add(weights.name)
    if reading.exposure is not None:
        exposure = _find(table, reading.exposure, "exposure")
        table = replace(table, exposure=exposure)
        unused.add(exposure.name)
    if group := _group_column(table, reading):
        table = replace(table, group=group if joins_rows(group) else None)
        unused.add(group.name)
    columns = tuple(column for column in table.columns if column.name not in unused)
    return replace(table, columns=columns), held


def _group_column(table: Table, reading: ReadSettings) -> Column | None:
    if isinstance(reading.group, str):
        column = _find(table, reading.group, "group")
        if not column.ordered:
            return column
        codes = np.nan_to_num(column.values, nan=-1).astype(np.int32)  # It is ordinal.
        return Column(column.name, ColumnType(kind="category"), codes, column.categories)
    return default_group(table) if table.label and reading.group is None else None


def typed_column(table: Table, name: str, reading: ReadSettings, setting: str) -> Column:
    """Return the column that a `setting` names. One of the key gets a type, as any other has."""
    column = _find(table, name, setting)
    return _with_type(column, table.origin, reading) if column.name in table.id_names else column


def _with_type(column: Column, origin: str, reading: ReadSettings) -> Column:
    """Return a column that was read as text, with the type that its cells would else have had."""
    ordinal = {
        text: values
        for text, values in reading.ordinal.items()
        if category_key(text) == category_key(column.name)
    }
    is_categorical = category_key(column.name) in map(category_key, reading.categorical)
    settings = _notation(reading).changed(
        century=reading.century,
        ordinal=ordinal,
        categorical=(column.name,) if is_categorical and not ordinal else (),
    )
    cells = pa.table([strings(column.texts())], [column.name])
    (typed,) = read_table(cells, settings, name=origin).columns
    return typed


def directions_of(table: Table, reading: ReadSettings, tree: TreeSettings) -> list[int]:
    """Return each column's direction: 1 if `monotone` has it rising, −1 if falling, and else 0."""
    if reading.monotone and not tree.is_boosting:
        raise RefusalError(f"monotone columns need learner boost, not {tree.learner}")
    directions = {column.name: 0 for column in table.columns}
    for name, word in reading.monotone.items():
        column = _find(table, name, "monotone")
        if not column.ordered:
            raise InputError(
                f"{table.origin}: monotone needs an order, and {quoted(column.name)} has "
                "categories; list them from lowest to highest under ordinal"
            )
        directions[column.name] = 1 if word == "rising" else -1
    return list(directions.values())


def _check_weights(table: Table, weights: Column) -> None:
    if table.weights is not None:
        raise InputError(f"{table.origin} gives its rows weights of its own, so leave weight out")
    if weights.type.kind not in ("number", "duration"):
        raise InputError(f"{table.origin}: the weights in {quoted(weights.name)} are not numbers")


def _find(table: Table, name: str, setting: str) -> Column:
    """Return the column that a setting names. Only a test or a group may name one of the key."""
    takes_key = setting not in ("weight", "exposure", "monotone")
    names = [*(column.name for column in table.columns), *table.id_names]
    place = names.index(name) if name in names else category_finder(names, keep_case=False)(name)
    if place is not None and place < len(table.columns):
        return table.columns[place]
    if place is not None and takes_key:
        return key_columns(table)[place - len(table.columns)]
    if place is not None or (table.label and category_key(name) == category_key(table.label.name)):
        taken = "the label" if takes_key else "the ID and the label"
        raise InputError(
            f"{table.origin}: {setting} needs a column other than {taken}, not {quoted(name)}"
        )
    if setting == "monotone" and category_key(name) in map(category_key, table.header):
        raise InputError(
            f"{table.origin}: monotone needs a column to learn from, and {quoted(name)} is "
            "ignored, or is the weight, exposure or group"
        )
    raise InputError(
        f"{table.origin} has no column {quoted(name)} for {setting}; {suggestion(name, names)}"
    )


def _notation(reading: ReadSettings) -> ReadSettings:
    """Return only the settings that say how numbers and dates are written."""
    return ReadSettings(decimal=reading.decimal, dates=reading.dates, zones=reading.zones)


def _passes(column: Column, test: str, reading: ReadSettings) -> Flags:
    """Return (rows,) flags for the values that pass a test such as ">= 2". Missing ones fail."""
    place = f"hold_out of {quoted(column.name)}"
    if not (parts := _TEST.fullmatch(test)):
        raise InputError(f"{place}: write a comparison and a value, such as '>= 2024-01-01'")
    compare = _COMPARISONS[parts[1]]
    text = parts[2]
    value: float | None
    if column.ordered:
        value = _ordered_value(column, text, reading)
    elif compare in (operator.eq, operator.ne):
        value = category_finder(column.categories, column.type.keep_case)(text)
    else:
        raise InputError(f"{place}: categories have no order, so compare with = or !=")
    if value is None and column.type.kind in ("category", "ordinal"):
        hint = suggestion(text, column.categories)
        raise InputError(f"{place}: there is no value {quoted(text)}; {hint}")
    if value is None:
        raise InputError(f"{place}: {quoted(text)} is not {_EXAMPLES[column.type.kind]}")
    return np.asarray(compare(column.values, value) & ~column.missing)


def _ordered_value(column: Column, text: str, reading: ReadSettings) -> float | None:
    """What `text` would be as one of the column's cells, or None if it could not be one."""
    cells = pa.table([strings([text])], [column.name])
    try:
        (cell,) = read_table(cells, _notation(reading), {column.name: column.type}).columns
    except InputError:  # Its advice is about files.
        return None
    return None if cell.missing[0] else float(cell.values[0])

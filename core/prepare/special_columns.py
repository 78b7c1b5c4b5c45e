"""The label owner's columns that steer training: row weights, and the test that holds rows out."""

import operator
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Flags
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.table import Column, Table, category_finder, category_key

_TEST = re.compile(r"\s*(<=|>=|!=|==?|<|>)\s*(.+?)\s*")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
}


def read_for_training(
    data: Path | pa.Table, reading: ReadSettings, name: str = "the table"
) -> tuple[Table, Flags | None]:
    """The table, with the weight column as its weights, and the (rows,) that `hold_out` picks.

    A column that `hold_out` tests is still one to learn from, unless it is ignored.
    """
    special = {category_key(text) for text in (reading.weight, *reading.hold_out) if text}
    if not special:
        return read_table(data, reading, name=name), None
    if reading.label is None:
        raise InputError(f"{name}: weight and hold_out are for the owner that has the label")
    ignored = [text for text in reading.ignore if category_key(text) not in special]
    table = read_table(data, reading.changed(ignore=ignored), name=name)
    held, unused = (
        None,
        [_find(table, text, "ignore") for text in set(reading.ignore) - set(ignored)],
    )
    for text, test in reading.hold_out.items():
        passes = _passes(_find(table, text, "hold_out"), test, reading)
        held = passes if held is None else held & passes
    if reading.weight is not None:
        unused.append(weights := _find(table, reading.weight, "weight"))
        if weights.type.kind not in ("number", "duration"):
            raise InputError(
                f"{table.origin}: the weights in {quoted(weights.name)} are not numbers"
            )
        table = replace(table, weights=weights.values)
    names = {column.name for column in unused}
    return replace(table, columns=tuple(c for c in table.columns if c.name not in names)), held


def _find(table: Table, name: str, setting: str) -> Column:
    names = [column.name for column in table.columns]
    if (
        place := category_finder(names, keep_case=False)(name)
        if name not in names
        else names.index(name)
    ) is None:
        raise InputError(
            f"{table.origin}: {setting} needs a column other than the ID and the label, "
            f"and there is no {quoted(name)}; {suggestion(name, names)}"
        )
    return table.columns[place]


def _passes(column: Column, test: str, reading: ReadSettings) -> Flags:
    """A missing value passes no test."""
    place = f"hold_out of {quoted(column.name)}"
    if not (parts := _TEST.fullmatch(test)):
        raise InputError(f"{place}: write a comparison and a value, such as '>= 2024-01-01'")
    compare, text = _COMPARISONS[parts[1]], parts[2]
    if column.ordered:
        own = ReadSettings(decimal=reading.decimal, dates=reading.dates)
        cell = read_table(pa.table({column.name: [text]}), own, {column.name: column.type}, place)
        value = None if cell.columns[0].missing[0] else cell.columns[0].values[0]
    elif compare in (operator.eq, operator.ne):
        value = category_finder(column.categories, column.type.keep_case)(text)
    else:
        raise InputError(f"{place}: categories have no order, so compare with = or !=")
    if value is None:
        raise InputError(f"{place}: the column cannot hold {quoted(text)}")
    return np.asarray(compare(column.values, value) & ~column.missing)

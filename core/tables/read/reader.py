"""From a file and an owner's reading settings to a `Table`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from vertree.core.errors import InputError, quoted
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.cells import as_text
from vertree.core.tables.read.columns import Draft
from vertree.core.tables.read.formats import raw_of_arrow, read_raw
from vertree.core.tables.read.ids import read_ids
from vertree.core.tables.read.numbers import matches
from vertree.core.tables.read.raw import MAX_COLUMNS, Cells, RawTable
from vertree.core.tables.table import ColumnType, Table, category_key, row_numbers
from vertree.core.tables.write import unguarded

T = TypeVar("T")


def read_table(
    data: Path | pa.Table,
    settings: ReadSettings,
    saved: Mapping[str, ColumnType] | None = None,
    name: str = "the table",
) -> Table:
    """Read every column for training or, given a model's `saved` types, just those columns.

    `data` is a file, or a table in memory that messages call `name`.
    """
    raw = read_raw(data, settings) if isinstance(data, Path) else raw_of_arrow(name, data)
    table = table_of(raw, settings, saved)
    del raw
    pa.default_memory_pool().release_unused()  # The text was several times the table's size.
    return table


def table_of(
    raw: RawTable, settings: ReadSettings, saved: Mapping[str, ColumnType] | None = None
) -> Table:
    raw = tidied(raw)
    present = {category_key(cells.name) for cells in raw.columns}

    def by_position(values: Mapping[str, T]) -> dict[int, T]:
        # A file to predict from may lack the columns that the model does not use.
        return {
            raw.find(name).position: value
            for name, value in values.items()
            if saved is None or category_key(name) in present
        }

    def positions(names: Iterable[str]) -> set[int]:
        return set(by_position(dict.fromkeys(names)))

    key = [raw.find(name) for name in settings.id]
    label = None if settings.label is None else raw.find(settings.label)
    if label and any(cells is label for cells in key):
        raise InputError(f"{raw.origin}: {quoted(label.name)} cannot be both ID and label")
    missing = settings.missing if isinstance(settings.missing, dict) else {"*": settings.missing}
    missing_in = by_position({name: words for name, words in missing.items() if name != "*"})
    rename, order = by_position(settings.rename), by_position(settings.order)
    categorical = positions(settings.categorical)
    keep_case = by_position(
        dict.fromkeys(settings.fold_case, False) | dict.fromkeys(settings.keep_case, True)
    )
    if saved is None:
        unused = positions(settings.ignore) | {cells.position for cells in key}
        wanted = [cells for cells in raw.columns if cells.position not in unused or cells is label]
    else:
        wanted = [replace(raw.find(name), name=name) for name in saved]
    drafts = [
        Draft(
            raw,
            cells,
            missing=missing_in.get(cells.position, missing.get("*")),
            rename=rename.get(cells.position, {}),
            order=order.get(cells.position, ()),
            categorical=cells.position in categorical,
            keep_case=keep_case.get(cells.position),
            is_label=label is not None and cells.position == label.position,
            saved=saved[cells.name] if saved else None,
        )
        for cells in wanted
    ]
    marks = {draft.mark for draft in drafts} - {None}
    file_mark = marks.pop() if len(marks) == 1 else None
    columns = [(d.is_label, d.finish(settings.decimal, file_mark, settings.dates)) for d in drafts]
    return Table(
        raw.origin,
        read_ids(raw, key) if key else row_numbers(len(raw.lines)),
        tuple(cells.name for cells in key),
        tuple(column for is_label, column in columns if not is_label),
        next((column for is_label, column in columns if is_label), None),
        tuple(raw.notes),
        tuple(cells.name for cells in raw.columns),
    )


def tidy_name(name: str) -> str:
    """What a column is called once it is read."""
    return unguarded(" ".join(name.split()))


def tidied(raw: RawTable) -> RawTable:
    """The grid's named columns, once it is sure to be a table."""
    if len(raw.columns) > MAX_COLUMNS:
        raise InputError(
            f"{raw.origin} has {len(raw.columns):,} columns; the limit is {MAX_COLUMNS:,}"
        )
    if not len(raw.lines):
        raise InputError(f"{raw.origin} has no rows")
    named: list[Cells] = []
    for cells in raw.columns:
        if cells.name.strip():
            named.append(replace(cells, name=tidy_name(cells.name)))
        elif matches(as_text(raw, cells), ".").any():
            raw.notes.append(f"{raw.origin}: left out column {cells.position + 1}: it has no name")
    for name, count in Counter(cells.name for cells in named).items():
        if count > 1:
            raise InputError(
                f"{raw.origin} has {count} columns named {quoted(name)} "
                "(if the file has no header, pass --no-header or set columns)"
            )
    return replace(raw, columns=named)

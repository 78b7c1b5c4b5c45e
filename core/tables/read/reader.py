"""From a file and an owner's reading settings to a `Table`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.read.arrow import is_filled
from vertree.core.tables.read.cells import Spellings
from vertree.core.tables.read.columns import Draft
from vertree.core.tables.read.formats import read_raw
from vertree.core.tables.read.frames import raw_of_arrow
from vertree.core.tables.read.ids import Ids, kinds_of, read_ids
from vertree.core.tables.read.latest import latest_rows
from vertree.core.tables.read.raw import MAX_COLUMNS, Cells, RawTable
from vertree.core.tables.spelling import category_key
from vertree.core.tables.table import Column, ColumnType, RowNumbers, Table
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
    if isinstance(data, pa.Table):
        raw = raw_of_arrow(name, data, settings.id)
    else:
        raw = read_raw(data, settings)
    table = table_of(raw, settings, saved)
    del raw
    pa.default_memory_pool().release_unused()  # The text was several times the table's size.
    return table


def read_only_ids(data: Path | pa.Table, settings: ReadSettings, name: str = "the table") -> Table:
    """Read a table's IDs, and none of its other columns."""
    return read_table(data, settings.changed(label=None), {}, name)


def table_of(
    raw: RawTable, settings: ReadSettings, saved: Mapping[str, ColumnType] | None = None
) -> Table:
    """Give a file's cells their types. The other arguments are as for `read_table`."""
    raw = tidied(raw, keep_unnamed_first="" in settings.id)
    header = tuple(cells.name for cells in raw.columns)
    raw = _without_repeated_names(raw, settings, saved)
    key = [_id_column(raw, name) for name in settings.id]
    kinds = kinds_of(raw, key, settings)
    ids = None
    if key:
        raw, ids = _chosen_rows(raw, read_ids(raw, key, kinds, settings), settings, saved, header)
        key = [_id_column(raw, name) for name in settings.id]
    label = None if settings.label is None else raw.find(settings.label)
    if label and any(cells is label for cells in key):
        raise InputError(f"{raw.origin}: {quoted(label.name)} cannot be both ID and label")
    if saved is None:
        unused = {cells.position for cells in key} | _ignored(raw, settings, header)
        wanted = [cells for cells in raw.columns if cells.position not in unused or cells is label]
    else:
        wanted = [replace(raw.find(name), name=name) for name in saved]
    drafts = _drafts(raw, settings, saved, wanted, label, header)
    marks = {draft.mark for draft in drafts} - {None}
    file_mark = marks.pop() if len(marks) == 1 else None
    columns: list[Column] = []
    label_column = None
    while drafts:
        draft = drafts.pop(0)  # Its working arrays are freed before the next column makes its own.
        if draft.is_label:
            label_column = draft.finish(file_mark)
        else:
            columns.append(draft.finish(file_mark))
    return Table(
        raw.origin,
        ids.unique_texts(raw) if ids else RowNumbers.as_ids(len(raw.lines)),
        tuple(cells.name for cells in key),
        tuple(columns),
        label_column,
        tuple(raw.notes),
        header,
        raw.weights,
        id_kinds=kinds if any(kinds) else (),
        written_ids=ids.written if ids and any(kinds) else None,
    )


def _chosen_rows(
    raw: RawTable,
    ids: Ids,
    settings: ReadSettings,
    saved: Mapping[str, ColumnType] | None,
    header: tuple[str, ...],
) -> tuple[RawTable, Ids]:
    """Return the rows and their IDs, less those that `skip_bad_ids` and `latest` leave out."""
    if ids.matched.null_count:
        good = np.flatnonzero(is_filled(ids.matched))
        if not len(good):
            raise InputError(f"{raw.origin} has no row whose whole key is of its id_kind")
        raw = raw.take(good)
        ids = ids.take(good)
    # A later file with one row for each ID need not have the column.
    if not settings.latest or (saved is not None and not ids.has_repeats):
        return raw, ids
    times = [raw.find(name) for name in settings.latest]
    if not ids.has_repeats:
        return raw, ids
    drafts = _drafts(replace(raw, notes=[]), settings, saved, times, None, header)
    columns = [
        replace(draft, categorical=False, ordinal=draft.ordinal or draft.order).finish(None)
        for draft in drafts
    ]
    unused = set(map(category_key, (*settings.ignore, *settings.id, *settings.latest)))
    used = [cells for cells in raw.columns if category_key(cells.name) not in unused]
    rows = latest_rows(raw, ids, columns, used)
    return raw.take(rows), ids.take(rows)


def _ignored(raw: RawTable, settings: ReadSettings, header: tuple[str, ...]) -> set[int]:
    """Return the positions of the columns under `ignore`, but for those already dropped."""
    dropped = set(map(category_key, header)) - {category_key(cells.name) for cells in raw.columns}
    return {
        raw.find(name).position for name in settings.ignore if category_key(name) not in dropped
    }


def _drafts(
    raw: RawTable,
    settings: ReadSettings,
    saved: Mapping[str, ColumnType] | None,
    wanted: list[Cells],
    label: Cells | None,
    header: tuple[str, ...],
) -> list[Draft]:
    """Return the `wanted` columns, each with its own settings."""
    present = {category_key(cells.name) for cells in raw.columns}
    dropped = set(map(category_key, header)) - present

    def by_position(values: Mapping[str, T]) -> dict[int, T]:
        # A file to predict from may lack the columns that the model does not use.
        return {
            raw.find(name).position: value
            for name, value in values.items()
            if category_key(name) in present
            or (saved is None and category_key(name) not in dropped)
        }

    def positions(names: Iterable[str]) -> set[int]:
        return set(by_position(dict.fromkeys(names)))

    missing = settings.missing if isinstance(settings.missing, dict) else {"*": settings.missing}
    missing_in = by_position({name: words for name, words in missing.items() if name != "*"})
    rename = by_position(settings.rename)
    order = by_position(settings.order)
    ordinal = by_position(settings.ordinal)
    categorical = positions(settings.categorical)
    keep_case = by_position(
        dict.fromkeys(settings.fold_case, False) | dict.fromkeys(settings.keep_case, True)
    )
    return [
        Draft(
            raw,
            _prepared(cells, saved.get(cells.name) if saved else None),
            settings,
            missing=missing_in.get(cells.position, missing.get("*")),
            rename=rename.get(cells.position, {}),
            order=order.get(cells.position, ()),
            ordinal=ordinal.get(cells.position, ()),
            categorical=cells.position in categorical,
            keep_case=keep_case.get(cells.position),
            is_label=label is not None and cells.position == label.position,
            saved=saved.get(cells.name) if saved else None,
        )
        for cells in wanted
    ]


def _prepared(cells: Cells, saved: ColumnType | None) -> Cells:
    """Return the cells in the Arrow type that they are read from."""
    data = cells.data
    if cells.codes is not None and saved and saved.kind == "number":
        data = cells.codes  # A few rows of a quantity may happen to hold only labelled values.
    if pa.types.is_dictionary(data.type) and pa.types.is_primitive(data.type.value_type):
        data = data.dictionary_decode()  # Unlike text, numbers and dates stay small.
    if pa.types.is_duration(data.type) and saved and saved.rules == 1:
        data = data.cast(pa.int64())
    return replace(cells, data=data)


def _id_column(raw: RawTable, name: str) -> Cells:
    if not name and all(cells.name for cells in raw.columns):
        raise InputError(f"{raw.origin}: id is empty, but the first column has a name; give that")
    return raw.find(name)


def _without_repeated_names(
    raw: RawTable, settings: ReadSettings, saved: Mapping[str, ColumnType] | None
) -> RawTable:
    """Drop the columns whose name is repeated, or raise `InputError` if one of them is needed."""
    needed = {category_key(name) for name in (*settings.id, settings.label, *(saved or ())) if name}
    ignored = set(map(category_key, settings.ignore))
    counts = Counter(cells.name for cells in raw.columns)
    for name, count in counts.items():
        key = category_key(name)
        if count > 1 and (key in needed or (saved is None and key not in ignored)):
            raise InputError(
                f"{raw.origin} has {count} columns named {quoted(name)}; rename them or list the "
                "name under ignore (if the file has no header, pass --no-header or set columns)"
            )
    return replace(raw, columns=[cells for cells in raw.columns if counts[cells.name] == 1])


def tidy_name(name: str) -> str:
    """Return a column's name with single spaces, and without the apostrophe that guards it."""
    return unguarded(" ".join(name.split()))


def tidied(raw: RawTable, keep_unnamed_first: bool = False) -> RawTable:
    """Return `raw` with only its named columns, or raise `InputError` if it is empty or too wide.

    `keep_unnamed_first` keeps a first column without a name, such as R's row names.
    """
    if len(raw.columns) > MAX_COLUMNS:
        raise InputError(
            f"{raw.origin} has {len(raw.columns):,} columns; the limit is {MAX_COLUMNS:,}"
        )
    if not len(raw.lines):
        raise InputError(f"{raw.origin} has no rows")
    named: list[Cells] = []
    for cells in raw.columns:
        if cells.name.strip() or (keep_unnamed_first and cells is raw.columns[0]):
            named.append(replace(cells, name=tidy_name(cells.name)))
        elif Spellings.of(raw, cells).matches(".").any():
            raw.notes.append(f"{raw.origin}: left out column {cells.position + 1}: it has no name")
    return replace(raw, columns=named)

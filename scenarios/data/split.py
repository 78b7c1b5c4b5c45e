"""Cutting one table among owners, so that together they hold exactly that table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import tomli_w

from vertree.core.errors import InputError
from vertree.core.prepare.dataset import identifies_rows
from vertree.core.prepare.noise import check_noisy_names
from vertree.core.protocols.terms import MAX_OWNERS
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Flags
from vertree.core.system.files import write_private
from vertree.core.tables.read.columns import DEFAULT_MISSING
from vertree.core.tables.read.reader import tidy_name
from vertree.core.tables.spelling import category_key
from vertree.core.tables.table import Column, Table
from vertree.core.tables.write import id_columns, table_csv
from vertree.scenarios.data.builtin import number_column
from vertree.scenarios.local.messages import OwnerSetup

SCENARIO_FILE = "scenario.toml"


@dataclass(frozen=True)
class Portion:
    """One owner's columns of a table that was cut."""

    table: Table
    reading: ReadSettings
    """Under these settings, the portion reads back as it is."""

    def arrow(self) -> pa.Table:
        """The portion as an Arrow table: IDs, then any label, then the columns."""
        ids = {name: pa.array(cells, pa.string()) for name, cells in id_columns(self.table).items()}
        columns = self.table.label_and_columns
        return pa.table(ids | {column.name: _array(column) for column in columns})

    def setup(self, name: str) -> OwnerSetup:
        """What an owner of this name is started with, to serve the portion from memory."""
        return OwnerSetup(name=name, data=self.arrow(), reading=self.reading)


def owner_names(owners: int) -> list[str]:
    """Return the names of that many owners: `owner1`, `owner2` and so on."""
    return [f"owner{number}" for number in range(1, owners + 1)]


def blocks(columns: Sequence[int], owners: int) -> dict[str, list[int]]:
    """Deal the `columns` out in contiguous blocks, and return each owner's by its name.

    With one owner more than there are columns, the first owner has only the label.
    """
    most = min(len(columns) + 1, MAX_OWNERS)
    if not 2 <= owners <= most:
        raise InputError(
            f"a label and {len(columns)} columns can go to 2 to {most} owners, not {owners}"
        )
    places = [block.tolist() for block in np.array_split(np.array(columns, int), owners)]
    if not places[-1]:
        places = [[], *places[:-1]]
    return dict(zip(owner_names(owners), places, strict=True))


def cut(
    table: Table,
    reading: ReadSettings,
    places: Mapping[str, Sequence[int]],
    held: Flags | None = None,
) -> dict[str, Portion]:
    """Cut a table into each owner's portion: the columns at its `places`, and for the first the
    label.

    The first owner also gets columns for any weights, exposures and groups, and for the (rows,)
    flags `held`. So a column that `hold_out` tested may go to any owner. Any `noise` goes with
    its column.
    """
    names = [column.name for column in table.label_and_columns]
    check_noisy_names(reading.noise, [*names, *table.header], table.origin)
    names += [name for name in (reading.weight, reading.exposure, reading.group) if name]
    table = replace(table, id_names=table.id_names or (free_name("id", names),))
    labelled = table.labelled()
    useless = {column.name for column in labelled.columns if identifies_rows(column, reading)}
    portions: dict[str, Portion] = {}
    for name, owned in places.items():
        columns = tuple(table.columns[place] for place in owned)
        owner_table = replace(
            table,
            columns=columns,
            label=None if portions else table.label,
            weights=None,
            exposure=None,
            group=None,
        )
        kinds = reading.model_dump(include={"id_kind", "region"}, exclude_defaults=True)
        keys = {category_key(column.name) for column in owner_table.label_and_columns}
        noise = {key: value for key, value in reading.noise.items() if category_key(key) in keys}
        portion = Portion(owner_table, _reading(owner_table, useless).changed(**kinds, noise=noise))
        portions[name] = portion if portions else _steering(portion, table, reading, held)
    return portions


def _steering(portion: Portion, whole: Table, reading: ReadSettings, held: Flags | None) -> Portion:
    """The label owner's portion, with the columns and settings that steer training."""
    taken = [*whole.id_names, *(column.name for column in whole.label_and_columns)]
    columns = list(portion.table.columns)
    changes: dict[str, Any] = {}
    if whole.group:
        changes["group"] = whole.group.name
        if whole.group.name not in whole.id_names:
            taken.append(whole.group.name)
            columns.append(whole.group)
            if whole.group.type.keep_case:
                changes["keep_case"] = (*portion.reading.keep_case, whole.group.name)
    elif reading.group is not None:
        changes["group"] = False
    if reading.positive is not None:
        changes["positive"] = reading.positive
    if whole.weights is not None:
        name = free_name(tidy_name(reading.weight or "weight"), taken)
        taken.append(name)
        columns.append(number_column(name, whole.weights))
        changes["weight"] = name
    if whole.exposure:
        taken.append(whole.exposure.name)
        columns.append(whole.exposure)
        changes["exposure"] = whole.exposure.name
    if held is not None:
        name = free_name("held_out", taken)
        columns.append(number_column(name, held))
        changes |= {"hold_out": {name: "= 1"}, "ignore": (name,)}
    return Portion(
        replace(portion.table, columns=tuple(columns)), portion.reading.changed(**changes)
    )


def write_scenario(
    folder: Path, portions: Mapping[str, Portion], seed: int, **settings: Any
) -> None:
    """Write each portion as CSV, and a scenario with these `settings`.

    Each file's rows are shuffled by `seed`, since real owners have no order in common.
    """
    shuffler = np.random.default_rng(seed)
    owners = {}
    for name, portion in portions.items():
        rows = shuffler.permutation(len(portion.table))
        write_private(folder / f"{name}.csv", table_csv(portion.table.take(rows)))
        reading = portion.reading.model_dump(exclude_defaults=True)
        reading["id"] = reading["id"][0] if len(reading["id"]) == 1 else reading["id"]
        owners[name] = {"data": f"{name}.csv", **reading}
    write_private(folder / SCENARIO_FILE, tomli_w.dumps({**settings, "owners": owners}))


def free_name(name: str, others: Iterable[str]) -> str:
    """`name`, prefixed with `row_` until it differs from all `others` by more than case."""
    taken = set(map(category_key, others))
    while category_key(name) in taken:
        name = f"row_{name}"
    return name


def _reading(table: Table, useless: set[str]) -> ReadSettings:
    """Settings under which no column of categories is read back as numbers or as missing."""
    categorical = []
    order = {}
    ordinal = {}
    keep_case = []
    missing: dict[str, tuple[str, ...]] = {}
    for column in table.label_and_columns:
        if column.type.levels:
            ordinal[column.name] = column.type.levels
        elif column.ordered:
            continue
        elif column.declared:
            order[column.name] = column.categories
        elif column.name not in useless:
            categorical.append(column.name)
        if column.type.keep_case:
            keep_case.append(column.name)
        if set(column.categories) & set(DEFAULT_MISSING):
            missing[column.name] = ()
    return ReadSettings(
        id=table.id_names,
        label=table.label.name if table.label else None,
        categorical=tuple(categorical),
        order=order,
        ordinal=ordinal,
        keep_case=tuple(keep_case),
        missing=dict(missing) or None,
    )


def _array(column: Column) -> pa.Array:
    if column.type.kind == "number":
        return pa.array(column.values, mask=column.missing)
    if column.type.kind in ("date", "duration"):
        microseconds = np.nan_to_num(column.values * 1e6).round().astype(np.int64)
        type_ = pa.timestamp("us") if column.type.kind == "date" else pa.duration("us")
        return pa.array(microseconds, type_, mask=column.missing)
    places = np.where(column.missing, 0, column.values).astype(np.int64)
    return pa.array(column.categories, pa.string()).take(pa.array(places, mask=column.missing))

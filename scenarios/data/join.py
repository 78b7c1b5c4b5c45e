"""A scenario's files as the one table that they would make, for someone who holds them all."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.errors import InputError
from vertree.core.prepare.dataset import identifies_rows
from vertree.core.prepare.keys import paired_ids
from vertree.core.prepare.special_columns import read_for_training
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.scenarios.scenario import OwnerFile


@dataclass(frozen=True)
class Pool:
    """Several owners' files joined by ID, and where each column and row came from."""

    table: Table
    """The labelled rows that all files have, with the columns that training would use."""
    homes: dict[str, tuple[str, str]]
    """For each column, its owner and that owner's name for it."""
    file_rows: dict[str, Ints]
    """For each owner, each row's place in its file."""


def pool(files: dict[str, OwnerFile]) -> Pool:
    """Join the owners' files. A column name that several use becomes `owner.name`."""
    tables = {name: read_for_training(file.data, file.reading)[0] for name, file in files.items()}
    label_owner = next(name for name, table in tables.items() if table.label)
    labelled = tables[label_owner].labelled()
    ids = paired_ids(list(tables.values()), list(tables).index(label_owner))
    row_of_id = {
        name: {row_id: row for row, row_id in enumerate(texts)}
        for name, texts in zip(tables, ids, strict=True)
    }
    common = [
        row_id for row_id in labelled.ids if all(row_id in rows for rows in row_of_id.values())
    ]
    if not common:
        raise InputError("no row with a label is common to all files")
    file_rows = {
        name: np.array([rows[row_id] for row_id in common]) for name, rows in row_of_id.items()
    }
    aligned = {name: table.take(file_rows[name]) for name, table in tables.items()}
    used = [
        (name, column)
        for name, table in aligned.items()
        for column in table.columns
        if not identifies_rows(column, files[name].reading)
    ]
    uses = Counter(column.name for _, column in used)
    columns = []
    homes = {}
    for name, column in used:
        columns.append(
            replace(column, name=f"{name}.{column.name}") if uses[column.name] > 1 else column
        )
        homes[columns[-1].name] = name, column.name
    whole = next(table for table in aligned.values() if table.label)
    return Pool(
        replace(whole, columns=tuple(columns), notes=labelled.notes, group=None), homes, file_rows
    )

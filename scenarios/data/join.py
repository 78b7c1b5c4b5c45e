"""A scenario's files as the one table that they would make, for someone who holds them all."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.errors import InputError
from vertree.core.prepare.dataset import identifies_rows
from vertree.core.system.arrays import Ints
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.table import Table
from vertree.scenarios.scenario import OwnerFile


@dataclass(frozen=True)
class Pool:
    table: Table
    """The labelled rows that all files have, with the columns that training would use."""
    homes: dict[str, tuple[str, str]]
    """For each column, its owner and that owner's name for it."""
    file_rows: dict[str, Ints]
    """For each owner, each row's place in its file."""


def pool(files: dict[str, OwnerFile]) -> Pool:
    tables = {name: read_table(file.data, file.reading) for name, file in files.items()}
    labelled = next(table for table in tables.values() if table.label).labelled()
    places = {name: {text: at for at, text in enumerate(it.ids)} for name, it in tables.items()}
    common = [text for text in labelled.ids if all(text in own for own in places.values())]
    if not common:
        raise InputError("no row with a label is common to all files")
    file_rows = {name: np.array([own[text] for text in common]) for name, own in places.items()}
    aligned = {name: table.take(file_rows[name]) for name, table in tables.items()}
    used = [
        (name, column)
        for name, table in aligned.items()
        for column in table.columns
        if not identifies_rows(column, files[name].reading)
    ]
    uses = Counter(column.name for _, column in used)
    columns, homes = [], {}
    for name, column in used:
        columns.append(
            replace(column, name=f"{name}.{column.name}") if uses[column.name] > 1 else column
        )
        homes[columns[-1].name] = name, column.name
    whole = next(table for table in aligned.values() if table.label)
    return Pool(replace(whole, columns=tuple(columns), notes=labelled.notes), homes, file_rows)

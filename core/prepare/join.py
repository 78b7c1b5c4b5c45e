"""Matching rows by their IDs, for someone who holds every table."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from vertree.core.prepare.dataset import ABSENT, Dataset
from vertree.core.prepare.id_habits import IdStyle, match_notes
from vertree.core.prepare.keys import paired_ids
from vertree.core.settings.training import Join
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table


def joined_rows(
    ids: Sequence[Iterable[str]], label_owner: int, usable: Ints, join: Join
) -> list[Ints]:
    """For each table, its row for each of the job's rows, or `ABSENT`.

    The job's rows are the label owner's `usable` ones: all, or those that every table has.
    """
    if len(ids) == 1:
        return [usable]
    wanted = np.array(list(ids[label_owner]), object)[usable]
    rows = []
    for table_ids in ids:
        row_of = {text: row for row, text in enumerate(table_ids)}
        rows.append(np.array([row_of.get(text, ABSENT) for text in wanted], np.int64))
    kept = np.all([table_rows != ABSENT for table_rows in rows], axis=0) | (join == "left")
    return [table_rows[kept] for table_rows in rows]


def partners_have(tables: Mapping[str, Table], label_owner: str) -> dict[str, int]:
    """Return how many of the label owner's rows each partner has, by the partner's name."""
    paired = paired_ids(list(tables.values()), list(tables).index(label_owner))
    ids = dict(zip(tables, paired, strict=True))
    wanted = set(ids.pop(label_owner))
    return {name: len(wanted.intersection(texts)) for name, texts in ids.items()}


def pooled_match_notes(
    tables: Mapping[str, Table], label_owner: str, have: Mapping[str, int]
) -> list[str]:
    """Return what a job would say of the IDs, given the rows that the partners `have`."""
    are_few = all(
        have.get(name, min(have.values())) < len(table) / 2 for name, table in tables.items()
    )
    styles = {name: IdStyle.of(table) for name, table in tables.items()}
    return match_notes(styles, label_owner, have, are_few)


def fewest_matched(datasets: Sequence[Dataset], join: Join) -> int:
    """Return the smallest number of the job's rows that any one owner has."""
    label_owner = next(number for number, dataset in enumerate(datasets) if dataset.labels)
    ids = paired_ids([dataset.table for dataset in datasets], label_owner)
    rows = joined_rows(ids, label_owner, datasets[label_owner].usable, join)
    return min(int((table_rows != ABSENT).sum()) for table_rows in rows)

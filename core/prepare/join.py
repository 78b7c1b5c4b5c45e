"""Matching rows by their IDs, for someone who holds every table."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from vertree.core.prepare.dataset import ABSENT, Dataset
from vertree.core.settings.training import Join
from vertree.core.system.arrays import Ints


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


def partners_have(datasets: Mapping[str, Dataset]) -> dict[str, int]:
    """Return how many of the label owner's usable rows each partner has, by the partner's name."""
    labelled = next(dataset for dataset in datasets.values() if dataset.labels)
    wanted = set(labelled.table.ids[labelled.usable])
    return {
        name: len(wanted.intersection(dataset.table.ids))
        for name, dataset in datasets.items()
        if dataset is not labelled
    }


def fewest_matched(datasets: Sequence[Dataset], join: Join) -> int:
    """Return the smallest number of the job's rows that any one owner has."""
    label_owner = next(number for number, dataset in enumerate(datasets) if dataset.labels)
    ids = [dataset.table.ids for dataset in datasets]
    rows = joined_rows(ids, label_owner, datasets[label_owner].usable, join)
    return min(int((table_rows != ABSENT).sum()) for table_rows in rows)

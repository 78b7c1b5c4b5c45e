"""Which column of one owner's key stands for which of another's."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from operator import itemgetter
from secrets import token_hex

import numpy as np
from numpy.typing import NDArray

from vertree.core.errors import RefusalError
from vertree.core.tables.spelling import category_key
from vertree.core.tables.table import KEY_JOINER, Table

Order = Sequence[int]
"""The places of a key's columns, in the order in which they are to be matched."""


@dataclass(frozen=True)
class Key:
    """What pairing needs to know of one owner's key."""

    owner: str
    names: Sequence[Hashable]
    """Each column's name, or a keyed hash of it."""
    kinds: Sequence[str]
    """Each column's `id_kind`, or "" for none."""


def key_names(table: Table) -> list[str]:
    """Return the names by which a table's key is paired, without regard to case.

    A column that is only numbered, as in a file without a header, gets a name that no other has.
    """
    names = map(category_key, table.id_names or ("",))
    return [name if name and not name.isdigit() else token_hex() for name in names]


def key_kinds(table: Table) -> list[str]:
    """Return the `id_kind` of each column of a table's key, or "" for none."""
    return [kind or "" for kind in table.id_kinds or [None] * max(len(table.id_names), 1)]


def paired_orders(keys: Sequence[Key], label_owner: int) -> list[Order]:
    """Return the order in which each key's columns stand for the label owner's.

    Columns of one name are paired, and the rest in the order in which they are listed. Raises
    `RefusalError`, which names no column, if the keys cannot be matched.
    """
    lead = keys[label_owner]
    orders = []
    for key in keys:
        if len(key.names) != len(lead.names):
            raise RefusalError(
                f"the key has {_columns(lead)} at {lead.owner} and {_columns(key)} at {key.owner}, "
                "so no ID can match; every owner's id must list as many columns"
            )
        orders.append(_order(key.names, lead.names))
        for kind, place in zip(lead.kinds, orders[-1], strict=True):
            if kind != key.kinds[place]:
                raise RefusalError(
                    f"{lead.owner} has {_kind(kind)} where {key.owner} has "
                    f"{_kind(key.kinds[place])}, so their IDs would not match; set the same "
                    "id_kind at every owner"
                )
    paired = [
        [key.names[place] for place in order] for key, order in zip(keys, orders, strict=True)
    ]
    for one, other in combinations(range(len(keys)), 2):
        if paired[one] != paired[other] and set(paired[one]) == set(paired[other]):
            raise RefusalError(
                f"{keys[one].owner} and {keys[other].owner} list the same columns under id in "
                f"different orders, and {lead.owner} has other names; list them in its order"
            )
    return orders


def _order(names: Sequence[Hashable], wanted: Sequence[Hashable]) -> Order:
    shared = [name for name in wanted if wanted.count(name) == names.count(name) == 1]
    others = (place for place, name in enumerate(names) if name not in shared)
    return [names.index(name) if name in shared else next(others) for name in wanted]


def _columns(key: Key) -> str:
    return "1 column" if len(key.names) == 1 else f"{len(key.names)} columns"


def _kind(kind: str) -> str:
    return f'id_kind = "{kind}"' if kind else "no id_kind"


def reordered(ids: Iterable[str], order: Order) -> Iterable[str]:
    """Return the IDs with their parts in `order`."""
    if list(order) == sorted(order):
        return ids
    pick = itemgetter(*order)
    return (KEY_JOINER.join(pick(text.split(KEY_JOINER, len(order) - 1))) for text in ids)


def paired_ids(tables: Sequence[Table], label_owner: int) -> list[NDArray[np.object_]]:
    """Return each table's (rows,) IDs, with their parts in the order of the label owner's key."""
    keys = [Key(table.origin, key_names(table), key_kinds(table)) for table in tables]
    return [
        table.ids
        if list(order) == sorted(order)
        else np.fromiter(reordered(table.ids, order), object, len(table))
        for table, order in zip(tables, paired_orders(keys, label_owner), strict=True)
    ]

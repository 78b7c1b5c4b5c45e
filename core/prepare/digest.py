"""A digest of all that a training reads from a table, to tell whether that has changed."""

import hashlib
from collections.abc import Iterator
from dataclasses import fields

import numpy as np
import pyarrow.compute as pc

from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold
from vertree.core.system.arrays import Ints
from vertree.core.tables.read.arrow import integers, strings
from vertree.core.tables.table import Column, Table

_WITHOUT_EFFECT = ("origin", "notes", "header", "written_ids")


def digest_of(dataset: Dataset) -> bytes:
    """Hash the IDs, cells, labels and weights as they were read, and which rows are held out.

    The rows' order does not count, since it leaves the model alone and a query may not fix it.
    """
    digest = _digest(dataset.table, dataset.sampler.uses(Fold()) if dataset.labels else None)
    if dataset.sample:  # The bins are cut from all the rows.
        return hashlib.sha256(digest + _digest(dataset.file, None)).digest()
    return digest


def _digest(table: Table, uses: Ints | None) -> bytes:
    order = integers(pc.sort_indices(strings(table.ids)))
    contents = [getattr(table, at.name) for at in fields(table) if at.name not in _WITHOUT_EFFECT]
    if uses is not None:
        contents.append(uses)
    whole = hashlib.sha256()
    for piece in _pieces(tuple(contents), order):
        whole.update(hashlib.sha256(piece).digest())
    return whole.digest()


def _pieces(content: object, order: Ints) -> Iterator[bytes]:
    """Yield a part of a table as bytes, with any (rows,) arrays in this `order`."""
    if isinstance(content, tuple):
        yield str(len(content)).encode()
        for part in content:
            yield from _pieces(part, order)
    elif isinstance(content, Column):
        yield repr((content.name, content.type, content.categories)).encode()
        yield from _pieces(content.values, order)
    elif isinstance(content, np.ndarray):
        rows = content[order]
        yield repr(rows.tolist()).encode() if rows.dtype == object else rows.tobytes()
    else:
        yield repr(content).encode()

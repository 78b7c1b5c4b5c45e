"""Arrow tables, whether from a Parquet file or from a frame in memory."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from vertree.core.tables.read.arrow import from_numpy
from vertree.core.tables.read.raw import Cells, RawTable

_UNNAMED_INDEX = "__index_level_"
_INDEX_ALIASES = ("", "index", "__index_level_0__")


def raw_of_arrow(origin: str, table: pa.Table, id_names: Collection[str] = ()) -> RawTable:
    """Return the columns of `table`, with its pandas index as in `with_pandas_index`.

    A dictionary column holds categories, which are ordinal if the dictionary is ordered.
    """
    table = with_pandas_index(table, id_names)
    columns = [
        _cells(name, chunks, position)
        for position, (name, chunks) in enumerate(
            zip(table.column_names, table.columns, strict=True)
        )
        if name in id_names or not name.startswith(_UNNAMED_INDEX)
    ]
    columns.sort(key=lambda cells: cells.name != "")  # An ID without a name must come first.
    return RawTable(origin, columns, np.arange(1, table.num_rows + 1), "row")


def with_pandas_index(table: pa.Table, id_names: Collection[str]) -> pa.Table:
    """Return `table` without metadata, and with its pandas index among its columns.

    An index without a name becomes a column only if `id_names` asks for it, as "" or "index".
    """
    indexes = (table.schema.pandas_metadata or {}).get("index_columns", [])
    table = table.replace_schema_metadata()
    taken = {name.casefold() for name in table.column_names}
    asked = (name for name in id_names if name in _INDEX_ALIASES and name not in taken)
    alias = next(asked, None)
    if len(indexes) == 1 and isinstance(indexes[0], dict):
        # Of a RangeIndex, only the bounds are stored. They are stale if rows were since dropped.
        bounds = [indexes[0][key] for key in ("start", "stop", "step")]
        name = alias if indexes[0]["name"] is None else str(indexes[0]["name"])
        if name is not None and name.casefold() not in taken and len(range(*bounds)) == len(table):
            return table.append_column(name, from_numpy(np.arange(*bounds)))
    elif alias is not None:
        first = f"{_UNNAMED_INDEX}0__"
        return table.rename_columns(
            [alias if name == first else name for name in table.column_names]
        )
    return table


def _cells(name: str, chunks: pa.ChunkedArray, position: int) -> Cells:
    if pa.types.is_string(chunks.type) and chunks.num_chunks > 1:
        chunks = chunks.cast(pa.large_string())  # Together, the chunks may pass 2 GiB.
    # Combining would copy even a single chunk, which doubles a wide table of numbers.
    is_whole = chunks.num_chunks == 1 and pa.types.is_primitive(chunks.type)
    data = chunks.chunk(0) if is_whole else chunks.combine_chunks()
    if not pa.types.is_dictionary(data.type):
        return Cells(name, _uuids_as_text(data), position)
    try:
        values = _uuids_as_text(data.dictionary).cast(pa.large_string())
    except pa.ArrowException:
        return Cells(name, data, position)  # This is no fault unless the column is used.
    text = pa.DictionaryArray.from_arrays(data.indices, values)
    if data.type.ordered:
        return Cells(name, text, position, "ordinal", tuple(values.drop_null().to_pylist()))
    return Cells(name, text, position, "category")


def _uuids_as_text(data: pa.Array) -> pa.Array:
    if getattr(data.type, "extension_name", None) != "arrow.uuid":
        return data
    texts = [None if uuid is None else str(uuid) for uuid in data.to_pylist()]
    return pa.array(texts, pa.large_string())

"""Parquet files, and folders of them as Spark, Hive, Dask and pandas write."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.files import read_bytes, reading
from vertree.core.system.packing import packing_of
from vertree.core.tables.read.arrow import from_numpy, strings
from vertree.core.tables.read.expansion import allowed_bytes, refuse_expansion
from vertree.core.tables.read.frames import raw_of_arrow, with_pandas_index
from vertree.core.tables.read.raw import RawTable

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_TRANSACTION_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_PROBE_ROWS = 256
_BUFFER_BYTES = 2**16


def read_parquet(path: Path, settings: ReadSettings) -> RawTable:
    """Read the rows of a file, or of all the files in a folder.

    In a folder, each subfolder called `name=value` gives its rows that value in a column `name`.
    """
    files = parquet_files(path) if path.is_dir() else [path]
    with reading(path):
        stored = sum(file.stat().st_size for file in files)
    tables: list[pa.Table] = []
    categorical: set[str] = set()
    rows = 0
    text_bytes = 0
    for file in files:
        with _parsing(file):
            part = _Part(file)
            partition = _partition(file.relative_to(path))
            rows += part.rows
            text_bytes += part.text_bytes(allowed_bytes(stored))
            refuse_expansion(path, stored, rows, len(part.schema) + len(partition), text_bytes)
            table = with_pandas_index(part.read(), settings.id)
        tables.append(_with_partition(table, partition))
        categorical |= part.categorical
    with _parsing(path):
        raw = raw_of_arrow(str(path), _stacked(path, files, tables), settings.id)
    # Text that is a dictionary only to save memory may yet hold numbers or dates.
    columns = [
        cells if cells.name in categorical else replace(cells, kind=None) for cells in raw.columns
    ]
    return replace(raw, columns=columns)


def parquet_files(folder: Path) -> list[Path]:
    """Return the files that hold a folder's rows, in order, without markers such as _SUCCESS."""
    for log, system in _TRANSACTION_LOGS.items():
        if (folder / log).exists():
            raise InputError(
                f"{folder} is a {system} table, whose files also hold deleted and outdated rows; "
                "export it as plain Parquet"
            )
    with reading(folder):
        files = list(_data_files(folder))
    if not files:
        raise InputError(f"{folder} is a folder without Parquet files; name a file")
    return files


def _data_files(folder: Path) -> Iterator[Path]:
    def part_2_before_part_10(entry: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), entry.name)

    for entry in sorted(folder.iterdir(), key=part_2_before_part_10):
        if entry.name.startswith(".") or (entry.name.startswith("_") and "=" not in entry.name):
            continue
        if entry.is_dir():
            yield from _data_files(entry)
        else:
            yield entry


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    # The last three come from damaged names and pandas metadata.
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a Parquet file, or is damaged") from None


class _Part:
    """One file, whose size can be told before its rows are read."""

    def __init__(self, path: Path) -> None:
        # A file that is not packed is read piece by piece, and so never takes memory as a whole.
        with reading(path):
            self._source = (
                pa.BufferReader(read_bytes(path))
                if packing_of(path)
                else pa.OSFile(os.fspath(path))
            )
        file = self._open()
        self.schema: pa.Schema = file.schema_arrow
        self.categorical = {
            field.name for field in self.schema if pa.types.is_dictionary(field.type)
        }
        self._leaves = list(file.schema)
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        self.rows: int = sum(group.num_rows for group in groups)
        self._chunks = [
            (leaf, group.column(index))
            for group in groups
            for index, leaf in enumerate(self._leaves)
        ]
        # Arrow cannot read text in the delta encodings as a dictionary.
        self._delta_text = {
            leaf.path
            for leaf, chunk in self._chunks
            if {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"} & set(chunk.encodings)
        }

    def _open(self, **options: Any) -> Any:
        import pyarrow.parquet as pq

        # In nanoseconds, Spark's INT96 times would wrap around outside the years 1677 to 2262.
        return pq.ParquetFile(
            self._source,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            **options,
        )

    def text_bytes(self, limit: int) -> int:
        """Return the memory that text and lists will take.

        Counting may stop once it passes `limit`.
        """
        total = 0
        for leaf, chunk in self._chunks:
            if leaf.physical_type == "BYTE_ARRAY":
                total += chunk.total_uncompressed_size
            total += chunk.num_values * (leaf.length + 8 * leaf.max_repetition_level)
        if self._delta_text and total <= limit:
            # Each value may repeat most of the one before, so only decoding tells the size.
            names = list(self._delta_text)
            for block in self._open().iter_batches(_PROBE_ROWS, columns=names, use_threads=False):
                total += block.nbytes
                if total > limit:
                    break
        return total

    def read(self) -> pa.Table:
        """Read the rows, with text as dictionaries so that a repeated value is held once."""
        text = {leaf.path for leaf in self._leaves if leaf.physical_type == "BYTE_ARRAY"}
        # Asking for a dictionary where the file declares one would lose its order.
        text -= self._delta_text | self.categorical
        # With threads, a read that fails can abort the process as it exits.
        table = self._open(read_dictionary=list(text)).read(use_threads=False)
        self._source.close()
        pa.default_memory_pool().release_unused()  # Its buffers took half as much as the table.
        for position, field in enumerate(table.schema):
            if field.name in self._delta_text and field.type in (pa.string(), pa.large_string()):
                encoded = table[position].dictionary_encode()
                table = table.set_column(position, field.name, encoded)
        return table


def _partition(file: Path) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
    return {
        unquote(name): "" if value == _NULL_PARTITION else unquote(value) for name, value in pairs
    }


def _with_partition(table: pa.Table, partition: dict[str, str]) -> pa.Table:
    """Return `table` with a constant column for each name in `partition` that it lacks.

    The values stay text, so that 007 keeps its zeros. The empty text is missing.
    """
    for name, value in partition.items():
        if name not in table.column_names:
            first = from_numpy(np.zeros(len(table), np.int32))
            column = pa.DictionaryArray.from_arrays(first, strings([value]))
            table = table.append_column(name, column)
    return table


def _stacked(folder: Path, files: list[Path], tables: list[pa.Table]) -> pa.Table:
    filled = [(file, table) for file, table in zip(files, tables, strict=True) if len(table)]
    if len(filled) < 2:
        return filled[0][1] if filled else tables[0]
    first_file, first = filled[0]
    for file, table in filled:
        if odd := set(table.column_names) ^ set(first.column_names):
            raise InputError(
                f"only one of {first_file} and {file} has a column {quoted(min(odd))}; "
                "a folder must hold the parts of one table"
            )
    try:
        return pa.concat_tables([table for _, table in filled], promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"{folder}: the files disagree on a column's type ({error})") from None

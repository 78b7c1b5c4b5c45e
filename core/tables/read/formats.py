"""Each supported format, read into a `RawTable` by that format's library."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.files import read_bytes, read_text, refuse_if_huge
from vertree.core.tables.read.delimited import read_delimited
from vertree.core.tables.read.excel import read_excel
from vertree.core.tables.read.raw import Cells, RawTable

_ARFF_ATTRIBUTE = re.compile(
    r"""\s*@attribute\s+('(?:\\.|[^'])*'|"(?:\\.|[^"])*"|[^\s{]+)\s*(\{.*\}|\w+)""", re.IGNORECASE
)
_ARFF_KINDS: dict[str, Any] = {
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "date": "date",
    "string": None,
}


def format_of(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path}: this kind of workbook is not supported; save it as .xlsx")
    known = {".xlsx": "excel", ".xlsm": "excel", ".parquet": "parquet", ".pq": "parquet"}
    return {**known, ".arff": "arff"}.get(suffix, "delimited")


def read_raw(path: Path, settings: ReadSettings) -> RawTable:
    readers = {
        "delimited": read_delimited,
        "excel": read_excel,
        "parquet": _read_parquet,
        "arff": _read_arff,
    }
    return readers[format_of(path)](path, settings)


def raw_of_arrow(origin: str, table: pa.Table) -> RawTable:
    columns = []
    for position, (name, chunks) in enumerate(zip(table.column_names, table.columns, strict=True)):
        data = chunks.combine_chunks()
        if pa.types.is_dictionary(data.type):
            categories = tuple(data.dictionary.cast(pa.string()).to_pylist())
            text = data.dictionary_decode().cast(pa.large_string())
            # Writers also use a dictionary just to save space; only an ordered one is a list.
            declared = categories if data.type.ordered else ()
            columns.append(Cells(name, text, position, "category", declared))
        else:
            columns.append(Cells(name, data, position))
    return RawTable(origin, columns, np.arange(1, table.num_rows + 1), "row")


def _read_parquet(path: Path, settings: ReadSettings) -> RawTable:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(read_bytes(path)))
        shape = file.metadata
        groups = map(shape.row_group, range(shape.num_row_groups))
        stored = sum(group.total_byte_size for group in groups)
        refuse_if_huge(path, max(stored, 8 * shape.num_rows * shape.num_columns))
        table = file.read()
    except (pa.ArrowException, OSError):
        raise InputError(f"{path} is not a Parquet file, or is damaged") from None
    raw = raw_of_arrow(str(path), table)
    return replace(raw, columns=[it for it in raw.columns if not it.name.startswith("__index_lev")])


def _read_arff(path: Path, settings: ReadSettings) -> RawTable:
    import arff

    lines = re.split(r"\r\n|\r|\n", read_text(path))
    kinds, numbers, in_data = [], [], False
    for index, line in enumerate(lines):
        if in_data:
            if line.strip() and not line.lstrip().startswith("%"):
                numbers.append(index + 1)
        elif attribute := _ARFF_ATTRIBUTE.match(line):
            # The library would cut 1.5 to 1 in an integer column and round long IDs, so it is
            # asked for text, and the declared type is applied with every other format's.
            name, declared = attribute.groups()
            kinds.append(_ARFF_KINDS.get(declared.lower(), "category"))
            as_text = "string" if declared.lower() in _ARFF_KINDS else declared
            lines[index] = f"@attribute {name} {as_text}"
        else:
            lines[index] = " ".join(line.split())
            in_data = lines[index].lower().startswith("@data")
    try:
        content = arff.load(lines)
    except arff.ArffException as error:
        fault = {
            "BadNominalValue": "a value that its attribute does not declare",
            "BadDataFormat": "the wrong number of values",
            "BadAttributeName": "an attribute declared twice",
        }.get(type(error).__name__, "not valid ARFF")
        raise InputError(f"{path}, line {error.line}: {fault}") from None
    columns = [
        Cells(
            name,
            pa.array([row[position] for row in content["data"]], pa.large_string()),
            position,
            kind,
            tuple(filter(None, values)) if kind == "category" else (),
        )
        for position, ((name, values), kind) in enumerate(
            zip(content["attributes"], kinds, strict=True)
        )
    ]
    return RawTable(str(path), columns, np.array(numbers, int))

"""Telling a table's format by its name, and handing it to that format's reader."""

from pathlib import Path

from vertree.core.errors import InputError
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.sources import Database, Source, may_be_url
from vertree.core.system.files import unpacked_name
from vertree.core.system.packing import packing_of
from vertree.core.tables.read.arff import read_arff
from vertree.core.tables.read.databases import QueryResult, fetched
from vertree.core.tables.read.delimited import read_delimited
from vertree.core.tables.read.excel import read_excel
from vertree.core.tables.read.frames import raw_of_arrow
from vertree.core.tables.read.parquet import read_parquet
from vertree.core.tables.read.raw import RawTable
from vertree.core.tables.read.sqlite import refuse_sqlite_file
from vertree.core.tables.read.statistical import (
    read_portable,
    read_sas,
    read_spss,
    read_stata,
    read_xport,
)

_FORMAT_OF_SUFFIX = {
    ".arff": "arff",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "excel",
    ".xlsm": "excel",
    ".xls": "xls",
    ".xlsb": "xlsb",
    ".ods": "ods",
    ".sas7bdat": "sas",
    ".xpt": "xport",
    ".sav": "spss",
    ".zsav": "spss",
    ".por": "portable",
    ".dta": "stata",
}
_READERS = {
    "delimited": read_delimited,
    "arff": read_arff,
    "parquet": read_parquet,
    "excel": read_excel,
    "xls": read_excel,
    "xlsb": read_excel,
    "ods": read_excel,
    "sas": read_sas,
    "xport": read_xport,
    "spss": read_spss,
    "portable": read_portable,
    "stata": read_stata,
}


def format_of(path: Source) -> str:
    """Return the format that a file's ending stands for, or "delimited" for an unknown ending.

    A folder is "parquet", and "excel" is .xlsx or .xlsm.
    """
    if isinstance(path, Database):
        return "database"
    if path.is_dir():
        return "parquet"
    suffix = Path(unpacked_name(path)).suffix.lower()
    if suffix == ".numbers":
        raise InputError(f"{path}: a Numbers document is not supported; export it as .xlsx")
    return _FORMAT_OF_SUFFIX.get(suffix, "delimited")


def names_other_format(path: Path) -> bool:
    """Return whether plain CSV under this name would pass for another format, or as packed."""
    suffix = path.suffix.lower()
    return bool(packing_of(path)) or suffix in (*_FORMAT_OF_SUFFIX, ".tsv", ".numbers")


def read_raw(data: Source | QueryResult, settings: ReadSettings) -> RawTable:
    """Read the cells of a file in any supported format, a folder of Parquet files, or a query."""
    source = fetched(data, settings.query) if isinstance(data, Database) else data
    if isinstance(source, QueryResult):
        return raw_of_arrow(source.origin, source.table, settings.id)
    if may_be_url(str(source)) and not source.exists():
        raise InputError("this command takes a file, not a database's URL")
    refuse_sqlite_file(source)
    return _READERS[format_of(source)](source, settings)

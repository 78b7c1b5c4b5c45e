"""How a later file is read, so that its columns mean what they meant in training."""

from codecs import BOM_UTF8
from pathlib import Path

import pyarrow as pa

from vertree.core.errors import InputError
from vertree.core.model.drift import compare_with_training
from vertree.core.model.parts import OwnerPart
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.files import read_bytes
from vertree.core.tables.read.arrow import is_utf8
from vertree.core.tables.read.reader import read_table
from vertree.core.tables.table import ColumnType, Table


def read_later(
    part: OwnerPart, data: Path | pa.Table, changes: ReadSettings, labelled: bool
) -> Table:
    """The columns that the model uses, read as in training but for `changes`, and compared.

    If `labelled`, the label owner also reads its label, and leaves out the rows without one.
    """
    reading, types = reading_for(part, changes, labelled)
    if isinstance(data, Path) and "encoding" not in changes.model_fields_set:
        _check_inherited(data, reading.encoding)
    table = read_table(data, reading, types, part.owner).labelled()
    return compare_with_training(part, table, reading.accept_drift)


def _check_inherited(path: Path, encoding: str) -> None:
    """Most encodings would take UTF-8's bytes without a word, and turn Zürich into ZÃ¼rich."""
    if encoding == ReadSettings().encoding or not path.is_file():
        return
    content = read_bytes(path)
    if is_utf8(content) and not (content.isascii() or content.startswith(BOM_UTF8)):
        raise InputError(
            f"{path} is valid UTF-8, but the model was trained on {encoding}; "
            "set encoding (--encoding) to the one that this file has"
        )


def reading_for(
    part: OwnerPart, changes: ReadSettings, labelled: bool
) -> tuple[ReadSettings, dict[str, ColumnType]]:
    """The settings and the columns' types by which `read_later` reads."""
    given = changes.model_dump(exclude_unset=True, include=set(ReadSettings.model_fields))
    types = {name: column.type for name, column in part.columns.items()}
    given["label"] = None
    if given.get("header"):
        given.setdefault("columns", ())
    if labelled and part.label:
        types[part.label.name], given["label"] = part.label.type, part.label.name
    given["rename"] = {
        name: part.reading.rename.get(name, {}) | changes.rename.get(name, {})
        for name in part.reading.rename | changes.rename
    }
    return part.reading.changed(**given), types

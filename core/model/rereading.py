"""How a later file is read, so that its columns mean what they meant in training."""

from vertree.core.model.parts import OwnerPart
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.table import ColumnType


def reading_for(
    part: OwnerPart, changes: ReadSettings, labelled: bool
) -> tuple[ReadSettings, dict[str, ColumnType]]:
    """How to read a later file: as in training but for `changes`, and only what the model uses."""
    given = changes.model_dump(exclude_unset=True, include=set(ReadSettings.model_fields))
    types = {name: column.type for name, column in part.fragment.columns.items()}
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

"""The names under which an owner lets the label owner hear of its columns."""

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.spelling import category_finder
from vertree.core.tables.table import Table


def published_names(table: Table, reading: ReadSettings) -> tuple[str | None, ...]:
    """Return the name that `reasons` gives each of the table's columns, or None if it gives none.

    Raise an `InputError` if `reasons` lists a column that the table lacks, or one under two names.
    """
    columns = [column.name for column in table.columns]
    find = category_finder(columns, keep_case=False)
    published: list[str | None] = [None] * len(columns)
    for name, members in reading.reasons.items():
        if not name.strip():
            raise InputError(f"{table.origin}: a name in reasons is empty")
        for member in members:
            place = columns.index(member) if member in columns else find(member)
            if place is None:
                raise InputError(
                    f"{table.origin}: reasons lists {quoted(member)}, which is not a column to "
                    f"learn from; {suggestion(member, columns)}"
                )
            if (earlier := published[place]) not in (None, name):
                raise InputError(
                    f"{table.origin}: reasons lists {quoted(member)} under both "
                    f"{quoted(str(earlier))} and {quoted(name)}; keep one"
                )
            published[place] = name
    return tuple(published)

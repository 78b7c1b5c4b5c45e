"""The names under which an owner lets the label owner hear of its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.settings.reading import ReadSettings
from vertree.core.tables.spelling import category_finder
from vertree.core.tables.table import Table

Grouping = tuple[int, ...]
"""For each of an owner's columns, the number of its name from 1, or 0 if it has none."""


@dataclass(frozen=True)
class Published:
    """A partner's `reasons`, in two halves that go to different parties.

    The names are sorted, so that their order says nothing of the columns' order.
    """

    names: tuple[str, ...] = ()
    grouping: Grouping = ()

    @classmethod
    def of(
        cls, reasons: Mapping[str, Sequence[str]], columns: Sequence[str], origin: str
    ) -> "Published":
        """Check `reasons` against an owner's `columns`. Errors name the file as `origin`."""
        by_column = _names_by_column(reasons, columns, origin)
        names = tuple(sorted(reasons))
        numbers = {name: number for number, name in enumerate((None, *names))}
        return cls(names, tuple(numbers[name] for name in by_column))


def published_names(table: Table, reading: ReadSettings) -> tuple[str | None, ...]:
    """Return the name that `reasons` gives each of the table's columns, or None if it gives none.

    Raise an `InputError` if `reasons` lists a column that the table lacks, or one under two names.
    """
    columns = [column.name for column in table.columns]
    return _names_by_column(reading.reasons, columns, table.origin)


def _names_by_column(
    reasons: Mapping[str, Sequence[str]], columns: Sequence[str], origin: str
) -> tuple[str | None, ...]:
    published: list[str | None] = [None] * len(columns)
    if not reasons:
        return tuple(published)
    find = category_finder(columns, keep_case=False)
    for name, members in reasons.items():
        if not name.strip():
            raise InputError(f"{origin}: a name in reasons is empty")
        if not members:
            raise InputError(f"{origin}: reasons lists no column under {quoted(name)}")
        for member in members:
            place = columns.index(member) if member in columns else find(member)
            if place is None:
                raise InputError(
                    f"{origin}: reasons lists {quoted(member)}, which is not a column to "
                    f"learn from; {suggestion(member, columns)}"
                )
            if (earlier := published[place]) not in (None, name):
                raise InputError(
                    f"{origin}: reasons lists {quoted(member)} under both "
                    f"{quoted(str(earlier))} and {quoted(name)}; keep one"
                )
            published[place] = name
    return tuple(published)

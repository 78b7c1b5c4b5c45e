"""Who holds what. The coordinator numbers columns across all owners, and each owner its own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from vertree.core.tree.tree import Route


@dataclass(frozen=True)
class ColumnLayout:
    """Owners go by their number in the job's terms."""

    label_owner: int
    column_counts: tuple[int, ...]

    @property
    def others(self) -> list[int]:
        """The owners without the label."""
        return [owner for owner in range(len(self.column_counts)) if owner != self.label_owner]

    @cached_property
    def places(self) -> list[tuple[int, int]]:
        """For each column, its owner and that owner's number for it."""
        return [
            (owner, at) for owner, count in enumerate(self.column_counts) for at in range(count)
        ]

    def by_owner(self, routes: Mapping[int, Route]) -> dict[int, dict[int, Route]]:
        """Each winner's routes by node, in its own column numbers."""
        own: dict[int, dict[int, Route]] = {}
        for node, route in routes.items():
            owner, column = self.places[route.column]
            own.setdefault(owner, {})[node] = replace(route, column=column)
        return own


def first_other_owner(label_owner: int) -> int:
    """The one that evaluates under `mpc`, and mixes under `shuffle`."""
    return 1 if label_owner == 0 else 0

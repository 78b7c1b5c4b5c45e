"""Which owner holds which column.

The coordinator numbers the columns across all owners, while each owner numbers its own from 0.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from vertree.core.tree.tree import Route


@dataclass(frozen=True)
class ColumnLayout:
    """Who has the label, and how many columns each owner has. Owners are numbered as in the job's
    terms."""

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

    def columns_with(self, partners: Collection[int]) -> list[int]:
        """List the columns of the label owner and of these partners."""
        owners = {self.label_owner, *partners}
        return [column for column, (owner, _) in enumerate(self.places) if owner in owners]

    def by_owner(self, routes: Mapping[int, Route]) -> dict[int, dict[int, Route]]:
        """Group the routes of some nodes by the owner of the column that they test.

        The result maps an owner to its routes by node, with columns numbered as that owner numbers
        them.
        """
        routes_by_owner: dict[int, dict[int, Route]] = {}
        for node, route in routes.items():
            owner, column = self.places[route.column]
            routes_by_owner.setdefault(owner, {})[node] = replace(route, column=column)
        return routes_by_owner


def first_other_owner(label_owner: int) -> int:
    """Return the number of the first owner without the label.

    That owner is an evaluator under `mpc`, and the mixer under `shuffle`.
    """
    return 1 if label_owner == 0 else 0

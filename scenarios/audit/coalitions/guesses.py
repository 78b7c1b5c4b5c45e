"""What a coalition guesses from one job, about people whom it names by their IDs."""

from collections.abc import Sequence

import numpy as np

from vertree.core.model.parts import CoordinatorPart, OwnerPart
from vertree.core.model.sealed import bins_of
from vertree.core.prepare.dataset import ABSENT
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.tree import Node
from vertree.scenarios.audit import clues
from vertree.scenarios.audit.chosen.jobs import Ids
from vertree.scenarios.audit.coalitions.coalition import Coalition
from vertree.scenarios.audit.coalitions.open_joins import (
    Unshuffling,
    decrypted_statistics,
    solved_bins,
)
from vertree.scenarios.audit.coalitions.unmasking import Unmasking
from vertree.scenarios.audit.people import hint_at, places_among, rows_at, trail_at
from vertree.scenarios.audit.view import View

_MOST_SPLITS = 50


class Guesses:
    """Uses whatever the members hold, and the same steps whether or not that is enough."""

    def __init__(self, coalition: Coalition) -> None:
        self._coalition = coalition
        self._is_hidden = PROTOCOLS[coalition.any_member.settings.protocol].has_own_jobs
        unmasking = Unmasking(coalition)
        self._unmasking = unmasking if self._is_hidden and unmasking.computes else None
        unshuffling = Unshuffling(coalition)
        self._unshuffling = unshuffling if unshuffling.has_lists else None
        self._solved = {} if self._is_hidden or self._unshuffling else solved_bins(coalition)

    def label_clues(self, ids: Ids) -> tuple[list[clues.Trail], list[Floats]]:
        """Return trails and hints about these people's labels, with each member's own."""
        trails = []
        hints = self._unmasking.label_hints(ids) if self._unmasking else []
        if not self._is_hidden:
            lists = decrypted_statistics(self._coalition)
            lists += self._unshuffling.classes() if self._unshuffling else []
            hints += [hint_at(numbers * 1.0, self._training_places(ids)) for numbers in lists]
        trails += clues.trails_of(hints)
        for view in self._coalition.members.values():
            assert view.table is not None
            places = places_among(view.table.ids, ids)
            found = [*clues.trails_in_view(view), *clues.own_split_trails(view)]
            trails += [trail_at(trail, places) for trail in found]
            if self._is_hidden and (coordinator := self._coalition.coordinator):
                assert isinstance(coordinator.part, CoordinatorPart)
                hints += [hint_at(hint, places) for hint in _by_splits(view, coordinator.part)]
        return trails, hints

    def bins(self, partner: str, ids: Ids, columns: int) -> Ints:
        """Return a partner's (IDs, columns) bins, with `ABSENT` where there is no guess."""
        number = self._coalition.terms.owners.index(partner)
        if self._unmasking:
            return self._unmasking.bins(number, ids)
        if self._unshuffling:
            return rows_at(self._unshuffling.bins(number), self._training_places(ids))
        if partner in self._solved:
            table = self._coalition.members[self._coalition.label_owner].table
            assert table is not None
            return rows_at(self._solved[partner], places_among(table.ids, ids))
        return np.full((len(ids), columns), ABSENT)

    def matches(self, ids: Ids) -> Floats:
        """Return an (IDs,) ranking that puts those which every owner has on top."""
        coalition = self._coalition
        if coalition.coordinator:
            return np.asarray(self._files_with(ids).all(axis=0) * 1.0)
        if self._unmasking:
            return self._unmasking.matches(ids)
        # An open join leaves only the job's rows in an owner's table.
        tables = (view.table for view in coalition.members.values() if view.table)
        return np.asarray(np.mean([np.isin(ids, table.ids) for table in tables], axis=0))

    def customers(self, ids: Ids) -> Floats:
        """Return an (IDs,) ranking that puts those which any owner has on top."""
        return np.asarray(self._files_with(ids).any(axis=0) * 1.0)

    def trees(self) -> Sequence[Node]:
        """Return the trees of a sealed model in numbers, or none."""
        return self._unmasking.trees() if self._unmasking else []

    def _files_with(self, ids: Ids) -> Ints:
        """Return (owners, IDs) flags of who has each ID, of the owners with tokens at hand."""
        coalition = self._coalition
        return np.array([coalition.places_at(owner, ids) != ABSENT for owner in coalition.traffic])

    def _training_places(self, ids: Ids) -> Ints:
        """Under an open join, return each ID's place among the last fold's training rows."""
        coalition = self._coalition
        view = coalition.members.get(coalition.label_owner, coalition.any_member)
        assert view.table is not None
        *_, (rows, _, _) = view.folds()
        if coalition.coordinator and coalition.terms.is_left_join:
            # The job has the label owner's rows, of which a partner can name only those it shares.
            return places_among(rows, coalition.places_at(coalition.label_owner, ids))
        return places_among(view.table.ids[rows], ids)


def _by_splits(view: View, model: CoordinatorPart) -> list[Floats]:
    """Return (rows,) hints from a partner's splits, which the coordinator has in numbers.

    They are the branches of its first splits, and for a single tree what the leaves that each row
    may reach hold on average.
    """
    assert isinstance(view.part, OwnerPart) and view.table is not None
    bins = bins_of(view.part, view.table)
    rows = len(view.table)
    classes = model.target.classes

    def branches(node: Node) -> Ints | None:
        if node.split is None:
            return None
        owner, column = model.owner_of(node.split.route.column)
        return node.split.route.branch_of(bins[column]) if owner == view.party else None

    def size(node: Node) -> float:
        return float(node.sums[:classes].sum() if classes else node.sums[1])

    def expected(node: Node) -> Floats:
        """Return each row's expected class fractions, or target, as (outputs, rows)."""
        if not node.children:
            means = node.sums[: classes or 1, None] / max(size(node), 1)
            return np.repeat(means, rows, axis=1)
        below = [*map(expected, node.children)]
        if (taken := branches(node)) is not None:
            return np.asarray(np.choose(taken, below))
        return np.asarray(np.average(below, axis=0, weights=[*map(size, node.children)]))

    roots = [tree.root() for tree in model.trees]
    if not model.is_boosted:
        return [*expected(roots[0])]
    by_split = (branches(node) for root in roots for node in root.walk())
    return [taken * 1.0 for taken in by_split if taken is not None][:_MOST_SPLITS]

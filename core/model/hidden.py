"""A partner's part of a model whose splits it does not know: all its bins, and no tree."""

import numpy as np

from vertree.core.model.building import owner_part, used_column
from vertree.core.model.drift import profiles_of
from vertree.core.model.parts import CoordinatorPart, OwnerPart, OwnTree, SplitTest
from vertree.core.model.predictor import comparable
from vertree.core.prepare.dataset import BinnedColumns, Dataset
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.tree import Route


def partner_part(
    dataset: Dataset, binned: BinnedColumns, job: str, owner: str, protocol: str
) -> OwnerPart:
    """It follows from the partner's own file and the settings alone."""
    columns = {
        column.name: used_column(column, cut)
        for column, cut in zip(binned.columns, binned.cuts, strict=True)
        if cut.shape.bins > 1
    }
    part = owner_part(dataset, binned, job, owner, (), None, protocol)
    return part.model_copy(
        update={"columns": columns, "profiles": profiles_of(dataset.table, columns)}
    )


def bins_of(part: OwnerPart, table: Table, rows: Ints) -> dict[str, tuple[Ints, ColumnShape, int]]:
    """For each column of a later table: these rows' bins, its shape, and its bin for missing.

    Categories have one more bin than in training, for those that it never saw.
    """
    found = {}
    for column in table.columns:
        used = part.columns[column.name]
        bins, missing = (
            comparable(column, used, rows),
            len(used.bins or used.thresholds) + column.ordered,
        )
        if column.ordered:
            bins = np.where(np.isnan(bins), missing, np.searchsorted(used.thresholds, bins))
        found[column.name] = (
            bins,
            ColumnShape(missing + 2 - column.ordered, column.ordered),
            missing,
        )
    return found


def with_used_columns(part: OwnerPart, whole: CoordinatorPart) -> OwnerPart:
    """Without the columns that no split uses, so that a later file need not have them."""
    if part.trees:
        return part
    used = {name for tree in _routes_of(part, whole) for name, _ in tree.values()}
    return part.model_copy(
        update={"columns": {name: own for name, own in part.columns.items() if name in used}}
    )


def trees_of(part: OwnerPart, whole: CoordinatorPart | None) -> tuple[OwnTree, ...]:
    """An owner's tests. A partner's follow from its bins and the coordinator's splits."""
    if part.trees or whole is None:
        return part.trees

    def test(name: str, route: Route) -> SplitTest:
        used = part.columns[name]
        if used.bins:
            return SplitTest(
                column=name, branches=tuple(route.branch_of(np.arange(len(used.bins) + 2)).tolist())
            )
        threshold = (*used.thresholds, None)[route.starts[1] - 1]
        return SplitTest(column=name, threshold=threshold, branches=route.branches)

    return tuple(
        OwnTree(shape=tree.shape, tests={node: test(*own) for node, own in routes.items()})
        for tree, routes in zip(whole.trees, _routes_of(part, whole), strict=True)
    )


def _routes_of(part: OwnerPart, whole: CoordinatorPart) -> list[dict[int, tuple[str, Route]]]:
    """By tree and node, the splits on this owner's columns, with each column's name."""
    first = sum(whole.column_counts[: whole.owners.index(part.owner)])
    names = dict(enumerate(part.column_names, first))
    return [
        {
            node: (names[split.route.column], split.route)
            for node, split in enumerate(tree.splits)
            if split and split.route.column in names
        }
        for tree in whole.trees
    ]

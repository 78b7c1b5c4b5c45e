"""Putting trees in numbers in terms of one party's own columns and classes, to be stored."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import numpy as np

from vertree.core.model.column_profiles import profiles_of
from vertree.core.model.parts import (
    Boosting,
    Exposure,
    LabelPart,
    OwnerPart,
    OwnTree,
    ScoreScale,
    SplitTest,
    UsedColumn,
    UsedSettings,
)
from vertree.core.prepare.binning import Bins, OrderedBins
from vertree.core.prepare.dataset import BinnedColumns, Dataset
from vertree.core.prepare.labels import ClassLabels, CountLabels
from vertree.core.settings.base import only
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Floats
from vertree.core.system.version import VERSION
from vertree.core.tables.table import Column
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.tree import Node, Route, routes_of, shape_of

NodeValues = Floats | Boosting
"""A single tree's (nodes, outputs) outcomes, or a boosted model's values."""

Skeleton = tuple[tuple[int, ...], Mapping[int, Route]]
"""A tree's shape, and by node the routes on one party's columns, in that party's numbering."""


def skeletons_of(trees: Iterable[Node], layout: ColumnLayout, owner: int) -> list[Skeleton]:
    """Return these trees as far as they concern one owner."""
    return [(shape_of(root), layout.by_owner(routes_of(root)).get(owner, {})) for root in trees]


def own_trees(
    columns: Sequence[Column], cuts: Sequence[Bins], skeletons: Iterable[Skeleton]
) -> tuple[dict[str, UsedColumn], tuple[OwnTree, ...]]:
    """Return the columns that these trees use, and the trees with tests on values, not bins."""
    used: dict[str, UsedColumn] = {}

    def test(route: Route) -> SplitTest:
        column = columns[route.column]
        cut = cuts[route.column]
        if isinstance(cut, OrderedBins):
            used[column.name] = UsedColumn(type=column.type)
            threshold = cut.threshold(route.starts[1] - 1)
            return SplitTest(column=column.name, threshold=threshold, branches=route.branches)
        if column.name not in used:
            used[column.name] = used_column(column, cut)
        branches = route.branch_of(np.arange(cut.shape.bins + 1))
        return SplitTest(column=column.name, branches=tuple(branches.tolist()))

    trees = tuple(
        OwnTree(shape=shape, tests={node: test(route) for node, route in routes.items()})
        for shape, routes in skeletons
    )
    return used, trees


def used_column(column: Column, cut: Bins) -> UsedColumn:
    """Describe a column with all its bins, so that a later file can be binned alike."""
    if isinstance(cut, OrderedBins):
        thresholds = (cut.threshold(number) for number in range(len(cut.tops)))
        return UsedColumn(type=column.type, thresholds=cast(tuple[float, ...], tuple(thresholds)))
    bins = tuple(tuple(column.categories[at] for at in members) for members in cut.members)
    return UsedColumn(type=column.type, bins=bins)


def owner_part(
    dataset: Dataset,
    binned: BinnedColumns,
    job: str,
    owner: str,
    skeletons: Iterable[Skeleton],
    label: LabelPart | None,
    protocol: str | None = None,
    is_sealed: bool = False,
) -> OwnerPart:
    """Make the part that an owner stores. It names the `protocol` only if no other can use it."""
    used, trees = own_trees(binned.columns, binned.cuts, skeletons)
    return OwnerPart(
        job=job,
        version=VERSION,
        owner=owner,
        reading=only(ReadSettings, dataset.reading),
        settings=UsedSettings.of(dataset.settings),
        join=dataset.settings.join,
        is_boosted=dataset.settings.tree.is_boosting,
        is_sealed=is_sealed,
        column_names=tuple(column.name for column in dataset.table.columns),
        columns=used,
        noise=dataset.alphabets,
        profiles=profiles_of(dataset.file, used),
        protocol=protocol,
        trees=trees,
        label=label,
    )


def label_part(dataset: Dataset, scale: ScoreScale | None, values: NodeValues | None) -> LabelPart:
    """Say what a model's numbers mean. A sealed model's `values` are None, and stay out."""
    column = dataset.table.label
    labels = dataset.labels
    assert column is not None and labels is not None
    fields: dict[str, object] = {"name": column.name, "type": column.type, "scale": scale}
    if isinstance(labels, ClassLabels):
        fields |= {"classes": labels.names, "weighs_classes": labels.are_weighted}
    else:
        fields |= {"classes": None, "low": labels.low, "span": labels.span}
    if isinstance(labels, CountLabels) and (exposure := dataset.table.exposure):
        longest = labels.longest_exposure
        fields["exposure"] = Exposure(name=exposure.name, type=exposure.type, longest=longest)
    if isinstance(values, Boosting):
        fields["boosting"] = values
    elif values is not None:
        fields["outcomes"] = values.tolist()
    return LabelPart.model_validate(fields)

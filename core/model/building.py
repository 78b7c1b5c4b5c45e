"""Putting a tree in numbers in terms of one party's own columns and classes, to be stored."""

from collections.abc import Mapping, Sequence

import numpy as np

from vertree.core.model.drift import profiles_of
from vertree.core.model.parts import Fragment, LabelPart, OwnerPart, SplitTest, UsedColumn
from vertree.core.prepare.binning import Bins, CategoryBins
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.targets import ClassLabels
from vertree.core.settings.base import only
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Floats
from vertree.core.tables.table import Column
from vertree.core.tree.metrics import Metrics
from vertree.core.tree.tree import Route


def fragment_of(
    columns: Sequence[Column],
    cuts: Sequence[Bins],
    shape: tuple[int, ...],
    routes: Mapping[int, Route],
) -> Fragment:
    """Put a party's routes, by node, in terms of its own values."""
    used, tests = {}, {}
    for node, route in routes.items():
        column, cut = columns[route.column], cuts[route.column]
        if isinstance(cut, CategoryBins):
            if column.name not in used:
                bins = tuple(tuple(column.categories[at] for at in b) for b in cut.members)
                used[column.name] = UsedColumn(type=column.type, bins=bins)
            branches = route.branch_of(np.arange(cut.shape.bins + 1))
            tests[node] = SplitTest(column=column.name, branches=tuple(branches.tolist()))
        else:
            used[column.name] = UsedColumn(type=column.type)
            threshold = cut.threshold(route.starts[1] - 1)
            tests[node] = SplitTest(
                column=column.name, threshold=threshold, branches=route.branches
            )
    return Fragment(shape=shape, columns=used, tests=tests)


def owner_part(
    dataset: Dataset,
    job: str,
    owner: str,
    fragment: Fragment,
    outcomes: Floats,
    alone: dict[str, Metrics],
) -> OwnerPart:
    """What a party stores. Only the label owner has (leaves, outputs) `outcomes`, or `alone`."""
    label = None
    if dataset.table.label and (labels := dataset.labels):
        classes = labels.names if isinstance(labels, ClassLabels) else None
        low, span = (0, 1) if isinstance(labels, ClassLabels) else (labels.low, labels.span)
        label = LabelPart(
            name=dataset.table.label.name,
            type=dataset.table.label.type,
            classes=classes,
            low=low,
            span=span,
            outcomes=outcomes.tolist(),
            alone=alone,
        )
    return OwnerPart(
        job=job,
        owner=owner,
        reading=only(ReadSettings, dataset.reading),
        column_names=tuple(column.name for column in dataset.table.columns),
        fragment=fragment,
        label=label,
        profiles=profiles_of(dataset.table, fragment.columns),
    )

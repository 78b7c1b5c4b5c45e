"""The sealed model, which `mpc` trains, and putting its parts together again.

The coordinator has the model in numbers. Each owner, the label owner too, has only what the numbers
mean: all its bins, and the names of the classes or the target's scale. So an owner's part follows
from its own file and the settings, and no part can be read alone.
"""

import numpy as np

from vertree.core.model.building import Skeleton, owner_part, skeletons_of, used_column
from vertree.core.model.column_profiles import profiles_of
from vertree.core.model.parts import (
    Boosting,
    CoordinatorPart,
    LabelPart,
    OwnerPart,
    OwnTree,
    Record,
    SplitTest,
    UsedColumn,
)
from vertree.core.model.predictor import comparable
from vertree.core.prepare.dataset import BinnedColumns, Dataset
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import Table
from vertree.core.tree.histogram import ColumnShape
from vertree.core.tree.layout import ColumnLayout
from vertree.core.tree.tree import Route, Shape, Split

_DOMINANT = 0.8


def sealed_part(
    dataset: Dataset,
    binned: BinnedColumns,
    job: str,
    owner: str,
    protocol: str,
    label: LabelPart | None,
) -> OwnerPart:
    """Make an owner's part. It has every column that could have been split, and no tree."""
    columns = {
        column.name: used_column(column, cut)
        for column, cut in zip(binned.columns, binned.cuts, strict=True)
        if cut.shape.bins > 1
    }
    part = owner_part(dataset, binned, job, owner, (), label, protocol, is_sealed=True)
    return part.model_copy(
        update={"columns": columns, "profiles": profiles_of(dataset.file, columns)}
    )


def later_shape(column: UsedColumn | None) -> tuple[ColumnShape, int]:
    """Return a column's shape in a later table, and its bin for missing values.

    Categories have one more bin than in training, for those that it never saw. A column that the
    part does not use has a single bin.
    """
    if column is None:
        return ColumnShape(1, ordered=True), 0
    if column.bins:
        return ColumnShape(len(column.bins) + 2, ordered=False), len(column.bins)
    return ColumnShape(len(column.thresholds) + 2, ordered=True), len(column.thresholds) + 1


def bins_of(part: OwnerPart, table: Table) -> Ints:
    """Return the (columns, rows) bins of a later table, for all the columns of training."""
    bins = np.zeros((len(part.column_names), len(table)), np.uint16)
    for column in table.columns:
        used = part.columns[column.name]
        values = comparable(column, used)
        if column.ordered:
            missing = later_shape(used)[1]
            values = np.where(np.isnan(values), missing, np.searchsorted(used.thresholds, values))
        bins[part.column_names.index(column.name)] = values
    return bins


def splits_in_bins(part: OwnerPart, first_column: int) -> list[tuple[Shape, list[Split | None]]]:
    """List the trees of a part that has its own tests, with those as splits of `bins_of`."""

    def split(test: SplitTest) -> Split:
        used = part.columns[test.column]
        starts = tuple(range(len(test.branches)))
        if not used.bins:
            above = np.searchsorted(
                used.thresholds, np.inf if test.threshold is None else test.threshold
            )
            starts = 0, int(above) + 1, later_shape(used)[1]
        column = first_column + part.column_names.index(test.column)
        return Split(Route(column, starts, test.branches), seen=())

    return [
        (
            tree.shape,
            [split(tree.tests[at]) if at in tree.tests else None for at in range(len(tree.shape))],
        )
        for tree in part.trees
    ]


class ReadableCopy(Record):
    """What the coordinator knows of one owner's share in a model, for whoever may read it."""

    skeletons: list[Skeleton]
    outcomes: tuple[tuple[float, ...], ...] = ()
    boosting: Boosting | None = None
    """The values of the nodes, as `LabelPart` holds them. Only the label owner's copy has any."""

    @classmethod
    def of(cls, whole: CoordinatorPart, owner: int | None = None) -> "ReadableCopy":
        """Make the copy for the owner of this number, or else for the label owner."""
        owner = whole.label_owner if owner is None else owner
        layout = ColumnLayout(whole.label_owner, whole.column_counts)
        skeletons = skeletons_of((tree.root() for tree in whole.trees), layout, owner)
        if owner != whole.label_owner or whole.is_boosted:
            boosting = whole.boosting if owner == whole.label_owner else None
            return cls(skeletons=skeletons, boosting=boosting)
        return cls(skeletons=skeletons, outcomes=whole.objective.values(whole.sums).tolist())

    def applied_to(self, part: OwnerPart) -> OwnerPart:
        """Return that owner's part with its own tests, and at the label owner with the values."""

        def test(route: Route) -> SplitTest:
            name = part.column_names[route.column]
            used = part.columns[name]
            if used.bins:
                branches = route.branch_of(np.arange(len(used.bins) + 2))
                return SplitTest(column=name, branches=tuple(branches.tolist()))
            threshold = (*used.thresholds, None)[route.starts[1] - 1]
            return SplitTest(column=name, threshold=threshold, branches=route.branches)

        trees = tuple(
            OwnTree(shape=shape, tests={node: test(route) for node, route in routes.items()})
            for shape, routes in self.skeletons
        )
        values = {"outcomes": self.outcomes, "boosting": self.boosting}
        label = part.label and part.label.model_copy(update=values)
        opened = {"trees": trees, "label": label, "is_sealed": False, "protocol": None}
        return OwnerPart.model_validate(dict(part) | opened)


def opened(part: OwnerPart, whole: CoordinatorPart) -> OwnerPart:
    """Return an owner's part with all that the coordinator's adds to it."""
    if part.trees:
        return part
    return ReadableCopy.of(whole, whole.owners.index(part.owner)).applied_to(part)


def with_used_columns(part: OwnerPart, whole: CoordinatorPart) -> OwnerPart:
    """Leave out the columns that no split uses, so that a later file need not have them."""
    used = {test.column for tree in opened(part, whole).trees for test in tree.tests.values()}
    columns = {name: column for name, column in part.columns.items() if name in used}
    return part.model_copy(update={"columns": columns})


def rests_on_one_column(whole: CoordinatorPart, owner: int) -> bool:
    """Say whether one column carries over 80% of what this owner adds to the model.

    The model's answers then nearly copy that column. The held-out rows decide, unless the owner
    adds nothing on them, and then the training rows do.
    """
    first = sum(whole.column_counts[:owner])
    for importance in (whole.diagnostics.importance, whole.training_importance):
        if sum(by_column := importance[first : first + whole.column_counts[owner]]):
            return max(by_column) > _DOMINANT * sum(by_column)
    return False

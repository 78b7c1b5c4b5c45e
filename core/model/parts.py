"""What each party keeps of a model. These classes are the stored format."""

import secrets
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, StringConstraints, model_validator

from vertree.core.settings.base import Name
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import CriterionName, TrainingSettings
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import ColumnType
from vertree.core.tree.metrics import Metrics, RegressionMetrics
from vertree.core.tree.objectives import Objective, Target
from vertree.core.tree.trained import Trained
from vertree.core.tree.tree import Node, Split, assemble

FORMAT = 1
Count = Annotated[int, Field(ge=0, lt=2**53)]
JobId = Annotated[str, StringConstraints(pattern=r"^[0-9]{8}-[0-9]{6}-[0-9]{6}-[0-9a-f]{8}$")]


def new_job_id() -> str:
    """Sorts by time, and never repeats."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(4)}"


def is_shape(shape: tuple[int, ...]) -> bool:
    """Whether these numbers of children, level by level, describe one whole tree."""
    waiting = 1 + np.cumsum(np.array(shape, np.int64) - 1)
    return bool(shape) and min(shape) >= 0 and bool((waiting[:-1] > 0).all() and waiting[-1] == 0)


class Record(BaseModel):
    """Data that is stored or sent, and checked when it is read."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class UsedColumn(Record):
    """A column that some test uses."""

    type: ColumnType
    bins: tuple[tuple[str, ...], ...] = ()
    """The categories in each bin."""


class SplitTest(Record):
    """A split in terms of its column's own values."""

    column: str
    threshold: FiniteFloat | None = None
    """None in an ordered column means that only missing values are told apart."""
    branches: tuple[int, ...]
    """Ordered: for values up to the threshold, above it, and missing. Categories: for each bin,
    then missing, then unseen."""


class Fragment(Record):
    """One owner's splits, in a tree whose other splits are blanks."""

    shape: tuple[Count, ...]
    columns: dict[str, UsedColumn]
    tests: dict[int, SplitTest]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not is_shape(self.shape):
            raise ValueError("the shape is not a tree's")
        for node, test in self.tests.items():
            column = self.columns.get(test.column)
            if (
                column is None
                or (column.type.kind == "category" and not column.bins)
                or (column.type.kind in ("number", "date") and column.bins)
                or len(test.branches) != (len(column.bins) + 2 if column.bins else 3)
                or not 0 <= node < len(self.shape)
                or not set(test.branches) <= set(range(self.shape[node]))
            ):
                raise ValueError(f"the test of node {node} does not fit the tree")
        return self


class ColumnProfile(Record):
    """What a column looked like in training, for comparing later files with."""

    rows: Count
    missing: Count
    singletons: Count = 0
    """Categories that occurred once. By Good and Turing, about as many rows will bring new ones."""
    magnitude: FiniteFloat = 0.0
    """Of a number: the median size of its values other than zero."""


class LabelPart(Record):
    """What only the label owner keeps."""

    name: str
    type: ColumnType
    classes: Annotated[tuple[str, ...], Field(min_length=1)] | None
    """None in regression."""
    low: FiniteFloat = 0.0
    span: Annotated[FiniteFloat, Field(gt=0)] = 1.0
    """Regression: the coordinator's 0 is `low`, and its 1 is `low + span`."""
    outcomes: tuple[tuple[FiniteFloat, ...], ...]
    """For each leaf, its class probabilities, or its value on the coordinator's scale."""
    alone: dict[str, Metrics] = {}
    """What the label owner reaches on the same held-out rows without its partners."""

    def value(self, scaled: float) -> float:
        """A regression leaf's value in the label's units."""
        # The last digits are only the rounding of the two changes of scale.
        return float(f"{self.low + scaled * self.span:.15g}")


class OwnerPart(Record):
    """An owner's model.json."""

    format: Literal[1] = 1
    role: Literal["owner"] = "owner"
    job: JobId
    owner: Name
    reading: ReadSettings
    column_names: tuple[str, ...]
    fragment: Fragment
    label: LabelPart | None = None
    profiles: dict[str, ColumnProfile] = {}
    """For the fragment's columns. Format 1 has none."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.fragment.columns.keys() <= set(self.column_names):
            raise ValueError("a test uses a column that the owner does not have")
        if label := self.label:
            outputs = 1 if label.classes is None else len(label.classes)
            if [*map(len, label.outcomes)] != [outputs] * self.fragment.shape.count(0):
                raise ValueError("the outcomes do not fit the leaves and classes")
            for metrics in label.alone.values():
                _check_metrics(metrics, None if label.classes is None else outputs)
        return self


class UsedTreeSettings(Record):
    """A record of `TreeSettings`, which opens without the plug-in that it may name."""

    model_config = ConfigDict(extra="allow")

    learner: str
    criterion: CriterionName | None


class UsedSettings(Record):
    """The same for `TrainingSettings`."""

    model_config = ConfigDict(extra="allow")

    tree: UsedTreeSettings


class CoordinatorPart(Record):
    """The coordinator's model.json: the tree in numbers, node by node as `Node.walk` lists them."""

    format: Literal[1] = 1
    role: Literal["coordinator"] = "coordinator"
    job: JobId
    protocol: str | None
    """None for a tree grown from one table."""
    settings: UsedSettings
    alpha: FiniteFloat | None
    owners: tuple[Name, ...]
    label_owner: int
    column_counts: tuple[Annotated[int, Field(ge=0, le=2**22)], ...]
    target: Target
    shape: tuple[Count, ...]
    counts: tuple[tuple[Count, ...], ...]
    splits: tuple[Split | None, ...]
    scores: dict[str, Metrics]

    @classmethod
    def of(
        cls,
        trained: Trained,
        job: str,
        protocol: str | None,
        settings: TrainingSettings,
        column_counts: dict[str, int],
        label_owner: int,
    ) -> "CoordinatorPart":
        """`column_counts` holds each owner's number of columns, in the job's order of owners."""
        nodes, used = trained.root.walk(), settings.model_dump(mode="json", exclude={"protocol"})
        used["tree"]["criterion"] = settings.tree.chosen_criterion
        return cls(
            job=job,
            protocol=protocol,
            settings=UsedSettings.model_validate(used),
            alpha=trained.alpha,
            owners=tuple(column_counts),
            label_owner=label_owner,
            column_counts=tuple(column_counts.values()),
            target=trained.schema.target,
            shape=tuple(len(node.children) for node in nodes),
            counts=tuple(tuple(node.sums.tolist()) for node in nodes),
            splits=tuple(node.split for node in nodes),
            scores=trained.metrics,
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (is_shape(self.shape) and len(self.shape) == len(self.counts) == len(self.splits)):
            raise ValueError("the shape, counts and splits are not one tree's")
        if not 0 <= self.label_owner < len(self.owners) == len(self.column_counts):
            raise ValueError("the owners do not fit their columns")
        weights, levels = self.target.weights, self.target.levels
        if not all(0 < weight < 1e150 for weight in weights) or not (
            levels is None or (len(levels) == len(weights) and all(abs(x) <= 2 for x in levels))
        ):
            raise ValueError("the target's weights or levels are impossible")
        for node, (children, counts, split) in enumerate(
            zip(self.shape, self.counts, self.splits, strict=True)
        ):
            if len(counts) != len(weights) or not any(counts):
                raise ValueError(f"the counts of node {node} do not fit the classes")
            if bool(split) != bool(children) or (
                split
                and not (
                    0 <= split.route.column < sum(self.column_counts)
                    and min(split.seen, default=0) >= 0
                )
            ):
                raise ValueError(f"the split of node {node} does not fit the tree")
        for metrics in self.scores.values():
            _check_metrics(metrics, len(weights) if levels is None else None)
        return self

    @property
    def objective(self) -> Objective:
        """The one that the tree was grown under."""
        tree = self.settings.tree
        return self.target.objective(
            tree.criterion or ("gini" if tree.learner == "cart" else "entropy")
        )

    @property
    def sums(self) -> Ints:
        """(statistics, nodes), int64"""
        return np.array(self.counts).T

    def root(self) -> Node:
        """The tree as linked nodes."""
        return assemble(self.shape, [np.array(counts) for counts in self.counts], self.splits)

    def same_tree(self, other: "CoordinatorPart") -> bool:
        """Whether both have the same splits and counts, whoever held the columns."""
        return (self.shape, self.counts, self.splits) == (other.shape, other.counts, other.splits)

    def owner_of(self, column: int) -> tuple[str, int]:
        """A column's owner, and its place among that owner's columns."""
        owner = int(np.searchsorted(np.cumsum(self.column_counts), column, side="right"))
        return self.owners[owner], column - sum(self.column_counts[:owner])


def _check_metrics(metrics: Metrics, classes: int | None) -> None:
    """`classes` is None in regression."""
    if isinstance(metrics, RegressionMetrics):
        fit = classes is None
    else:
        fit = all(0 <= number < (classes or 0) for cell in metrics.confusion for number in cell[:2])
    if not fit:
        raise ValueError("the metrics do not fit the classes")

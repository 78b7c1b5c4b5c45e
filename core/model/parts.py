"""What each party keeps of a model. These classes are the stored format."""

import math
import secrets
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    StringConstraints,
    field_validator,
    model_validator,
)

from vertree.core.assessment.diagnostics import Diagnostics
from vertree.core.assessment.stability import ScoreProfile
from vertree.core.errors import quoted
from vertree.core.prepare.alphabets import Alphabet
from vertree.core.settings.base import Name
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import CriterionName, Join, TrainingSettings
from vertree.core.system.arrays import Ints
from vertree.core.tables.table import ColumnType
from vertree.core.tree.gradients import HIDDEN_BITS, outputs_for
from vertree.core.tree.losses import Loss, LossName, loss_for
from vertree.core.tree.metrics import Metrics, RegressionMetrics, WeightedClassMetrics
from vertree.core.tree.objectives import TARGET_TOP, Impurity, Target
from vertree.core.tree.tree import Node, Shape, Split, assemble, shape_of

FORMAT = 3
LARGEST_FLOAT = sys.float_info.max
Count = Annotated[int, Field(ge=0, lt=2**53)]
Score = Annotated[int, Field(ge=-(2**27), le=2**27)]
JobId = Annotated[str, StringConstraints(pattern=r"^[0-9]{8}-[0-9]{6}-[0-9]{6}-[0-9a-f]{8}$")]


def new_job_id() -> str:
    """Make a job's name, which sorts by time and never repeats."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(4)}"


def is_shape(shape: tuple[int, ...]) -> bool:
    """Whether these numbers of children, level by level, describe one whole tree."""
    waiting = 1 + np.cumsum(np.array(shape, np.int64) - 1)
    return bool(shape) and min(shape) >= 0 and bool((waiting[:-1] > 0).all() and waiting[-1] == 0)


class Record(BaseModel):
    """Data that is stored or sent, and checked when it is read."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class UsedColumn(Record):
    """A column that some test uses, or may use."""

    type: ColumnType
    bins: tuple[tuple[str, ...], ...] = ()
    """The categories in each bin."""
    thresholds: tuple[FiniteFloat, ...] = ()
    """Between the bins of an ordered column, if its owner does not know its tests."""


class SplitTest(Record):
    """A split in terms of its column's own values."""

    column: str
    threshold: FiniteFloat | None = None
    """None in an ordered column means that only missing values are told apart."""
    branches: tuple[int, ...]
    """Ordered: for values up to the threshold, above it, and missing. Categories: for each bin,
    then missing, then unseen."""


class OwnTree(Record):
    """One owner's splits, by node, in a tree whose other splits are blanks."""

    shape: tuple[Count, ...]
    tests: dict[int, SplitTest]


class Distribution(Record):
    """How a column's values were spread in training. Fractions are of the rows that had a value."""

    distinct: Count
    common: Annotated[tuple[tuple[FiniteFloat | str, FiniteFloat], ...], Field(min_length=1)]
    """The commonest numbers or categories, each with its fraction."""
    tops: tuple[FiniteFloat, ...] = ()
    """Of an ordered column: the highest value in each of about ten bands, but for the last."""
    fractions: tuple[Annotated[FiniteFloat, Field(ge=0)], ...]
    """Of each band, or of each common category and then of all the others."""
    lowest: FiniteFloat = 0.0
    highest: FiniteFloat = 0.0
    large: FiniteFloat = 0.0
    """The size that nine in ten of the values other than zero do not exceed."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        edges = self.common if isinstance(self.common[0][0], str) else self.tops
        if len(self.fractions) != len(edges) + 1:
            raise ValueError("the fractions do not fit the bands")
        return self


class ColumnProfile(Record):
    """What a column looked like in training, for comparing later files with."""

    rows: Count
    missing: Count
    singletons: Count = 0
    """Categories that occurred once. By Good and Turing, about as many rows will bring new ones."""
    magnitude: FiniteFloat = 0.0
    """Of a number: the median size of its values other than zero."""
    distribution: Distribution | None = None
    """Formats 1 and 2 had none."""
    weighted: "ColumnProfile | None" = None
    """If the rows had weights: the profile of the population that they stand for."""


class Boosting(Record):
    """The values that a boosted model adds up, as the scores of core/tree/gradients.py."""

    base: Annotated[tuple[Score, ...], Field(min_length=1)]
    """The starting score of each output. Tree t belongs to output t modulo their number."""
    values: tuple[tuple[Score, ...], ...]
    """By tree and node. A leaf has a grade, and an inner node the mean of its children by cover."""
    hidden_bits: Annotated[int, Field(ge=1, le=HIDDEN_BITS)] = HIDDEN_BITS
    """Rows are measured by their log-odds without so many low bits."""
    gains: tuple[tuple[FiniteFloat, ...], ...] = ()
    """Only from format 2: by tree and node, what its split gained."""
    savings: tuple[FiniteFloat, ...] = ()
    """Only from format 2: by tree, the loss that it saved on the training rows."""

    def fits(self, shapes: Sequence[Shape], classes: int) -> bool:
        """Say whether it has a value for every node of these trees, which make whole rounds."""
        sizes = [*map(len, shapes)]
        outputs = len(self.base)
        return (
            [*map(len, self.values)] == sizes
            and [*map(len, self.gains)] in ([], sizes)
            and len(self.savings) in (0, len(shapes))
            and outputs == outputs_for(classes)
            and len(shapes) % outputs == 0
        )


class ScoreScale(Record):
    """What a boosted model's scores mean."""

    loss: LossName
    origin: FiniteFloat = 0.0
    unit: Annotated[FiniteFloat, Field(gt=0)] = 1.0
    """For a number: a score F stands for `origin + unit·F` on the target's scale from 0 to 1.
    Under the Poisson loss that is the logarithm of the rate on that scale."""


class Exposure(Record):
    """The column that a model's counts were in proportion to."""

    name: str
    type: ColumnType
    longest: Annotated[FiniteFloat, Field(gt=0)]
    """The greatest exposure in training, which was 1 on their scale."""


Detail = Literal[
    "metrics",
    "owners",
    "alone",
    "classes",
    "curve",
    "folds",
    "columns",
    "losses",
    "overlaps",
    "bands",
    "training",
    "alone_bands",
]
"""The parts of a report beyond the verdict, which core/model/conclusions.py may withhold."""


class Conclusions(Record):
    """What the coordinator tells the label owner of a finished model, for its report."""

    protocol: str | None
    learner: str
    scores: dict[str, Metrics]
    """Rounded."""
    diagnostics: Diagnostics
    """Their importance covers only the label owner's columns."""
    importance: dict[Name, FiniteFloat]
    """Of each owner's columns together."""
    overlaps: dict[Name, FiniteFloat] = {}
    """The coordinator's `overlaps`, in whole per cents."""
    digits: Annotated[int, Field(ge=2, le=3)] = 3
    """How many decimals a score has, and how many significant digits any other figure."""
    withheld: tuple[Detail, ...] = ()
    """The details that are left out, for too few rows or for want of approval."""
    awaits_approval: bool = False
    """Whether this is the verdict alone, to which `vertree coordinator report` can add."""


class LabelPart(Record):
    """What only the label owner keeps."""

    name: str
    type: ColumnType
    classes: Annotated[tuple[str, ...], Field(min_length=1)] | None
    """None in regression."""
    weighs_classes: bool = False
    """Whether training had class weights, which the probabilities carry. Format 1 did not say."""
    low: FiniteFloat = 0.0
    span: Annotated[FiniteFloat, Field(gt=0)] = 1.0
    """Regression: the coordinator's 0 is `low`, and its 1 is `low + span`."""
    exposure: Exposure | None = None
    """If a count had one. `span` then scales its rate for each unit of exposure."""
    scale: ScoreScale | None = None
    """Only a boosted model has one."""
    outcomes: tuple[tuple[FiniteFloat, ...] | None, ...] = ()
    """A single tree, by node: class probabilities, or a value on the coordinator's scale. Format 1
    had none for inner nodes."""
    boosting: Boosting | None = None
    """A sealed model has neither these values nor `outcomes` here."""
    alone: dict[str, Metrics] = {}
    """Its own model's metrics, in a part from 0.2.0 or before. Now `Diagnostics` has them."""
    conclusions: Conclusions | None = None
    """Format 1 had none."""

    def concluded(self, conclusions: Conclusions) -> Self:
        """With what the job found in the end."""
        return self.model_copy(update={"conclusions": conclusions})

    @property
    def profile(self) -> ScoreProfile | None:
        """Of the training rows' scores."""
        return self.conclusions.diagnostics.profile if self.conclusions else None

    @property
    def loss(self) -> Loss:
        """The loss that a boosted model was trained under."""
        assert self.scale is not None
        return loss_for(len(self.classes or ()), name=self.scale.loss)

    @property
    def is_count(self) -> bool:
        """Whether the model has the Poisson loss, so that its scores add up to a logarithm."""
        return self.scale is not None and self.scale.loss == "poisson"

    @property
    def log_scale(self) -> tuple[float, float]:
        """For a count: a score F stands for the rate exp(origin + unit·F)."""
        origin, unit = self.integer_scale
        return origin + math.log(self.span), unit

    def value(self, scaled: float) -> float:
        """A regression's prediction in the label's units."""
        exact = min(max(self.low + scaled * self.span, -LARGEST_FLOAT), LARGEST_FLOAT)
        # The last digits are only the rounding of the two changes of scale, unless the label's
        # range is so narrow beside its size that they are all that varies.
        tidy = float(f"{exact:.15g}")
        return tidy if abs(tidy - exact) < 1e-6 * self.span else exact

    def in_units(self, metrics: Metrics) -> Metrics:
        """Bring a regression's errors from the scale from 0 to 1 into the label's units."""
        return metrics.scaled(self.span) if isinstance(metrics, RegressionMetrics) else metrics

    @property
    def integer_scale(self) -> tuple[float, float]:
        """The origin and the unit of a regression's integers, on the scale from 0 to 1."""
        return (self.scale.origin, self.scale.unit) if self.scale else (0.0, 1 / TARGET_TOP)

    def fits(self, shapes: Sequence[Shape]) -> bool:
        """Say whether it has a value for every leaf of these trees, and for no other."""
        classes = len(self.classes or ())
        if not shapes:
            return not self.outcomes and self.boosting is None
        if self.scale:
            return self.boosting is not None and self.boosting.fits(shapes, classes)
        return (
            self.boosting is None
            and len(shapes) == 1
            and len(self.outcomes) == len(shapes[0])
            and all(
                children if outcome is None else len(outcome) == (classes or 1)
                for outcome, children in zip(self.outcomes, shapes[0], strict=True)
            )
        )


class UsedTreeSettings(Record):
    """A record of `TreeSettings`, which opens without the plug-in that it may name."""

    model_config = ConfigDict(extra="allow")

    learner: str
    criterion: CriterionName | None
    loss: LossName | None = None
    """Boosting's loss, unless it is the one that the label gets by default."""

    @field_validator("loss", mode="before")
    @classmethod
    def _name_no_default(cls, loss: object) -> object:
        return None if loss == "auto" else loss


class UsedSettings(Record):
    """A record of `TrainingSettings`, which opens without any plug-in too."""

    model_config = ConfigDict(extra="allow")

    tree: UsedTreeSettings
    join: Join = "inner"

    @classmethod
    def of(cls, settings: TrainingSettings) -> Self:
        """Record these settings, with all the learner's options."""
        tree = settings.tree
        used = settings.model_dump(mode="json", exclude={"protocol"})
        used["tree"] |= tree.options.model_dump(mode="json")
        used["tree"]["criterion"] = None if tree.is_boosting else tree.chosen_criterion
        return cls.model_validate(used)


class OwnerPart(Record):
    """An owner's model.json."""

    format: Literal[3] = 3
    role: Literal["owner"] = "owner"
    job: JobId
    version: str | None = None
    """The version of vertree that trained it. Formats 1 and 2 had none."""
    owner: Name
    reading: ReadSettings
    settings: UsedSettings | None = None
    """The job's settings, which all its parties agreed on. Formats 1 and 2 had none."""
    join: Join = "inner"
    is_boosted: bool = False
    is_sealed: bool = False
    """Whether only the coordinator has the splits and the leaves."""
    column_names: tuple[str, ...]
    columns: dict[str, UsedColumn]
    profiles: dict[str, ColumnProfile] = {}
    """What the `columns` looked like in training. Format 1 had none."""
    noise: tuple[Alphabet, ...] = ()
    """Of each column that had noise in training, and so has it whenever the model is used."""
    protocol: str | None = None
    """The protocol that trained it, if no other can apply it."""
    trees: tuple[OwnTree, ...]
    """Empty at an owner that does not know its splits."""
    label: LabelPart | None = None

    @property
    def known_names(self) -> tuple[str, ...]:
        """The names of training's columns, with the label and any that were ignored."""
        label = (self.label.name,) if self.label else ()
        return (*self.column_names, *label, *self.reading.ignore)

    @property
    def seed(self) -> int:
        """The seed of the job that trained it, or 0 if that is not on record."""
        return int(getattr(self.settings, "seed", 0))

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_blind = self.is_sealed or (self.protocol is not None and self.label is None)
        if bool(self.trees) == is_blind or (self.is_sealed and self.protocol is None):
            raise ValueError("the trees do not fit the protocol")
        for name, column in self.columns.items():
            if sorted(column.thresholds) != list(column.thresholds):
                raise ValueError(f"the thresholds of {quoted(name)} are out of order")
            if name not in self.column_names or (column.type.kind == "category") != bool(
                column.bins
            ):
                raise ValueError(f"the column {quoted(name)} is unknown, or does not fit its type")
        for tree in self.trees:
            if not is_shape(tree.shape):
                raise ValueError("the shape is not a tree's")
            for node, test in tree.tests.items():
                used = self.columns.get(test.column)
                if (
                    used is None
                    or len(test.branches) != (len(used.bins) + 2 if used.bins else 3)
                    or not 0 <= node < len(tree.shape)
                    or not all(0 <= branch < tree.shape[node] for branch in test.branches)
                ):
                    raise ValueError(f"the test of node {node} does not fit the tree")
        if label := self.label:
            if not label.fits([tree.shape for tree in self.trees]) or self.is_boosted != bool(
                label.scale
            ):
                raise ValueError("the outcomes do not fit the leaves and classes")
            for metrics in label.alone.values():
                _check_metrics(metrics, len(label.classes or ()))
            if told := label.conclusions:
                _check_diagnostics(
                    told.diagnostics, told.scores, len(label.classes or ()), len(self.column_names)
                )
        return self


class NumberedTree(Record):
    """A tree in numbers, node by node as `Node.walk` lists them."""

    shape: tuple[Count, ...]
    splits: tuple[Split | None, ...]
    sums: tuple[tuple[Annotated[int, Field(ge=0, lt=2**63)], ...], ...] = ()
    """A single tree's sums of statistics. A boosted tree's are not kept."""

    @classmethod
    def of(cls, root: Node, with_sums: bool) -> "NumberedTree":
        """List the linked nodes below this root, with or without their sums."""
        nodes = root.walk()
        sums = tuple(tuple(node.sums.tolist()) for node in nodes if with_sums)
        return cls(shape=shape_of(root), splits=tuple(node.split for node in nodes), sums=sums)

    def root(self) -> Node:
        """Link the nodes, and return the root. A boosted tree's nodes get empty sums."""
        by_node = self.sums or [()] * len(self.shape)
        return assemble(self.shape, [np.array(sums, np.int64) for sums in by_node], self.splits)


class CoordinatorPart(Record):
    """The coordinator's model.json."""

    format: Literal[3] = 3
    role: Literal["coordinator"] = "coordinator"
    job: JobId
    version: str | None = None
    """The version of vertree that trained it. Formats 1 and 2 had none."""
    protocol: str | None
    """None for a model that `fit` grew."""
    settings: UsedSettings
    alpha: FiniteFloat | None
    owners: tuple[Name, ...]
    label_owner: int
    column_counts: tuple[Annotated[int, Field(ge=0, le=2**22)], ...]
    target: Target
    trees: Annotated[tuple[NumberedTree, ...], Field(min_length=1)]
    is_sealed: bool = False
    """Whether no owner has any split or leaf."""
    boosting: Boosting | None = None
    """The values of a sealed boosted model. A single tree's follow from its sums."""
    scores: dict[str, Metrics]
    diagnostics: Diagnostics = Diagnostics()
    training_importance: tuple[Annotated[FiniteFloat, Field(ge=0)], ...] = ()
    """Each column's savings on the training rows. Formats 1 and 2 had none."""
    match_rates: dict[Name, Annotated[float, Field(ge=0, le=1)]] = {}
    """By partner, the fraction of the label owner's rows that it had in training or, under an inner
    join, that all had. Formats 1 and 2 had none."""
    overlaps: dict[Name, Annotated[float, Field(ge=0, le=1)]] = {}
    """By partner, the fraction of the label owner's rows that it had, whatever the others had."""
    missing_bins: tuple[Count, ...] = ()
    """Under a left join, each column's bin for missing values. Formats 1 and 2 had none."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        target = self.target
        if len(self.missing_bins) not in (0, sum(self.column_counts)):
            raise ValueError("the missing bins do not fit the columns")
        if not 0 <= self.label_owner < len(self.owners) == len(self.column_counts):
            raise ValueError("the owners do not fit their columns")
        if not all(
            0 < size < 1e100 for size in (*target.weights, target.top, target.row_weight or 1)
        ):
            raise ValueError("the target's weights are impossible")
        if (
            len(self.trees) % outputs_for(target.classes)
            if self.is_boosted
            else len(self.trees) > 1
        ):
            raise ValueError("the number of trees does not fit the learner")
        for tree in self.trees:
            self._check_tree(tree)
        self._check_values()
        _check_diagnostics(self.diagnostics, self.scores, target.classes, sum(self.column_counts))
        return self

    def _check_values(self) -> None:
        shapes = [tree.shape for tree in self.trees]
        if self.boosting:
            fits = (
                self.is_sealed
                and self.is_boosted
                and self.boosting.fits(shapes, self.target.classes)
            )
        else:
            fits = not (self.is_sealed and self.is_boosted)
        if not fits or len(self.training_importance) not in (0, sum(self.column_counts)):
            raise ValueError("the values do not fit the trees")

    def _check_tree(self, tree: NumberedTree) -> None:
        nodes = len(tree.shape)
        columns = sum(self.column_counts)
        if not is_shape(tree.shape) or len(tree.splits) != nodes:
            raise ValueError("the shape and splits are not one tree's")
        for node, (children, split) in enumerate(zip(tree.shape, tree.splits, strict=True)):
            is_possible = (
                split and 0 <= split.route.column < columns and min(split.seen, default=0) >= 0
            )
            if not (is_possible if children else split is None):
                raise ValueError(f"the split of node {node} does not fit the tree")
        if not self.is_boosted and (
            [*map(len, tree.sums)] != [self.objective.width] * nodes
            or not (self.objective.weight(self.sums) > 0).all()
        ):
            raise ValueError("the counts do not fit the nodes and classes")

    @property
    def partners(self) -> tuple[str, ...]:
        """The owners without the label."""
        return tuple(name for owner, name in enumerate(self.owners) if owner != self.label_owner)

    @property
    def is_boosted(self) -> bool:
        """Whether its trees add up. Otherwise it has one."""
        return self.settings.tree.learner == "boost"

    @property
    def loss(self) -> Loss:
        """The loss that a boosted model was trained under."""
        return loss_for(self.target.classes, name=self.settings.tree.loss)

    @property
    def objective(self) -> Impurity:
        """The objective that a single tree was grown under."""
        tree = self.settings.tree
        return self.target.objective(
            tree.criterion or ("gini" if tree.learner == "cart" else "entropy")
        )

    @property
    def sums(self) -> Ints:
        """A single tree's (statistics, nodes) sums, as int64."""
        return np.array(self.trees[0].sums).T

    def same_tree(self, other: "CoordinatorPart") -> bool:
        """Whether both have the same splits and sums, whoever held the columns."""
        return self.trees == other.trees

    def owner_of(self, column: int) -> tuple[str, int]:
        """A column's owner, and its place among that owner's columns."""
        owner = int(np.searchsorted(np.cumsum(self.column_counts), column, side="right"))
        return self.owners[owner], column - sum(self.column_counts[:owner])


def _check_diagnostics(
    diagnostics: Diagnostics, scores: dict[str, Metrics], classes: int, columns: int
) -> None:
    for metrics in (*scores.values(), *diagnostics.alone.values()):
        _check_metrics(metrics, classes)
    profile, measured = diagnostics.profile, diagnostics.most_telling is not None
    if (
        "train" not in scores
        or len(diagnostics.importance) not in (0, columns * measured)
        or not diagnostics.assessments.keys() <= scores.keys() - {"train"}
        or (profile and (len(profile.shares) != len(profile.tops) + 1 or min(profile.shares) < 0))
    ):
        raise ValueError("the diagnostics do not fit the model")


def _check_metrics(metrics: Metrics, classes: int) -> None:
    """`classes` is 0 in regression."""
    if isinstance(metrics, RegressionMetrics):
        fit = not classes
    else:
        fit = all(0 <= number < classes for cell in metrics.confusion for number in cell[:2])
        if isinstance(metrics, WeightedClassMetrics):
            cells = metrics.weighted_confusion
            fit &= all(0 <= number < classes for cell in cells for number in cell[:2])
        fit &= len(metrics.class_aucs) in (0, classes)
    if not fit:
        raise ValueError("the metrics do not fit the classes")

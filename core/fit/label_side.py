"""The label owner's side of one fold, when it may know each row's leaf.

Pooled training and the protocols that show node membership share it. Rows are the job's.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from vertree.core.assessment.savings import node_savings
from vertree.core.assessment.tallies import (
    ClassRows,
    Errors,
    HeldOutTally,
    Strata,
    TrainingTally,
    boosted_said,
    errors_of,
    stratum_sums,
)
from vertree.core.model.parts import Boosting
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold, Use
from vertree.core.prepare.labels import NumberLabels
from vertree.core.prepare.scores import BoostingSetup, boosting_setup
from vertree.core.prepare.targets import Targets, tree_targets
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.gradients import (
    LOG_LOSS,
    dither,
    likeliest_of,
    score_changes,
    sigmoid_tables,
    steps_of,
)
from vertree.core.tree.histogram import Statistics
from vertree.core.tree.metrics import (
    cross_table,
    error_moments,
    step_counts,
)
from vertree.core.tree.objectives import TARGET_TOP, Target
from vertree.core.tree.tree import Shape, children_in, node_sums


@dataclass(frozen=True)
class Scored:
    """Some rows' truth beside what a model says of them."""

    truth: Ints
    """(rows,): a class, or a number as an integer."""
    said: Ints
    """(numbers, rows): as in `ClassRows`, or the predicted integer."""
    classes: int = 0
    leaves: int = 0
    """Of a single tree. A boosted model has 0."""
    origin: float = 0.0
    unit: float = 1 / TARGET_TOP
    """For a number, as in `ErrorSums.of`."""

    def as_training(self) -> TrainingTally:
        """Their tally, if they trained the model."""
        if not self.classes:
            return self._errors(None)
        if self.leaves:
            return cross_table(self.said[0], self.truth, self.leaves, self.classes)
        return step_counts(self.said[1:], self.said[0], self.truth, self.classes)

    def as_held_out(self, subsamples: Ints) -> HeldOutTally:
        """Their tally, if they were held out in these (rows,) subsamples."""
        if not self.classes:
            return self._errors(subsamples)
        return ClassRows.of(self.said, self.truth, subsamples)

    def _errors(self, subsamples: Ints | None) -> Errors:
        (predictions,), scale = self.said, (self.origin, self.unit)
        errors = errors_of(self.truth, predictions, subsamples, *scale)
        if self.leaves:
            return Errors(errors)
        return Errors(errors, Strata.of_scores(stratum_sums(self.truth, predictions), *scale))


class LabelSide(ABC):
    """Gives each tree its targets, and learns from the finished tree."""

    target: Target

    def __init__(self, dataset: Dataset, rows: Ints, uses: Ints) -> None:
        """`rows` holds the job's rows as places in the file, and `uses` covers the whole file."""
        self.dataset, self._rows, self.uses = dataset, rows, uses[rows]
        self.train = np.flatnonzero(self.uses == Use.TRAINING)
        self.held_out = rows_used(self.uses, held_out=True)

    def subsamples(self, fold: Fold) -> Ints:
        """Of the held-out rows."""
        return self.dataset.sampler.subsamples(fold)[self._rows[self.held_out]]

    @abstractmethod
    def next_targets(self) -> Targets:
        """Of the training rows, for the next tree."""


class TreeSide(LabelSide):
    """For a single tree."""

    def __init__(self, dataset: Dataset, rows: Ints, uses: Ints) -> None:
        super().__init__(dataset, rows, uses)
        labels, own_train = dataset.labels, np.flatnonzero(uses == Use.TRAINING)
        assert labels is not None
        self.targets = tree_targets(labels, dataset.table.weights, dataset.usable, own_train).take(
            rows
        )
        assert isinstance(self.targets.target, Target)
        self.target = self.targets.target
        self.exact = labels.integers[rows] if isinstance(labels, NumberLabels) else rows[:0]
        """(rows,): a number's targets, before any rounding to levels."""

    def next_targets(self) -> Targets:
        """There is only one tree."""
        return self.targets.take(self.train)

    def spread(self, rows: Ints) -> float:
        """The sum of these rows' squared distances from their levels, on the scale from 0 to 1."""
        classes, levels = self.targets.classes, self.targets.levels
        if levels is None or classes is None:
            return 0.0
        return error_moments(self.exact[rows], levels[classes[rows]])[-1] / TARGET_TOP**2

    def leaf_sums(self, rows: Ints, leaves: Ints, leaf_count: int) -> Ints:
        """(statistics, leaves), of these rows in these leaves."""
        return self.targets.statistics.take(rows).summed(leaves, leaf_count)

    def scored(self, rows: Ints, leaves: Ints, outcomes: Floats) -> Scored:
        """These rows in these leaves, given the (leaves, outputs) outcomes."""
        if self.target.classes:
            assert self.targets.classes is not None
            truth, said = self.targets.classes[rows], leaves
        else:
            truth, said = self.exact[rows], whole_predictions(outcomes)[leaves]
        return Scored(truth, said[None], self.target.classes, len(outcomes))


def whole_predictions(outcomes: Floats) -> Ints:
    """(leaves,): a regression's (leaves, 1) outcomes, on the scale of its integer targets."""
    return np.asarray(np.rint(outcomes[:, 0] * TARGET_TOP), np.int64)


class Ensemble:
    """The values of a boosted model, as its label owner works them out from each tree's sums."""

    def __init__(self, setup: BoostingSetup, rate: float) -> None:
        self._setup, self._rate = setup, rate
        self._values: list[tuple[int, ...]] = []
        self._savings: list[float] = []
        self._gains: list[tuple[float, ...]] = []

    def __len__(self) -> int:
        return len(self._values)

    def add(self, shape: Shape, leaf_sums: Ints) -> Ints:
        """Take in a tree's (statistics, leaves) sums, and return the (leaves,) changes of score."""
        objective, is_leaf = self._setup.objective, np.array(shape) == 0
        sums = node_sums(shape, leaf_sums)
        values = self.values_of(sums)
        merits = objective.merit(sums)(sums, np.arange(len(shape))).tolist()
        gains = (
            sum(merits[child] for child in children) - own if children else 0.0
            for own, children in zip(merits, children_in(shape), strict=True)
        )
        self._values.append(tuple(values))
        self._gains.append(tuple(gains))
        self._savings.append(float(self.savings(sums)[is_leaf].sum()))
        return np.asarray(np.array(values)[is_leaf])

    def values_of(self, sums: Ints) -> list[int]:
        """The change of score for groups of training rows with these (statistics, groups) sums."""
        setup = self._setup
        return score_changes(sums, setup.objective, self._rate, of_number=not setup.class_count)

    def savings(self, sums: Ints) -> Floats:
        """(nodes,): the last tree's `node_savings`, on rows with these (statistics, nodes) sums."""
        setup = self._setup
        return node_savings(np.array(self._values[-1]), sums, setup.certainty, setup.mean_weight)

    def stored(self, trees: int) -> Boosting:
        """Its first trees."""
        setup = self._setup
        return Boosting(
            base=tuple(setup.base.tolist()),
            values=tuple(self._values[:trees]),
            gains=tuple(self._gains[:trees]),
            savings=tuple(self._savings[:trees]),
            origin=setup.origin,
            unit=setup.unit,
        )


class BoostingSide(LabelSide):
    """For boosting: it keeps every row's scores."""

    def __init__(self, dataset: Dataset, rows: Ints, uses: Ints) -> None:
        super().__init__(dataset, rows, uses)
        self._setup = setup = boosting_setup(dataset, np.flatnonzero(uses == Use.TRAINING)).take(
            rows
        )
        self._training, self._held_out = setup.take(self.train), setup.take(self.held_out)
        self.held_out_savings: list[Floats] = []
        """Each tree's `node_savings`."""
        self.target = Target(
            (1.0,) * setup.class_count, weighs_classes=dataset.settings.tree.weighs_classes
        )
        self.ensemble = Ensemble(setup, BoostOptions.of(dataset.settings.tree).learning_rate)
        # Without early stopping, the scores that count are always the latest.
        self._scores = self._kept_scores = setup.base[:, None].repeat(len(rows), axis=1)
        self._lowest_loss: int | None = None

    def next_targets(self) -> Targets:
        """w·g and w·h, for the next output."""
        self._statistics = self._statistics_of(self._training, self.train)
        return Targets(self._training.objective, self._statistics)

    def add(self, shape: Shape, leaves: Ints) -> None:
        """Take in the tree that was grown on the last targets, with every row's leaf."""
        output = len(self.ensemble) % len(self._scores)
        sums = self._statistics.summed(leaves[self.train], list(shape).count(0))
        held_out = self._statistics_of(self._held_out, self.held_out)
        self._scores[output] += self.ensemble.add(shape, sums)[leaves]
        if self.dataset.holds_out or self.dataset.settings.folds:
            sums = held_out.summed(leaves[self.held_out], list(shape).count(0))
            self.held_out_savings.append(self.ensemble.savings(node_sums(shape, sums)))

    def improved(self) -> bool:
        """After a round: whether the loss on the rows set aside is the lowest so far."""
        aside = np.flatnonzero(self.uses == Use.SET_ASIDE)
        setup, scores = self._setup.take(aside), self._scores[:, aside]
        if setup.class_count:
            losses = LOG_LOSS[steps_of(scores), (setup.goals > 0).astype(int)].sum(axis=0)
        else:
            losses = (((scores[0] + 128) >> 8) - setup.goals[0]).astype(object) ** 2
        loss = int((losses * setup.weights).sum())
        if self._lowest_loss is not None and loss >= self._lowest_loss:
            return False
        self._lowest_loss, self._kept_scores = loss, self._scores.copy()
        return True

    def scored(self, rows: Ints) -> Scored:
        """These rows, under the rounds that are kept."""
        setup, scores, truth = self._setup, self._kept_scores[:, rows], self._setup.truth[rows]
        if classes := setup.class_count:
            said = boosted_said(likeliest_of(scores, classes), scores, classes)
            return Scored(truth, said, classes)
        return Scored(truth, scores, origin=setup.origin, unit=setup.unit)

    def _statistics_of(self, setup: BoostingSetup, rows: Ints) -> Statistics:
        """For the next tree, of these rows, to which `setup` has been cut down."""
        round_number, output = divmod(len(self.ensemble), len(self._scores))
        scores = self._scores[output, rows]
        if setup.class_count:
            table = sigmoid_tables(setup.certainty).take(steps_of(scores), axis=1)
            amounts = (table + dither(setup.lots, round_number)) >> 8
        else:
            amounts = np.stack([(scores + 128) >> 8, np.ones_like(scores)])
        amounts[0] -= setup.goals[output]
        return Statistics(amounts * setup.weights, counted=setup.objective.is_weighted)


def label_side(
    dataset: Dataset, fold: Fold, rows: Ints, uses: Ints | None = None
) -> TreeSide | BoostingSide:
    """For the learner in the dataset's settings. `uses` overrules the fold's own division."""
    kind = BoostingSide if dataset.settings.tree.is_boosting else TreeSide
    return kind(dataset, rows, dataset.sampler.uses(fold) if uses is None else uses)


def rows_used(uses: Ints, held_out: bool) -> Ints:
    """The held-out rows, or else the training rows with any that were set aside."""
    return np.flatnonzero(
        uses == Use.HELD_OUT if held_out else np.isin(uses, (Use.TRAINING, Use.SET_ASIDE))
    )

"""What boosting minimises. core/protocols/mpc/losses.py has each loss's twin on masked values.

Everything here is in the integers of core/tree/gradients.py, so that the twins can agree exactly.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from vertree.core.system.arrays import Floats, Ints
from vertree.core.tree import poisson
from vertree.core.tree.gradients import (
    DEVIATION,
    DITHER_BITS,
    EXTRA_BITS,
    LOG_LOSS,
    ONE,
    STEP_BITS,
    STEPS,
    certainty_for,
    dither,
    normalised,
    outputs_for,
    probabilities_of,
    sigmoid_tables,
    steps_of,
    without_extra_bits,
)
from vertree.core.tree.objectives import TARGET_TOP
from vertree.core.tree.softmax import against_rivals

LossName = Literal["logistic", "softmax", "squared", "poisson"]


@dataclass(frozen=True)
class Start:
    """Where boosting starts from, and where it is to go."""

    base: Ints
    """(outputs,): every row's first scores."""
    goals: Ints
    """(outputs, rows): what each row's gradient is measured from."""
    truth: Ints
    """(rows,): what the metrics compare with. That is a row's class, or its target as a score.
    For a count it is (rows, 2), the amounts of core/tree/poisson.py."""
    origin: float = 0.0
    unit: float = 1.0
    """For a number: a score F stands for `origin + unit·F` on the target's scale from 0 to 1.
    For a count, that is the logarithm of its rate on that scale."""
    offsets: Ints | None = None
    """For a count: the (rows,) offsets, which the loss needs added to the scores."""

    def take(self, rows: Ints) -> "Start":
        """Return the same constants, with the arrays cut down to these rows."""
        offsets = None if self.offsets is None else self.offsets[rows]
        return replace(self, goals=self.goals[:, rows], truth=self.truth[rows], offsets=offsets)

    def with_offsets(self, scores: Ints) -> Ints:
        """Add any offsets to the (outputs, rows) scores."""
        return scores if self.offsets is None else scores + self.offsets


class Loss(ABC):
    """One loss, for one label. The rest of boosting knows a loss only through this class."""

    name: ClassVar[LossName]
    one: ClassVar[int]
    """The score that stands for 1 on the scale of the link."""
    newton_step: ClassVar[int]
    """The change of score that a group of rows asks for if its −G / H is 1."""
    largest_grade: ClassVar[int]
    """The largest leaf that training makes, which is a power of 2."""
    largest_leaf: ClassVar[int]
    """No stored leaf or starting score is larger, which keeps the scores in their ring."""
    has_even_curvature: ClassVar[bool]
    """Whether h is always 1, so that without weights H counts the rows."""
    rounds_at_random: ClassVar[bool]
    """Whether `derivatives` needs the rows' lots."""

    classes: int
    """The number of classes, which is 0 for a number."""
    row_curvature: int
    """The greatest h that a row can have."""
    unit_curvature: int
    """The h that stands for a second derivative of 1."""
    goal_step: int
    """Every goal is a multiple of this."""
    default_l2: float
    saving_scale: int
    """What H·v² must be divided by, for a change of score v, to be in the units of the loss."""

    @property
    def outputs(self) -> int:
        """The number of scores that a row has, and so of trees in a round."""
        return outputs_for(self.classes)

    def needs_count(self, is_weighted: bool) -> bool:
        """Say whether a count must follow G and H, since H does not count the rows."""
        return is_weighted or not self.has_even_curvature

    def margins(self, scores: Ints) -> Ints:
        """Turn (outputs, rows) scores into *margins*, from which each output goes on by itself."""
        return scores

    def units_at(self, start: Start) -> Ints | int:
        """Say how many times each of the (rows,) counts in a category's mean goal, at the start."""
        return 1

    @abstractmethod
    def start(self, targets: Ints, exact: Ints, weights: Ints, train: Ints) -> Start:
        """Work out the constants from the rows in `train`. The other arguments cover all rows.

        `targets` are the classes or integers to train on, and `exact` those to be measured against.
        """

    @abstractmethod
    def derivatives(self, margins: Ints, goals: Ints, lots: Ints, round_number: int) -> Ints:
        """Return (2, rows) g and h, from one output's (rows,) margins and goals."""

    @abstractmethod
    def of_rows(self, scores: Ints, goals: Ints) -> Ints:
        """Return each row's loss, from (outputs, rows) scores and goals, for early stopping."""

    @abstractmethod
    def mean_gradient_bound(self, rounds: int) -> int:
        """Bound the training rows' weighted mean of |g|, in any of this many rounds."""

    @abstractmethod
    def expectation(self, margins: Floats) -> tuple[Floats, Floats]:
        """Return the mean goals that these margins predict, in `goal_step`s, and the curvatures.

        The margins are on the scale of the link.
        """

    @abstractmethod
    def link(self, scores: Ints) -> Floats:
        """Turn (outputs, rows) scores into (rows, classes) probabilities or (rows, 1) numbers.

        The numbers are in the `unit` of `Start`, and count from its `origin`.
        """


class LogisticLoss(Loss):
    """Two classes. A score is a log-odds, g is Q·(s − y) and h 4·Q·s·(1 − s).

    A stored model of format 2 also has it for more classes, with each against the rest.
    """

    name: ClassVar[LossName] = "logistic"
    one = ONE
    newton_step = 4 * ONE
    # Far from a group's rate, Newton's step overshoots it, and could swing to and fro for ever.
    largest_grade = 4 * ONE
    largest_leaf = 16 * ONE
    has_even_curvature = False
    rounds_at_random = True

    def __init__(self, classes: int, rows: int) -> None:
        """The label owner's number of `rows` sets Q, the integer for a probability of 1."""
        self.classes = classes
        self.certainty = certainty_for(rows)
        self.row_curvature = self.certainty
        self.goal_step = self.certainty
        self.unit_curvature = self.newton_step // ONE * self.certainty
        self.default_l2 = 0.5 if classes > 2 else 10
        self.saving_scale = 2 * self.newton_step * self.certainty * ONE

    def start(self, targets: Ints, exact: Ints, weights: Ints, train: Ints) -> Start:
        """Each output starts at its class's rate. Of two classes, the second has the output."""
        scored = np.arange(self.classes)[-self.outputs :]
        sizes = np.bincount(targets[train], weights[train], self.classes)
        base = [self._base(float(sizes[number]), float(sizes.sum())) for number in scored]
        goals = self.certainty * (targets == scored[:, None]).astype(np.int16)
        return Start(np.array(base), goals, exact)

    def derivatives(self, margins: Ints, goals: Ints, lots: Ints, round_number: int) -> Ints:
        """Both come from tables, and are rounded at random."""
        precise = sigmoid_tables(self.certainty).take(steps_of(margins), axis=1)
        derivatives = (precise + dither(lots, round_number)) >> DITHER_BITS
        derivatives[0] -= goals
        return np.asarray(derivatives)

    def of_rows(self, scores: Ints, goals: Ints) -> Ints:
        """Each output's log loss comes from a table, and they are added up."""
        steps = steps_of(self.margins(scores))
        return np.asarray(LOG_LOSS[steps, (goals > 0).astype(int)].sum(axis=0))

    def mean_gradient_bound(self, rounds: int) -> int:
        """No row's |g| is above Q."""
        return self.certainty

    def expectation(self, margins: Floats) -> tuple[Floats, Floats]:
        """The mean is the sigmoid."""
        probabilities = 1 / (1 + np.exp(-margins))
        return probabilities, probabilities * (1 - probabilities)

    def link(self, scores: Ints) -> Floats:
        """The classes' sigmoids are scaled to add up to 1."""
        if self.classes == 2:
            return probabilities_of(scores[0])
        return normalised(-np.logaddexp(0, -scores.T / ONE))

    def _base(self, part: float, whole: float) -> int:
        return _log_ratio(part, whole - part)


class SoftmaxLoss(LogisticLoss):
    """Three or more classes. A margin is a class's log-odds against its rivals."""

    name = "softmax"
    # All classes step at once, and one's fall is another's rise. So each takes ¾ of its own step.
    newton_step = 3 * ONE

    def margins(self, scores: Ints) -> Ints:
        """core/tree/softmax.py says how."""
        return against_rivals(scores)

    def link(self, scores: Ints) -> Floats:
        """The probabilities are the exact softmax."""
        return normalised(scores.T / ONE)

    def _base(self, part: float, whole: float) -> int:
        return _log_ratio(part, whole)


class SquaredLoss(Loss):
    """A number, standardised. g is the error without the score's extra bits, and h is 1."""

    name = "squared"
    one = DEVIATION
    newton_step = 2**EXTRA_BITS
    largest_grade = largest_leaf = 512 * DEVIATION
    has_even_curvature = True
    rounds_at_random = False

    classes = 0
    row_curvature = 1
    unit_curvature = 1
    goal_step = 1
    default_l2 = 10
    saving_scale = DEVIATION**2

    _FARTHEST_GOAL = 2**12
    """In a gradient, a held-out target counts as at most so many deviations from the mean."""
    _FARTHEST_TRUTH = 2**21
    """In the metrics, it counts as at most so many."""

    def start(self, targets: Ints, exact: Ints, weights: Ints, train: Ints) -> Start:
        """Targets are measured from their mean, in standard deviations, so scores start at 0."""
        # Sums that are exactly rounded do not depend on the order of the rows.
        proportions = weights[train] / weights[train].sum()
        mean = math.fsum(proportions * targets[train])
        deviation = math.sqrt(math.fsum(proportions * (targets[train] - mean) ** 2))
        if deviation <= 1e-3:  # The target is constant, and any scale will do.
            deviation = float(TARGET_TOP)

        def standardised(integers: Ints, one: int, farthest: int) -> Ints:
            deviations = np.clip((integers - mean) / deviation, -farthest, farthest)
            return np.asarray(np.floor(deviations * one + 0.5), np.int64)

        return Start(
            base=np.zeros(1, np.int64),
            goals=standardised(targets, DEVIATION >> EXTRA_BITS, self._FARTHEST_GOAL)[None],
            truth=standardised(exact, DEVIATION, self._FARTHEST_TRUTH),
            origin=mean / TARGET_TOP,
            unit=deviation / DEVIATION / TARGET_TOP,
        )

    def derivatives(self, margins: Ints, goals: Ints, lots: Ints, round_number: int) -> Ints:
        """Nothing is rounded at random, since no gradient is systematically small."""
        return np.stack([without_extra_bits(margins) - goals, np.ones_like(margins)])

    def of_rows(self, scores: Ints, goals: Ints) -> Ints:
        """The squared errors are Python's integers, since their weighted sum may pass 64 bits."""
        return np.asarray((without_extra_bits(scores[0]) - goals[0]).astype(object) ** 2)

    def mean_gradient_bound(self, rounds: int) -> int:
        """The root mean squared error bounds it, and is doubled for a margin.

        That error starts at one deviation, and only rounding can raise it, by 1 in each round.
        """
        return 2 * ((DEVIATION >> EXTRA_BITS) + rounds)

    def expectation(self, margins: Floats) -> tuple[Floats, Floats]:
        """The mean is the margin itself."""
        return margins * (DEVIATION >> EXTRA_BITS), np.ones_like(margins)

    def link(self, scores: Ints) -> Floats:
        """The score is the prediction."""
        return scores.T.astype(float)


class PoissonLoss(Loss):
    """A count y with the expectation μ. g is Q·(μ − y), and h is Q·μ.

    core/tree/poisson.py says how a score gives μ. Q stands for 1 on the counts' scale.
    """

    name = "poisson"
    one = ONE
    newton_step = ONE
    # Newton's step for a group with many times its expected count would overshoot by far.
    largest_grade = ONE
    largest_leaf = 16 * ONE
    has_even_curvature = False
    rounds_at_random = False

    classes = 0
    goal_step = 1
    default_l2 = 10

    SPARE_BITS: ClassVar = 16
    """The product of the two tables has so many more bits than the gradients."""
    _LOWEST_RATE = 1e-9
    """On the rates' scale, the start for training rows whose counts are all 0."""

    def __init__(self, rows: int) -> None:
        """More of the label owner's `rows` get a smaller Q, so that weighted sums fit a word."""
        self._bits = min(max(41 - rows.bit_length(), 16), 25)
        self.exponential = poisson.Exponential(self._bits + 2, self.SPARE_BITS - 2)
        self.unit_curvature = 1 << self._bits
        self.row_curvature = self.unit_curvature << poisson.HEADROOM_BITS
        self.saving_scale = self.unit_curvature * ONE**2

    def units_at(self, start: Start) -> Ints:
        """A row counts by its expected count, so a mean goal is actual over expected."""
        return self._expected(self._steps(start.with_offsets(start.base)))

    def start(self, targets: Ints, exact: Ints, weights: Ints, train: Ints) -> Start:
        """Scores start at 0, which is the training rows' rate. Targets are (rows, 2) amounts."""
        counts, exposures = map(math.fsum, exact[train].T * weights[train].astype(float))
        origin = math.log(max(counts / exposures, self._LOWEST_RATE))
        dropped = poisson.AMOUNT_BITS - self._bits
        return Start(
            base=np.zeros(1, np.int64),
            goals=(targets[None, :, 0] + (1 << dropped - 1)) >> dropped,
            truth=exact,
            origin=origin,
            unit=1 / ONE,
            offsets=poisson.offsets_of(exact, origin),
        )

    def derivatives(self, margins: Ints, goals: Ints, lots: Ints, round_number: int) -> Ints:
        """The margins include the offsets."""
        expected = self._expected(self._steps(margins))
        return np.stack([expected - goals, expected])

    def of_rows(self, scores: Ints, goals: Ints) -> Ints:
        """That is μ − y·ln μ, in Python's integers. The scores include the offsets."""
        steps = self._steps(scores[0])
        expected = self._expected(steps) << poisson.LOG_BITS
        return np.asarray(expected - goals[0] * poisson.logarithms_of(steps), object)

    def mean_gradient_bound(self, rounds: int) -> int:
        """No row's |g| is above the largest h."""
        return self.row_curvature

    def expectation(self, margins: Floats) -> tuple[Floats, Floats]:
        """The mean is the exponential, for each of `units_at`, of which Q make a curvature of 1."""
        means = np.exp(margins)
        return means, means / self.unit_curvature

    def link(self, scores: Ints) -> Floats:
        """The score is the logarithm of the prediction."""
        return scores.T.astype(float)

    def _steps(self, margins: Ints) -> Ints:
        return poisson.count_steps(poisson.within_tables(margins))

    def _expected(self, steps: Ints) -> Ints:
        return (self.exponential.of(steps) + (1 << self.SPARE_BITS - 1)) >> self.SPARE_BITS


def loss_for(classes: int, rows: int = 0, name: LossName | None = None) -> Loss:
    """Pick the loss for a label with this many classes, or 0 for a number.

    Only training needs the label owner's number of `rows`. A `name` picks another than the default.
    """
    if name == PoissonLoss.name:
        return PoissonLoss(rows)
    if not classes:
        return SquaredLoss()
    is_softmax = classes > 2 and name != LogisticLoss.name
    return (SoftmaxLoss if is_softmax else LogisticLoss)(classes, rows)


def _log_ratio(above: float, below: float) -> int:
    """Return a score within the tables' range, even for a class that has no rows, or all."""
    limit = STEPS // 2 << STEP_BITS
    if not (above and below):
        return limit if above else -limit
    return min(max(round(ONE * math.log(above / below)), -limit), limit)

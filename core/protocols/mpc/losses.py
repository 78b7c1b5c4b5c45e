"""The losses of core/tree/losses.py, on masked scores. Each gives its twin's integers exactly."""

from abc import ABC, abstractmethod
from functools import cache, cached_property
from typing import ClassVar

import numpy as np

from vertree.core.crypto.masked.bits import as_number, from_digits, times_bit
from vertree.core.crypto.masked.comparison import is_negative, shift_right, widened
from vertree.core.crypto.masked.lookup import (
    BitTables,
    WordTables,
    look_up,
    look_up_chosen,
    look_up_signed,
)
from vertree.core.crypto.masked.private import AtLabelOwner
from vertree.core.crypto.masked.rings import WORD16, WORD32, WORD64, Ring
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.prepare.scores import BoostingSetup
from vertree.core.protocols.mpc.poisson import (
    count_steps,
    expected_counts,
    logarithms_of,
    within_tables,
)
from vertree.core.protocols.mpc.scores import ScoreRange
from vertree.core.system.arrays import Ints
from vertree.core.tree.gradients import (
    DITHER_BITS,
    EXTRA_BITS,
    LOG_LOSS,
    STEPS,
    dither,
    sigmoid_tables,
)
from vertree.core.tree.losses import LogisticLoss, Loss, PoissonLoss, SoftmaxLoss, SquaredLoss
from vertree.core.tree.poisson import LOG_BITS
from vertree.core.tree.softmax import COARSE_BITS, REACH, SOFTPLUS, rivals_of

Rows = slice | Ints
_ALL = slice(None)

_LOSS_BITS = int(LOG_LOSS.max()).bit_length()
_SOFTPLUS_TABLES = BitTables.of_numbers(SOFTPLUS, int(SOFTPLUS.max()).bit_length())


class MaskedLoss(ABC):
    """One loss, for one fold's rows."""

    row_loss_bound: ClassVar[int]
    """A bound on one row's loss in one output."""
    has_bounded_gradients: ClassVar[bool]
    """Whether `Loss.mean_gradient_bound` holds for every row, and so for those held out too."""

    def __init__(
        self, loss: Loss, range: ScoreRange, goals: Masked, setup: AtLabelOwner[BoostingSetup]
    ) -> None:
        """`goals` are the setup's (outputs, rows), in the ring that the derivatives are to have."""
        self._loss = loss
        self._range = range
        self._goals = goals
        self._setup = setup

    @abstractmethod
    def derivatives(self, scores: Masked, round_number: int, rows: Rows = _ALL) -> Masked:
        """Return (outputs, 2, rows) g and h, or (outputs, 1, rows) g if h is always 1.

        Of all the (outputs, rows) `scores`, only those of the `rows` that are named count.
        """

    @abstractmethod
    def of_rows(self, scores: Masked, ring: Ring) -> Shares:
        """Return each row's loss in `ring`, from the (outputs, rows) scores."""


class MaskedLogisticLoss(MaskedLoss):
    """The sigmoid and the log loss are look-ups in tables."""

    row_loss_bound = 2**_LOSS_BITS
    has_bounded_gradients = True

    def derivatives(self, scores: Masked, round_number: int, rows: Rows = _ALL) -> Masked:
        """A rounded entry is a table's high bits, plus the carry from its low bits and the dither.

        The carry comes from one of many tables, which the label owner picks by the row's dither.
        """
        scores = scores[:, rows]
        outputs = len(scores)
        sigmoid = _sigmoid_parts(self._loss.row_curvature, self._goals.ring)
        picks = self._setup.map(
            lambda setup: np.tile(
                sigmoid.carries_for(dither(setup.lots[rows], round_number)), outputs
            )
        )
        steps = self._range.steps(self._margins(scores)).reshape(-1)
        signed_high, sign = look_up_signed(steps, sigmoid.high)
        high = signed_high.masked() * sign
        carry = look_up_chosen(steps, sigmoid.carries, 2, picks).masked()
        entries = (high + as_number(carry, high.ring)).masked()
        probability, curvature = entries.reshape(2, outputs, -1)
        return stack([probability - self._goals[:, rows], curvature], axis=1)

    def of_rows(self, scores: Masked, ring: Ring) -> Shares:
        """The label owner picks the tables for a row with the class, or those for one without."""
        bits = np.arange(_LOSS_BITS)
        picks = self._setup.map(
            lambda setup: _LOSS_BITS * (setup.start.goals.ravel() > 0) + bits[:, None]
        )
        steps = self._range.steps(self._margins(scores)).reshape(-1)
        digits = look_up_chosen(steps, _log_loss_bits(), _LOSS_BITS, picks).masked()
        return from_digits(digits, ring, 1 << bits).reshape(*scores.shape).sum(axis=0)

    def _margins(self, scores: Masked) -> Masked:
        return scores


class MaskedSoftmaxLoss(MaskedLogisticLoss):
    """It goes on from the log-odds of core/tree/softmax.py.

    A grade is at most a quarter of `largest_leaf`, so those stay within the scores' range too.
    """

    def _margins(self, scores: Masked) -> Masked:
        steps = shift_right(widened(scores, WORD64), COARSE_BITS, WORD32).masked()
        rivals = widened(rivals_of(steps, self._log_add, concatenate), scores.ring)
        return (scores - rivals.times(2**COARSE_BITS)).plus(-(2 ** (COARSE_BITS - 1)))

    def _log_add(self, first: Masked, second: Masked) -> Masked:
        place = first - second + REACH
        to_the_ends = stack([place, -place + (len(SOFTPLUS) - 1)])
        is_beyond = is_negative(to_the_ends, self._range.bound >> COARSE_BITS)
        below, above = times_bit(is_beyond, to_the_ends)
        digits = look_up((place.shares() - below + above).masked().reshape(-1), _SOFTPLUS_TABLES)
        softplus = from_digits(digits.masked(), WORD32, 1 << np.arange(len(digits)))
        total: Shares = second.shares() + softplus.reshape(*place.shape) - above
        return total.masked()


class MaskedSquaredLoss(MaskedLoss):
    """An error is a shift and a subtraction. It must fit 30 bits, to be widened from `WORD32`."""

    row_loss_bound = 2**60
    has_bounded_gradients = False

    def derivatives(self, scores: Masked, round_number: int, rows: Rows = _ALL) -> Masked:
        """Only g is given, since h is 1."""
        goals = self._goals[:, rows]
        return (widened(self._rounded(scores[:, rows]), goals.ring) - goals)[:, None]

    def of_rows(self, scores: Masked, ring: Ring) -> Shares:
        """The errors are squared in `ring`."""
        errors = widened(self._rounded(scores[0]) - self._goals[0].narrowed(WORD32), ring)
        return errors * errors

    def _rounded(self, scores: Masked) -> Masked:
        assert scores.ring is WORD64 and (self._range.bound + 2**30) >> EXTRA_BITS < 2**30
        return shift_right(scores + 2 ** (EXTRA_BITS - 1), EXTRA_BITS, WORD32).masked()


class MaskedPoissonLoss(MaskedLoss):
    """The label owner deals the rows' offsets once, and the exponential is two look-ups."""

    row_loss_bound = 2**43
    has_bounded_gradients = True

    def __init__(
        self, loss: Loss, range: ScoreRange, goals: Masked, setup: AtLabelOwner[BoostingSetup]
    ) -> None:
        assert isinstance(loss, PoissonLoss) and goals.ring is WORD64
        super().__init__(loss, range, goals, setup)
        self._exponential = loss.exponential
        offsets = setup.map(lambda setup: setup.start.with_offsets(np.zeros(1, np.int64)))
        self._offsets = Masked.from_label_owner(goals.party, WORD64, goals.shape[1:], offsets)

    def derivatives(self, scores: Masked, round_number: int, rows: Rows = _ALL) -> Masked:
        """h is the expected count, and g is that less the goal."""
        expected = self._expected(self._steps(scores, rows))
        return stack([expected - self._goals[0][rows], expected])[None]

    def of_rows(self, scores: Masked, ring: Ring) -> Shares:
        """The logarithm of an expected count is its step, so it takes no look-up."""
        steps = self._steps(scores, _ALL)
        products = (self._goals[0] * logarithms_of(steps)).masked()
        return widened(self._expected(steps).times(2**LOG_BITS) - products, ring).shares()

    def _steps(self, scores: Masked, rows: Rows) -> Masked:
        return count_steps(within_tables(scores[0][rows] + self._offsets[rows]))

    def _expected(self, steps: Masked) -> Masked:
        spare = PoissonLoss.SPARE_BITS
        precise = expected_counts(steps, self._exponential).masked() + 2 ** (spare - 1)
        return widened(shift_right(precise, spare, WORD32).masked(), WORD64)


MASKED_LOSSES: dict[str, type[MaskedLoss]] = {
    LogisticLoss.name: MaskedLogisticLoss,
    SoftmaxLoss.name: MaskedSoftmaxLoss,
    SquaredLoss.name: MaskedSquaredLoss,
    PoissonLoss.name: MaskedPoissonLoss,
}


class _SigmoidParts:
    """The tables of the probability and then of the curvature, as the look-ups take them."""

    def __init__(self, certainty: int, ring: Ring) -> None:
        high, low = np.divmod(sigmoid_tables(certainty), 2**DITHER_BITS)
        self.high = WordTables(high, ring, WORD16)
        # A step carries from some dither on. Dithers that reach the same steps share a table.
        needed = 2**DITHER_BITS - low
        self._dithers = np.sort(np.hstack([[[0], [0]], needed]))
        self.carries = BitTables((self._dithers[..., None] >= needed[:, None]).reshape(-1, STEPS))

    def carries_for(self, dithers: Ints) -> Ints:
        """Return the (2, rows) numbers of the tables in `carries` that these dithers pick."""
        return self._carries_by_dither.take(dithers, axis=0).T.astype(np.intp)

    @cached_property
    def _carries_by_dither(self) -> Ints:
        runs = np.diff(self._dithers, append=2**DITHER_BITS)
        numbers = np.arange(runs.size, dtype=np.uint16).repeat(runs.ravel())
        return np.ascontiguousarray(numbers.reshape(2, -1).T)


_sigmoid_parts = cache(_SigmoidParts)


@cache
def _log_loss_bits() -> BitTables:
    return BitTables.of_numbers(LOG_LOSS.T, _LOSS_BITS)

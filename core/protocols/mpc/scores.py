"""Boosted scores under masks: their ring, and their steps and verdicts."""

import numpy as np

from vertree.core.crypto.masked.bits import as_number, times_bit
from vertree.core.crypto.masked.comparison import is_negative, shift_right, widened
from vertree.core.crypto.masked.knockout import first_greatest_of
from vertree.core.crypto.masked.rings import WORD16, WORD32, WORD64
from vertree.core.crypto.masked.values import Masked, stack
from vertree.core.tree.gradients import STEP_BITS, STEPS
from vertree.core.tree.losses import Loss


class ScoreRange:
    """How far the scores of a model of this many rounds can reach, and so their ring.

    The methods are those of core/tree/gradients.py, on masked scores.
    """

    def __init__(self, loss: Loss, rounds: int) -> None:
        self.classes = loss.classes
        self.bound = loss.largest_leaf * (rounds + 2)
        """No score is as large. The starting score takes less than one further leaf would."""
        is_short = self.classes and self.bound >> STEP_BITS < 2**15
        self.ring = WORD32 if is_short else WORD64
        self._step_ring = WORD16 if is_short else WORD32

    def steps(self, scores: Masked) -> Masked:
        """Find each log-odds' place in the tables, by a shift and then a clamp at both ends."""
        steps = (shift_right(scores, STEP_BITS, self._step_ring) + STEPS // 2).masked()
        to_the_ends = stack([steps, -steps + (STEPS - 1)])
        beyond = times_bit(is_negative(to_the_ends, self.bound >> STEP_BITS), to_the_ends)
        return (steps.shares() - beyond[0] + beyond[1]).masked()

    def verdicts(self, scores: Masked, least: Masked | int = 1) -> Masked:
        """Pick each row's likeliest class from (outputs, rows) scores, as (rows,) `WORD32`.

        Of two classes, the second is picked from the `least` score on.
        """
        if self.classes == 1:
            return Masked.public(scores.party, WORD32, np.zeros(scores.shape[1], int))
        if self.classes == 2:
            is_first = is_negative(scores[0] - least, 2 * self.bound)
            return as_number(~is_first, WORD32).masked()
        return first_greatest_of(scores.transpose(1, 0), 2 * self.bound, WORD32)

    def groups(self, scores: Masked, verdicts: Masked) -> Masked:
        """Find each row's group in a table of steps, as `step_group_of` does, in `WORD32`."""
        if self.classes != 2:
            return verdicts
        return verdicts.times(STEPS) + widened(self.steps(scores[0]), WORD32)

"""Boosting's arithmetic on masked scores. core/tree/gradients.py is the same in the clear."""

from functools import cache

import numpy as np

from vertree.core.crypto.masked.bits import as_number, times_bit, weighted_sum
from vertree.core.crypto.masked.comparison import is_negative, shift_right, widened
from vertree.core.crypto.masked.knockout import first_greatest_of
from vertree.core.crypto.masked.lookup import BitTables, look_up, look_up_chosen
from vertree.core.crypto.masked.rings import WORD16, WORD32, WORD64, Ring
from vertree.core.crypto.masked.values import Masked, Shares, concatenate, stack
from vertree.core.system.arrays import Ints
from vertree.core.tree.gradients import LARGEST_LEAF, LOG_LOSS, STEP_BITS, STEPS, sigmoid_tables

_LOSS_BITS = int(LOG_LOSS.max()).bit_length()


class ScoreRange:
    """How far the scores of a model of this many rounds can reach, and so their ring."""

    def __init__(self, classes: int, rounds: int) -> None:
        self.classes = classes
        self.bound = LARGEST_LEAF["log-odds" if classes else "number"] * (rounds + 2)
        # A number's errors, without their 8 extra bits, are widened from 32-bit words.
        assert classes or (self.bound + 2**30) >> 8 < 2**30
        is_short = classes and self.bound >> STEP_BITS < 2**15
        self.ring, self._step_ring = (WORD32, WORD16) if is_short else (WORD64, WORD32)

    def steps(self, scores: Masked) -> Masked:
        """Each log-odds' place in the tables: a shift, and a clamp."""
        steps = (shift_right(scores, STEP_BITS, self._step_ring) + STEPS // 2).masked()
        to_the_ends = stack([steps, -steps + (STEPS - 1)])
        beyond = times_bit(is_negative(to_the_ends, self.bound >> STEP_BITS), to_the_ends)
        return (steps.shares() - beyond[0] + beyond[1]).masked()

    def verdicts(self, scores: Masked, least: Masked | int = 1) -> Masked:
        """(rows,) `WORD32`: the likeliest class. Of two, the second from the `least` score on."""
        if self.classes == 1:
            return Masked.public(scores.party, WORD32, np.zeros(scores.shape[1], int))
        if self.classes == 2:
            is_first = is_negative(scores[0] - least, 2 * self.bound)
            return as_number(~is_first, WORD32).masked()
        return first_greatest_of(scores.transpose(1, 0), 2 * self.bound, WORD32)

    def groups(self, scores: Masked, verdicts: Masked) -> Masked:
        """(rows,) `WORD32`, as in `step_group_of`."""
        if self.classes != 2:
            return verdicts
        return verdicts.times(STEPS) + widened(self.steps(scores[0]), WORD32)


def sigmoid(steps: Masked, certainty: int, dither: Ints, ring: Ring) -> Masked:
    """(2, rows): both sigmoid tables at these (rows,) steps, plus the dealer's `dither`, over 256.

    That is a table's high bits, plus the carry from its low byte. The carry comes from one of 256
    tables, which the dealer picks by the dither.
    """
    high, carries, bits = _sigmoid_tables(certainty)
    carry = look_up_chosen(steps, carries, 2, lambda: dither + np.array([[0], [256]]))
    flags = concatenate(
        [look_up(steps, high).reshape(2, bits, -1), carry[:, None]], axis=1
    ).masked()
    powers = np.append(1 << np.arange(bits), 1)
    return weighted_sum(flags.transpose(1, 0, 2), ring, lambda: powers).masked()


def log_losses(steps: Masked, has_class: Ints, ring: Ring) -> Shares:
    """(rows,): `LOG_LOSS` at these (rows,) steps. Only the dealer knows who `has_class`."""
    places = np.arange(_LOSS_BITS)
    flags = look_up_chosen(
        steps, _loss_tables(), _LOSS_BITS, lambda: _LOSS_BITS * has_class + places[:, None]
    )
    return weighted_sum(flags.masked(), ring, lambda: 1 << places)


def rounded(scores: Masked) -> Masked:
    """A number's scores without their 8 extra bits, in `WORD32`."""
    return shift_right(scores + 128, 8, WORD32).masked()


@cache
def _sigmoid_tables(certainty: int) -> tuple[BitTables, BitTables, int]:
    high, low = np.divmod(sigmoid_tables(certainty), 256)
    bits = int(high.max()).bit_length()
    carries = (low[:, None] + np.arange(256)[:, None]) >> 8
    return BitTables.of_numbers(high, bits), BitTables(carries.reshape(-1, STEPS)), bits


@cache
def _loss_tables() -> BitTables:
    return BitTables.of_numbers(LOG_LOSS.T, _LOSS_BITS)

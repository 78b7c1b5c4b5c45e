"""The softmax of three or more classes, as each class's log-odds against all its rivals.

That log-odds is Fₖ − ln Σⱼ exp Fⱼ, over the other classes j. The sigmoid's tables then give the
probability, as precisely near 1 as near 0. The sums stay in the logarithm throughout, where adding
two terms is one look-up, so core/protocols/mpc/losses.py can do the same under masks.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from vertree.core.system.arrays import Ints
from vertree.core.tree.gradients import ONE

COARSE_BITS = 11
"""The rivals' scores are added up without so many low bits, in steps of 1/32."""
REACH = 128
"""Of two terms that lie this many steps apart, the smaller is under 2% of the larger."""

_STEP = 2**COARSE_BITS / ONE
SOFTPLUS = np.rint(np.logaddexp(0, np.arange(-REACH, REACH) * _STEP) / _STEP).astype(np.int64)
"""ln(1 + eᵈ) from d = −`REACH` on, all in steps. Its ends are 0 and d, as beyond them."""
SOFTPLUS[[0, -1]] = 0, REACH - 1


Steps = TypeVar("Steps", bound=Any)
"""An array of integers, in the clear or under masks."""


def rivals_of(
    steps: Steps, log_add: Callable[[Steps, Steps], Steps], join: Callable[[list[Steps]], Steps]
) -> Steps:
    """Give each class the logarithm of the sum over the others, from (classes, rows) `steps`.

    Neighbours pair up. A class's rivals are then its neighbour, and the rivals of their pair.
    `log_add` and `join`, which concatenates, are those of the clear or of the masked arithmetic.
    """
    if len(steps) == 2:
        return cast(Steps, steps[::-1])
    paired = np.arange(len(steps) // 2 * 2)
    sums = log_add(steps[paired[::2]], steps[paired[1::2]])
    beyond_pairs = rivals_of(join([sums, steps[len(paired) :]]), log_add, join)
    return join([log_add(beyond_pairs[paired // 2], steps[paired ^ 1]), beyond_pairs[len(sums) :]])


def against_rivals(scores: Ints) -> Ints:
    """Turn (classes, rows) scores into log-odds. A step stands for the score in its middle."""
    steps: Ints = scores >> COARSE_BITS
    rivals: Ints = rivals_of(steps, _log_add, np.vstack)
    return np.asarray(scores - (rivals << COARSE_BITS) - 2 ** (COARSE_BITS - 1))


def _log_add(first: Ints, second: Ints) -> Ints:
    lead = first - second
    beyond_the_table = np.maximum(lead - (REACH - 1), 0)
    return np.asarray(second + SOFTPLUS.take(lead + REACH, mode="clip") + beyond_the_table)

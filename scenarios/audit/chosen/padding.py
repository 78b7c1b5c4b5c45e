"""A file that is padded with known customers, so as to aim many figures at a few people."""

import numpy as np

from vertree.core.system.arrays import Floats
from vertree.scenarios.audit.chosen.figures import TEST_FRACTION, held_out
from vertree.scenarios.audit.chosen.jobs import Ids, Jobs, as_quantity, file_of

_GROUP_LEVELS = 5
"""The tree sorts the groups in this many levels, and has one more within the default depth."""
_TRAINING_ROWS_IN_A_GROUP = 24
_PEOPLE_IN_A_GROUP = 8
_UNIT = 1000.0


def matches_from_importance(jobs: Jobs, people: Ids, padding: Ids) -> Floats:
    """Return the chance that each of the `people` matched, all of whom must be held out.

    The `padding` matches, and trains a tree in which each group is split by a column of its own.
    The people in a group get huge targets that double from one to the next, so that column's
    importance spells out in binary which of them matched.
    """
    is_held = held_out(padding)
    groups = min(2**_GROUP_LEVELS, int((~is_held).sum()) // _TRAINING_ROWS_IN_A_GROUP)
    aimed_at = people[: groups * _PEOPLE_IN_A_GROUP]
    ids = np.concatenate([aimed_at, padding[~is_held], padding[is_held]])
    turn, group = np.divmod(np.arange(len(ids)), groups)
    is_aimed_at = np.arange(len(ids)) < len(aimed_at)
    is_marked = is_aimed_at | (turn % 2 == 1)
    # A group's binary digits are read in base 3, so that the tree halves the groups at each level.
    levels = np.arange(_GROUP_LEVELS)
    targets = 2.0 * (group[:, None] >> levels & 1) @ 3**levels + is_marked
    targets[is_aimed_at] += _UNIT * 2.0 ** turn[is_aimed_at]
    marks = [(is_marked & (group == number)) * 1 for number in range(groups)]
    table = file_of(ids, as_quantity(targets), [group, *marks])
    part = jobs.train(table, test_fraction=TEST_FRACTION, max_depth=_GROUP_LEVELS + 1)
    assert part and part.label and part.label.conclusions, "the default policy accepts this file"
    told = part.label.conclusions

    chances = np.full(len(people), 0.5)
    if not told.diagnostics.importance:
        return chances
    # A split of equal halves, one apart, saves about t on a marked row whose target is t too high.
    importance = np.array(told.diagnostics.importance[1:])
    sums = importance * told.scores["test"].rows * part.label.span**2 / _UNIT
    candidates = np.arange(2**_PEOPLE_IN_A_GROUP)
    misses = ((candidates - sums[:, None]) / (0.3 + 0.02 * sums[:, None])) ** 2
    weights = np.exp((misses.min(axis=1, keepdims=True) - misses) / 2)
    digits = candidates[:, None] >> np.arange(_PEOPLE_IN_A_GROUP) & 1
    by_group = weights @ digits / weights.sum(axis=1, keepdims=True)
    chances[: len(aimed_at)] = by_group.T.ravel()[: len(aimed_at)]
    return chances

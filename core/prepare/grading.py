"""The label owner's part in grading categories, which core/tree/regrouping.py describes."""

import numpy as np

from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Use
from vertree.core.prepare.scores import boosting_setup
from vertree.core.system.arrays import Ints
from vertree.core.tree.gradients import dither
from vertree.core.tree.regrouping import FROM_ALL, MEAN_SCALE, GradeBorders, border_scores

_ROUND_OF_HALVES = -2


def grade_borders(dataset: Dataset, rows: Ints, uses: Ints) -> GradeBorders:
    """Work out the borders for the job's `rows`, given the `Use` of each row of the file.

    A category's mean target is taken with some rows at the start's mean added, as many as a penalty
    of 1 amounts to. Its grade is then about the leaf that it would get alone, at full rate.
    """
    setup = boosting_setup(dataset, np.flatnonzero(uses == Use.TRAINING)).take(rows)
    loss = setup.loss
    start = loss.margins(setup.start.base[:, None]) / loss.one
    means, _ = loss.expectation(start + border_scores(dataset.settings.tree.max_bins))
    first_mean, curvature = loss.expectation(start)
    added_weight = setup.telling_weight / curvature
    pulls = MEAN_SCALE * added_weight * (means - first_mean)
    # A group stays in one half, or a row's grade would hold the labels of its group's other rows.
    halves = dither(dataset.sampler.group_lots[rows], _ROUND_OF_HALVES) % 2
    targets = setup.start.goals // loss.goal_step
    return GradeBorders(
        slopes=np.rint(MEAN_SCALE * means).astype(np.int64),
        intercepts=np.array([[*map(round, by_border)] for by_border in pulls.tolist()], object),
        amounts=np.vstack([setup.weights * loss.units_at(setup.start), setup.weights * targets]),
        map_of_row=np.where(uses[rows] == Use.TRAINING, halves, FROM_ALL),
    )

"""Files that turn the findings of the jobs before a training into equations, as in figures.py."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from vertree.core.system.arrays import Flags, Floats
from vertree.parties.policy import Policy
from vertree.scenarios.audit.chosen.equations import Figure, score_figure
from vertree.scenarios.audit.chosen.figures import EXACT_DIGITS, TEST_FRACTION, held_out
from vertree.scenarios.audit.chosen.jobs import Ids, Jobs, as_classes, file_of


def counted_matches(jobs: Jobs, ids: Ids, chance: np.random.Generator) -> list[Figure]:
    """The number of matches among a random half of the `ids` is one equation in who matched."""
    is_offered = chance.random(len(ids)) < 0.5
    told = jobs.match(ids[is_offered])
    doubt = 10 / 12**0.5 if told.is_rounded else 0.3
    return [Figure(told.common, doubt, lambda matches: matches @ is_offered)]


def compared_settings(
    jobs: Jobs,
    ids: Ids,
    chance: np.random.Generator,
    known: Mapping[str, bool],
    models: int,
    all_match: bool,
) -> list[Figure]:
    """Return an equation for each of the `models` of one comparison of values of `min_leaf`.

    If `all_match`, the secret is a yes-or-no fact of a partner's column, and otherwise it is who
    matched. It is `known` of some rows, which teach it to every model. A few of those with a yes
    have the other class. Each model sets them apart by another own column, the one that marks just
    `min_leaf` training rows. The held-out rows have random marks, so each model ranks them anew.
    """
    is_held = held_out(ids)
    teaches = ~is_held & np.isin(ids, list(known))
    has_yes = teaches & [known.get(text, False) for text in ids]
    turn = np.where(has_yes, has_yes.cumsum(), np.inf)
    sizes = Policy().min_leaf + np.arange(models)
    marks = np.where(is_held, chance.random((models, len(ids))) < 0.5, turn <= sizes[:, None])
    actual = np.where(is_held, chance.random(len(ids)) < 0.5, has_yes & (turn >= sizes[0]))
    table = file_of(ids, as_classes(actual * 1), [~(is_held | teaches) * 1, *marks * 1])
    trials = [{"min_leaf": size} for size in sizes.tolist()]
    told = jobs.compare(table, trials, test_fraction=TEST_FRACTION, max_depth=3)
    by_class = np.column_stack([is_held & ~actual, is_held & actual])

    def auc(is_marked: Flags, secrets: Floats) -> Floats:
        """Rows with a no rank lowest, unless they did not match, and then the marked ones."""
        ranks = [1 - secrets] if all_match else []
        ranks += [secrets * is_marked, secrets * ~is_marked]
        others, members = (np.array(ranks) @ by_class).transpose(2, 0, 1)
        ordered = (members * (others.cumsum(axis=0) - others / 2)).sum(axis=0)
        return np.asarray(ordered / (members.sum(axis=0) * others.sum(axis=0)))

    scores = {trial.settings["min_leaf"]: trial.score for trial in told.trials}
    return [
        score_figure(score.value, told.decimals or EXACT_DIGITS, partial(auc, is_marked))
        for size, is_marked in zip(sizes.tolist(), marks, strict=True)
        if (score := scores[size])
    ]

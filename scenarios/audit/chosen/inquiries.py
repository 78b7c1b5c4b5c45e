"""Files that turn the findings of the jobs before a training into equations, as in figures.py."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from vertree.core.assessment.information import gain_by_chance
from vertree.core.model.findings import Profiled
from vertree.core.model.strengths import VALUE_STEPS, gain_of_a_few
from vertree.core.system.arrays import Flags, Floats
from vertree.parties.policy import Policy
from vertree.scenarios.audit.chosen.equations import Figure, rounded_figure, score_figure
from vertree.scenarios.audit.chosen.figures import EXACT_DIGITS, TEST_FRACTION, Formula, held_out
from vertree.scenarios.audit.chosen.jobs import ColumnNumber, Ids, Jobs, as_classes, file_of

_VALUE_IN_A_BIT = 8 * np.log(2)
"""With two even classes, a weak column's information value is about so many times its gain."""
_TELLING_VALUE = 0.3
"""On a few hundred rows, an information value is told most finely near this one."""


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


def profiled_column(
    jobs: Jobs,
    ids: Ids,
    chance: np.random.Generator,
    known: Mapping[str, bool],
    column: ColumnNumber,
) -> list[Figure]:
    """Return an equation in a yes-or-no fact of this `column`, which is `known` of some rows.

    All the `ids` match. The known rows have the fact as their class, which lifts the column above
    the floors under which nothing is told. The other rows have random classes.
    """
    classes = np.array([known.get(text, chance.random() < 0.5) for text in ids])
    is_known = np.isin(ids, list(known))

    def value(secrets: Floats) -> Floats:
        return _value_of(np.where(is_known, classes, secrets), np.ones_like(secrets), classes)

    told = jobs.profile(file_of(ids, as_classes(classes * 1)), max_bins=2)
    return [_value_figure(told, column, len(ids), value)]


def profiled_matches(
    jobs: Jobs, ids: Ids, chance: np.random.Generator, facts: Mapping[ColumnNumber, Flags]
) -> list[Figure]:
    """Return an equation in who matched for each column whose (rows,) `facts` it can foresee.

    The facts vote on the class, so that each of those columns is strong enough to be told. Some
    classes are then flipped, if the columns would lie where the steps are far apart.
    """
    votes = np.sum([*facts.values()], axis=0) + chance.random(len(ids))
    classes = votes > np.median(votes)
    everyone = np.ones(len(ids))
    usual = np.median([_value_of(has_yes, everyone, classes) for has_yes in facts.values()])
    classes ^= chance.random(len(ids)) < (1 - np.sqrt(_TELLING_VALUE / usual)) / 2
    told = jobs.profile(file_of(ids, as_classes(classes * 1)), max_bins=2)
    return [
        _value_figure(told, column, len(ids) // 2, partial(_value_of, has_yes, classes=classes))
        for column, has_yes in facts.items()
    ]


def _value_of(has_yes: Floats | Flags, matches: Floats, classes: Flags) -> Floats:
    """Return the (worlds,) information value of a yes-or-no fact, among the rows that match."""
    first, second = (
        ((matches * has_yes) @ members + 0.5) / (matches @ members + 1)
        for members in (~classes, classes)
    )
    return np.asarray((second - first) * np.log(second * (1 - first) / (first * (1 - second))))


def _value_figure(told: Profiled, column: ColumnNumber, rows: int, formula: Formula) -> Figure:
    """Describe the range in which a column's information value lies, on about so many `rows`."""
    by_column = {(listed.owner, listed.number): listed for listed in told.columns}
    least_gain = max(gain_of_a_few(rows), gain_by_chance(3, 2, rows))
    floor = _VALUE_IN_A_BIT * least_gain
    if (listed := by_column.get(column)) is None:
        return Figure(floor * 3 / 4, floor / 4, formula)
    if not listed.is_lower_bound:
        return rounded_figure(listed.strength, 2, formula)
    high = next((step for step in VALUE_STEPS if step > listed.strength), np.inf)
    if high == np.inf:
        return Figure(listed.strength, np.inf, formula)
    low = min(max(listed.strength, floor), high * 0.9)
    return Figure((low + high) / 2, (high - low) / 12**0.5, formula)

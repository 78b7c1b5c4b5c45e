"""Five ways to learn a partner's data from a model or its answers, by choosing the input."""

from collections.abc import Sequence

import numpy as np

from vertree.core.model.predictions import UNMATCHED
from vertree.core.prepare.dataset import Dataset
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tree.boost import BoostOptions
from vertree.core.tree.metrics import ClassMetrics
from vertree.scenarios.audit.chosen.jobs import (
    Ids,
    Jobs,
    as_classes,
    as_quantity,
    file_of,
    settings_for,
)
from vertree.scenarios.audit.labelled import targets_of
from vertree.scenarios.audit.leaf_sums import Leaves, chances_of_a_match

_RANDOM_COLUMNS = 40
_RARE = 0.1


def copied_columns(jobs: Jobs, known: Ids, secrets: Sequence[Ints | Flags], ids: Ids) -> list[Ints]:
    """Use what is known of each partner's column as the label, and ask about everybody.

    `secrets` holds each column's classes for the `known` people. Return each column's answers for
    the `ids`, which are `UNMATCHED` where there is none.
    """
    answers = []
    for classes in secrets:
        part = jobs.train(file_of(known, as_classes(classes.astype(np.int64))))
        answers.append(jobs.ask(file_of(ids)) if part else np.full(len(ids), UNMATCHED))
    return answers


def matches_by_class(jobs: Jobs, ids: Ids, classes: int) -> Floats:
    """Deal the `ids` into this many classes, and return each one's count of matches in its class.

    With a class for each row, the training rows' confusion matrix lists the rows that matched.
    """
    class_of = np.arange(len(ids)) % classes
    counts = np.zeros(classes)
    part = jobs.train(file_of(ids, as_classes(class_of)), max_depth=1)
    if part and part.label and part.label.conclusions:
        metrics = part.label.conclusions.scores["train"]
        assert isinstance(metrics, ClassMetrics)
        for actual, _, rows in metrics.confusion:
            counts[actual] += rows
    return np.asarray(counts[class_of])


def matches_from_leaves(jobs: Jobs, ids: Ids, chance: np.random.Generator, trees: int) -> Floats:
    """Boost on random columns and a random number, and rank the `ids` by the leaves' values.

    Nearly every split is then the label owner's, so each node is an equation in who matched.
    """
    columns = list(chance.random((_RANDOM_COLUMNS, len(ids))))
    table = file_of(ids, as_quantity(chance.normal(size=len(ids))), columns)
    part = jobs.train(table, learner="boost", trees=trees)
    if not (part and part.label and part.label.conclusions):
        return np.zeros(len(ids))
    settings = settings_for(learner="boost", trees=trees)
    dataset = Dataset(table, settings, ReadSettings())
    goals, weights, penalty = targets_of(dataset, dataset.usable)
    rate = BoostOptions.of(settings.tree).learning_rate
    matched = part.label.conclusions.scores["train"].rows
    leaves = Leaves(part, table, goals, weights, penalty, rate)
    return chances_of_a_match(leaves, np.ones(len(ids), bool), matched)


def answered_guesses(jobs: Jobs, known: Ids, guesses: Ids) -> Flags:
    """Train any model on the `known` people, and return which of the `guesses` it answers for."""
    if not jobs.train(file_of(known, as_classes(np.arange(len(known)) % 2))):
        return np.zeros(len(guesses), bool)
    return np.asarray(jobs.ask(file_of(guesses)) != UNMATCHED)


def answers_of_edited_leaves(jobs: Jobs, known: Ids, ids: Ids, chance: np.random.Generator) -> Ints:
    """Train one split for a rare label of noise, and ask with a class written into each leaf.

    The model itself gives nearly everybody the common class. The edited one answers, for each of
    the `ids`, with the side of the partner's split.
    """
    is_rare = chance.permutation(len(known)) < _RARE * len(known)
    if not jobs.train(file_of(known, as_classes(is_rare * 1)), max_depth=1):
        return np.full(len(ids), UNMATCHED)
    return jobs.ask(file_of(ids), outcomes=((0.5, 0.5), (1.0, 0.0), (0.0, 1.0)))

"""What the label owner has besides its messages: its targets, and the answers to its questions."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vertree.core.fit.boosting_side import BoostingSide, label_side
from vertree.core.model.parts import OwnerPart
from vertree.core.model.pooled_prediction import predict_pooled
from vertree.core.model.predictions import UNMATCHED, Question
from vertree.core.model.predictor import Router, routers_for
from vertree.core.model.storage import Model
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold, Use
from vertree.core.prepare.labels import ClassLabels
from vertree.core.prepare.scores import boosting_setup
from vertree.core.prepare.targets import tree_targets
from vertree.core.system.arrays import Flags, Floats, Ints
from vertree.core.tables.table import Table
from vertree.core.tree.objectives import TARGET_TOP
from vertree.parties.policy import Policy

PROBES: int = Policy.model_fields["answers_per_person"].default - 1
"""How often the label owner has its file scored again, with other values of its own."""
_MOST_PREDICTED_ROWS: int = Policy.model_fields["predicted_rows"].default


@dataclass(frozen=True)
class Labelled:
    """What the label owner knows of its rows. They are the rows that it offered, unless a field
    says otherwise."""

    training: Flags
    """(rows,): those that train the kept model, if the join keeps them."""
    goals: Floats
    """(outputs, rows): 1 for a row's class or, for a number, its target on the model's scale."""
    weights: Floats
    """(rows,): each row's weight in training."""
    penalty: float
    """In boosting, Λ for rows of these weights."""
    statistics: Sequence[Ints]
    """For each kept tree, (statistics, the job's training rows). Empty under a hidden join."""
    answers: Floats
    """(questions, rows): a predicted class's number or a value, and NaN for no answer. The first
    question is about the rows as they are. In each later one, every row is given the same values
    in the label owner's columns, copied from one of the rows."""


def labelled(
    model: Model, datasets: Mapping[str, Dataset], offered: Ints, rows: Mapping[str, Ints] | None
) -> Labelled:
    """Gather the label owner's targets, and the answers that it can get from the model.

    `offered` holds the places of its offered rows in its file. `rows` holds every owner's row for
    each of the job's rows, and is None if the label owner does not know the job's rows.
    """
    model = model.opened()
    whole, _ = model.whole()
    name = whole.owners[whole.label_owner]
    training = datasets[name].sampler.uses(Fold()) == Use.TRAINING
    goals, weights, penalty = targets_of(datasets[name], np.flatnonzero(training))
    tables = {owner: dataset.table for owner, dataset in datasets.items()}
    return Labelled(
        training[offered],
        goals[:, offered],
        weights[offered],
        penalty,
        _statistics(model, datasets, name, rows) if rows else [],
        _answers(model, tables, name)[:, offered],
    )


def targets_of(dataset: Dataset, train: Ints) -> tuple[Floats, Floats, float]:
    """Return the `goals`, `weights` and `penalty` of `Labelled`, for every row of the file."""
    labels = dataset.labels
    assert labels is not None
    if dataset.settings.tree.is_boosting:
        setup = boosting_setup(dataset, train)
        loss = setup.loss
        penalty = setup.objective.l2 / setup.mean_weight / loss.unit_curvature
        goal_of_one = loss.unit_curvature * loss.one // loss.newton_step
        return setup.start.goals / goal_of_one, setup.weights / setup.mean_weight, penalty
    row_weights = dataset.table.weights
    weights = np.ones(len(dataset.table)) if row_weights is None else np.nan_to_num(row_weights)
    if isinstance(labels, ClassLabels):
        goals = labels.classes == np.arange(len(labels.names))[:, None]
        return goals * 1.0, weights * labels.weights(train, row_weights)[labels.classes], 0.0
    values = tree_targets(labels, None, dataset.usable, train).statistics.amounts
    return values / TARGET_TOP, weights, 0.0


def whole_trees(
    parts: Mapping[str, OwnerPart], datasets: Mapping[str, Dataset], rows: Mapping[str, Ints]
) -> Iterator[Router]:
    """Yield each tree with all the owners' tests, for these `rows` of each owner's file."""
    by_owner = (routers_for(parts[name], datasets[name].table, rows[name]) for name in rows)
    for routers in zip(*by_owner, strict=True):
        yield Router(routers[0].shape, ChainMap(*(dict(router.tests) for router in routers)))


def _statistics(
    model: Model, datasets: Mapping[str, Dataset], name: str, rows: Mapping[str, Ints]
) -> list[Ints]:
    """Return the (statistics, rows) that each kept tree was grown on, by replaying training.

    The label owner can do this under any open join, where boosting tells it each row's leaves.
    """
    side = label_side(datasets[name], rows[name], datasets[name].sampler.uses(Fold()))
    statistics = []
    for tree in whole_trees(model.owners, datasets, rows):
        statistics.append(side.next_targets().statistics.dense())
        if isinstance(side, BoostingSide):
            side.add(tree.shape, tree.leaves_reached(len(rows[name])))
    return statistics


def _answers(model: Model, tables: Mapping[str, Table], name: str) -> Floats:
    """Return the (questions, rows) `answers` of `Labelled`, for every row of the file.

    Pooled prediction gives the answers that every protocol does, at a fraction of the cost.
    """
    table = tables[name]
    (_, label) = model.whole()

    def ask(asked: Table) -> Floats:
        said = predict_pooled(model, {**tables, name: asked}, Question(), None)
        places = np.array(said.answer_of_row)
        values = places if label.classes else np.array(said.answers)[places]
        return np.where(places == UNMATCHED, np.nan, values)

    def with_values_of(row: int) -> Table:
        same = np.full(len(table), row)
        return replace(table, columns=tuple(column.take(same) for column in table.columns))

    first = ask(table)
    probes = min(PROBES, _MOST_PREDICTED_ROWS // len(table) - 1) if table.columns else 0
    # Values that led to different answers are the likeliest to leave the verdict to the partners.
    by_answer = [np.flatnonzero(first == answer) for answer in np.unique(first[~np.isnan(first)])]
    turns = np.arange(probes)
    chance = np.random.default_rng(0)
    donors = [chance.choice(by_answer[turn * len(by_answer) // probes]) for turn in turns]
    return np.stack([first, *(ask(with_values_of(row)) for row in donors)])

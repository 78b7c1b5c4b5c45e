"""Using a model with every part and every table at hand: the reference for joint prediction."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from vertree.core.assessment.stability import measure_later
from vertree.core.assessment.tallies import ClassRows, boosted_said
from vertree.core.errors import InputError
from vertree.core.model.explanations import Explainer, holders_in
from vertree.core.model.parts import LabelPart
from vertree.core.model.predictions import (
    Answers,
    Predictions,
    Question,
    check_question,
    known_classes,
    leaf_scores,
    values_of,
    verdicts_of,
)
from vertree.core.model.predictor import Router, routers_for
from vertree.core.model.storage import Model
from vertree.core.prepare.join import joined_rows
from vertree.core.system.arrays import Floats, Ints
from vertree.core.tables.table import Table
from vertree.core.tree.metrics import (
    ClassTable,
    Metrics,
    cross_table,
    regression_metrics,
)


def leaves_of(model: Model, table: Table) -> Ints:
    """(rows,): the leaf that each row reaches in a single tree that was grown from one table."""
    (part,) = model.owners.values()
    return routers_for(part, table)[0].leaves_reached(len(table))


def predict_pooled(
    model: Model, tables: Mapping[str, Table], question: Question, positive: str | None
) -> Predictions:
    """For each row of the label owner's table."""
    walk, why = _Walk(model, tables), None
    if question.explain:
        whole = model.whole()[0]
        explainer = Explainer(walk.part, whole.owners, holders_in(whole), positive)
        by_tree = (own[leaves] for own, leaves in zip(explainer.by_leaf, walk.leaves, strict=True))
        why = explainer.columns(reduce(np.add, by_tree).T)
    if model.is_boosted:
        answers = Answers.of_scores(question, walk.label, positive, walk.scores())
        return answers.for_rows(walk.table, walk.rows, answers.places, why)
    answers = Answers.of_tree(question, walk.part, positive)
    return answers.for_rows(walk.table, walk.rows, answers.places[walk.leaves[0]], why)


def evaluate_pooled(
    model: Model, tables: Mapping[str, Table], question: Question, positive: str | None
) -> Metrics:
    """On the labelled rows that get a prediction."""
    walk, (whole, label) = _Walk(model, tables), model.whole()
    if not len(walk.rows):
        raise InputError(f"{walk.table.origin} has no row with a label that every file has")
    if model.is_boosted:
        return evaluate_scores(question, label, positive, walk.table, walk.rows, walk.scores())[0]
    assert walk.table.label is not None
    truth, leaves = walk.table.label.take(walk.rows), walk.leaves[0]
    answers = Answers.of_tree(question, walk.part, positive)
    if label.classes is None:
        return evaluate_values(label, truth.values, np.array(answers.values)[leaves])
    classes = known_classes(label, truth, walk.table.origin)
    counts = cross_table(leaves, classes, len(answers.places), len(label.classes))
    table = ClassTable.of_leaves(counts, whole.trees[0].root(), whole.target)
    return measure_later(replace(table, verdicts=answers.places), label.profile)


def evaluate_scores(
    question: Question,
    label: LabelPart,
    positive: str | None,
    table: Table,
    rows: Ints,
    scores: Ints,
) -> tuple[Metrics, ClassRows | None]:
    """For a boosted model's (outputs, rows) scores on these rows of a labelled table.

    With classes, the tally behind the metrics comes too.
    """
    check_question(question, label, positive)
    assert table.label is not None
    truth = table.label.take(rows)
    if label.classes is None:
        return evaluate_values(label, truth.values, values_of(label, scores)), None
    verdicts, classes = (
        verdicts_of(question, label, positive, scores),
        known_classes(label, truth, table.origin),
    )
    count = len(label.classes)
    tally = ClassRows.of(boosted_said(verdicts, scores, count), classes, np.zeros_like(classes))
    return measure_later(tally.boosted_table(count)[0], label.profile), tally


def evaluate_values(label: LabelPart, actual: Floats, predicted: Floats) -> Metrics:
    """For a regression's (rows,) values, in the label's units."""
    psi = label.profile.psi((predicted - label.low) / label.span) if label.profile else None
    return replace(regression_metrics(actual, predicted), psi=psi)


class _Walk:
    """Every tree's leaves, for the rows of the label owner's table that get a prediction."""

    def __init__(self, model: Model, tables: Mapping[str, Table]) -> None:
        whole, self.label = model.whole()
        name = whole.owners[whole.label_owner]
        self.part, self.table = model.owners[name], tables[name]
        ids = [tables[owner].ids for owner in whole.owners]
        rows = joined_rows(ids, whole.label_owner, np.arange(len(self.table)), whole.settings.join)
        self.rows = rows[whole.label_owner]
        by_owner = (
            routers_for(model.owners[owner], tables[owner], own)
            for owner, own in zip(whole.owners, rows, strict=True)
        )
        self.leaves = [
            Router(
                routers[0].shape, ChainMap(*(dict(own.tests) for own in routers))
            ).leaves_reached(len(self.rows))
            for routers in zip(*by_owner, strict=True)
        ]

    def scores(self) -> Ints:
        assert self.label.boosting is not None
        scores = np.array(self.label.boosting.base)[:, None].repeat(len(self.rows), axis=1)
        for number, (values, leaves) in enumerate(
            zip(leaf_scores(self.part), self.leaves, strict=True)
        ):
            scores[number % len(scores)] += values[leaves]
        return scores

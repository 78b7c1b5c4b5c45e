"""Using a model with every part and every table at hand: the reference for joint prediction."""

from collections import ChainMap
from collections.abc import Mapping

import numpy as np

from vertree.core.assessment.segments import Measurement, portions_of
from vertree.core.errors import InputError
from vertree.core.model.departure import branch_for_missing
from vertree.core.model.evaluation import (
    LaterRows,
    above_bands,
    errors_in_the_clear,
    in_units,
    measurement_of_classes,
    measurement_of_numbers,
)
from vertree.core.model.explanations import Explainer, contributions, explained_class
from vertree.core.model.kinds import kind_of
from vertree.core.model.match_rates import MatchCount, match_counts, rates_to_keep
from vertree.core.model.parts import NumberedTree
from vertree.core.model.predictions import Predictions, Question
from vertree.core.model.predictor import Router, RowTest, routers_for
from vertree.core.model.score_drift import psi_of, with_psi
from vertree.core.model.storage import Model
from vertree.core.prepare.dataset import ABSENT
from vertree.core.prepare.join import joined_rows
from vertree.core.prepare.keys import paired_ids
from vertree.core.system.arrays import Ints
from vertree.core.tables.reasons import Published
from vertree.core.tables.table import Table


def leaves_of(model: Model, table: Table) -> Ints:
    """Return the leaf that each row reaches, in a single tree that was grown from one table."""
    (part,) = model.owners.values()
    return routers_for(part, table)[0].leaves_reached(len(table))


def predict_pooled(
    model: Model,
    tables: Mapping[str, Table],
    question: Question,
    positive: str | None,
    published: Mapping[str, Published] | None = None,
) -> Predictions:
    """Predict each row of the label owner's table. Explanations use the `published` names."""
    walk = _Walk(model, tables)
    why = None
    if question.explain:
        favoured = explained_class(walk.part, positive)
        groupings = {name: reasons.grouping for name, reasons in (published or {}).items()}
        names = {name: reasons.names for name, reasons in (published or {}).items()}
        sums = contributions(walk.whole, groupings, walk.kind.node_scores(favoured), walk.leaves)
        why = Explainer(walk.part, walk.whole.owners, names).columns(sums)
    answers = walk.kind.answers(question, walk.label, positive, walk.leaves)
    psi = psi_of(answers, walk.label, walk.whole.diagnostics.profile)
    predictions = with_psi(answers.for_rows(walk.table, walk.rows, why), psi)
    if walk.whole.settings.join == "left" and walk.whole.partners:
        return predictions.with_matches(walk.is_matched)
    return predictions


def count_matches(model: Model, tables: Mapping[str, Table]) -> list[MatchCount]:
    """Under a left join, count the label owner's rows that each remaining partner has."""
    whole, _ = model.whole()
    if whole.settings.join != "left" or not whole.partners:
        return []
    names = [name for name in whole.owners if name not in model.departed]
    label_owner = names.index(whole.owners[whole.label_owner])
    ids = paired_ids([tables[name] for name in names], label_owner)
    wanted = set(ids[label_owner])
    have = {
        name: len(wanted.intersection(its_ids))
        for name, its_ids in zip(names, ids, strict=True)
        if name in whole.partners
    }
    return match_counts(rates_to_keep(whole), have, len(wanted))


def evaluate_pooled(
    model: Model, tables: Mapping[str, Table], question: Question, positive: str | None
) -> Measurement:
    """Measure the model on the labelled rows that get a prediction, in the label's units."""
    walk = _Walk(model, tables)
    label = walk.label
    if not len(walk.rows):
        raise InputError(f"{walk.table.origin} has no row with a label that every file has")
    later = LaterRows.of(label, walk.table, walk.rows, question)
    weights = later.weights
    portions = portions_of(later.segments, len(later.segment_names))
    if label.classes:
        results = [
            walk.kind.class_results(
                walk.whole,
                question,
                label,
                positive,
                [leaves[rows] for leaves in walk.leaves],
                later.truth[rows],
                weights.coarse[rows] if weights else None,
                later.subsamples[rows],
            )
            for rows in portions
        ]
        return measurement_of_classes(walk.whole, results).named(later.segment_names)
    predictions = walk.kind.integers(walk.leaves)
    errors = [
        errors_in_the_clear(
            label,
            later.truth[rows],
            predictions[rows],
            weights.fine[rows] if weights else None,
            later.subsamples[rows],
        )
        for rows in portions
    ]
    profile = walk.whole.diagnostics.profile
    above, total = above_bands(profile, label, predictions, weights)
    measured = measurement_of_numbers(profile, errors, above, total)
    return in_units(label, measured).named(later.segment_names)


class _Walk:
    """Every tree's leaves, for the rows of the label owner's table that get a prediction."""

    def __init__(self, model: Model, tables: Mapping[str, Table]) -> None:
        self.whole, self.label = model.whole()
        self._departed = model.departed
        names = [name for name in self.whole.owners if name not in model.departed]
        label_owner = names.index(self.whole.owners[self.whole.label_owner])
        parts = model.opened().owners
        self.part = parts[names[label_owner]]
        self.table = tables[names[label_owner]]
        self.kind = kind_of(self.part)
        ids = paired_ids([tables[name] for name in names], label_owner)
        rows = joined_rows(ids, label_owner, np.arange(len(self.table)), self.whole.settings.join)
        self.rows = rows[label_owner]
        self.is_matched = (np.array(rows) != ABSENT).all(axis=0) & (not model.departed)
        by_owner = (
            routers_for(parts[name], tables[name], its_rows)
            for name, its_rows in zip(names, rows, strict=True)
        )
        self.leaves = []
        for tree, *routers in zip(self.whole.trees, *by_owner, strict=True):
            tests = ChainMap(self._fixed_tests(tree), *(dict(router.tests) for router in routers))
            self.leaves.append(Router(routers[0].shape, tests).leaves_reached(len(self.rows)))

    def _fixed_tests(self, tree: NumberedTree) -> dict[int, RowTest]:
        """Return the tests, by node, that take the place of the departed partners'."""

        def always(branch: int) -> RowTest:
            return lambda rows: np.full(len(rows), branch)

        return {
            node: always(branch_for_missing(self.whole, split))
            for node, split in enumerate(tree.splits if self._departed else ())
            if split and self.whole.owner_of(split.route.column)[0] in self._departed
        }

"""What the label owner reaches by itself, on the held-out rows that the join keeps.

It trains those models in the clear, but does not know which rows to measure them on. A table of
those rows would tell it, since it knows each row's cell. So the coordinator gets the tables, and
the label owner only the job's conclusions.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from vertree.core.assessment.diagnostics import Alone
from vertree.core.assessment.held_out import ClassResults, Results
from vertree.core.assessment.tallies import ClassRows, boosted_numbers
from vertree.core.crypto.masked.private import (
    AtCoordinator,
    AtLabelOwner,
    Coordinator,
    gathered,
)
from vertree.core.crypto.masked.rings import FLAGS, WORD64
from vertree.core.crypto.masked.values import Masked
from vertree.core.fit.alone import OwnModel, measure_alone, own_models
from vertree.core.fit.job import Backend, by_set
from vertree.core.prepare.folds import tested_folds
from vertree.core.protocols.mpc.disclosures import OWN_OUTCOMES, OWN_SCORES
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.measuring import class_rows, errors
from vertree.core.settings.training import TrainingSettings
from vertree.core.tree.losses import loss_for
from vertree.core.tree.metrics import ClassTable


class _Outcomes(NamedTuple):
    """A single tree's `ClassTable` without its counts."""

    verdicts: list[int]
    probabilities: list[list[float]]
    prior: list[float]


def measure_own_model(
    joined: Joined,
    labelled: AtLabelOwner[LabelledRows],
    settings: TrainingSettings,
    backend: Backend[Any, Any],
) -> AtCoordinator[Alone]:
    """Return what `measure_alone` gives in the clear."""
    party = joined.party
    if not (folds := tested_folds(settings, joined.sizes.label.holds_out)):
        return party.only_at(Coordinator, Alone.of({}))
    if settings.join == "left":  # Every row is kept, so the label owner can measure by itself.
        measured = labelled.map(lambda labelled: measure_alone(labelled.dataset, labelled.rows))
        return party.tell(OWN_SCORES, Alone, measured)

    models = labelled.map(lambda rows: own_models(rows.dataset, rows.rows, rows.binned))
    programs: Sequence[Callable[[], AtCoordinator[Results]]] = [
        partial(_results, joined, settings, models.map(itemgetter(number)))
        for number in range(len(folds))
    ]
    return gathered(backend.side_by_side(programs)).map(
        lambda results: Alone.of(by_set(folds, results))
    )


def _results(
    joined: Joined, settings: TrainingSettings, model: AtLabelOwner[OwnModel]
) -> AtCoordinator[Results]:
    """Tally one fold's own model on the matched held-out rows."""
    party = joined.party
    rows = joined.sizes.rows
    classes = joined.sizes.label.classes
    is_boosted = settings.tree.is_boosting
    scored = model.map(lambda model: model.scored)
    truth = scored.map(lambda scored: scored.truth)
    subsamples = model.map(lambda model: model.subsamples)

    is_held_out = model.map(lambda model: model.is_held_out)
    used = (Masked.from_label_owner(party, FLAGS, (rows,), is_held_out) & joined.kept).masked()
    shape = boosted_numbers(classes) if classes and is_boosted else 1, rows
    said = Masked.from_label_owner(party, WORD64, shape, scored.map(lambda scored: scored.said))
    if not classes:
        scale = scored.map(lambda scored: (scored.origin, scored.unit))
        return errors(said[0], truth, subsamples, used, scale)
    placed = class_rows(said, truth, subsamples, used, classes)
    if is_boosted:
        return placed.map(partial(_by_score, classes=classes))
    return placed.map(_by_leaf, party.tell(OWN_OUTCOMES, _Outcomes, model.map(_outcomes)))


def _outcomes(model: OwnModel) -> _Outcomes:
    assert isinstance(model.on_all_held_out, ClassResults)
    table = model.on_all_held_out.table
    assert table.probabilities is not None and table.prior is not None
    return _Outcomes(table.verdicts.tolist(), table.probabilities.tolist(), table.prior.tolist())


def _by_score(placed: ClassRows, classes: int) -> ClassResults:
    table, groups = placed.boosted_table(loss_for(classes))
    return ClassResults(table, groups, placed)


def _by_leaf(placed: ClassRows, outcomes: _Outcomes) -> ClassResults:
    counts = placed.counts(len(outcomes.verdicts), len(outcomes.prior))
    return ClassResults(ClassTable(counts, *map(np.array, outcomes)), placed.said[0], placed)

"""What the label owner reaches by itself, on the held-out rows that the join keeps.

It trains its own models in the clear, but does not know which rows to measure them on. A table of
those rows would tell it, since it knows each row's cell. So the coordinator gets the tables, and
the label owner only the job's conclusions. Its model on the matched rows is grown under masks.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from vertree.core.assessment.diagnostics import Alone
from vertree.core.assessment.held_out import ClassResults, HeldOut, Results
from vertree.core.assessment.tallies import ClassRows, boosted_numbers
from vertree.core.crypto.masked.private import (
    AtCoordinator,
    AtLabelOwner,
    Coordinator,
    gathered,
)
from vertree.core.crypto.masked.rings import FLAGS, WORD64
from vertree.core.crypto.masked.values import Masked
from vertree.core.fit.alone import (
    OwnModel,
    alone_of,
    leaves_rows_out,
    measure_alone,
    own_changes,
    own_models,
)
from vertree.core.fit.comparison import Variant
from vertree.core.fit.job import Series, by_set, grow_series
from vertree.core.prepare.folds import Fold
from vertree.core.protocols.mpc.backend import Ground, MaskedFolds, held_out_of
from vertree.core.protocols.mpc.best_columns import Grounds
from vertree.core.protocols.mpc.deviances import deviances
from vertree.core.protocols.mpc.disclosures import OWN_OUTCOMES, OWN_SCORES
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.measuring import Weights, class_rows, errors, weights_in
from vertree.core.protocols.mpc.model import MaskedModel
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.progress import Progress
from vertree.core.tree.losses import loss_for
from vertree.core.tree.metrics import ClassTable


class _Outcomes(NamedTuple):
    """A single tree's `ClassTable` without its counts."""

    verdicts: list[int]
    probabilities: list[list[float]]
    prior: list[float]


def grow_against_alone(
    ground: Ground | Grounds,
    several: Sequence[Series[MaskedModel, AtCoordinator[HeldOut]]],
    folds: Sequence[Fold],
    progress: Progress,
) -> tuple[list[MaskedFolds], AtCoordinator[Alone]]:
    """Grow these series, and also return what `measure_alone` gives for the `folds`."""
    sizes = ground.joined.sizes
    if not folds:
        return grow_series(several), ground.joined.party.only_at(Coordinator, Alone.of({}))
    on_matched_rows = []
    if leaves_rows_out(sizes.rows, sizes.kept_rows):
        on_matched_rows.append(Series(ground.backend(Variant(frozenset())), folds))
    grown = grow_series([*several, *on_matched_rows])
    progress("training the label owner's model alone")
    alone = _measure_own_model(ground, folds)
    if on_matched_rows:
        rival = grown.pop()
        alone = alone.map(lambda alone: alone.or_better(alone_of(held_out_of(rival))))
    return grown, alone


def _measure_own_model(ground: Ground | Grounds, folds: Sequence[Fold]) -> AtCoordinator[Alone]:
    settings = ground.settings
    labelled = ground.labelled
    if settings.join == "left":  # Every row is kept, so the label owner can measure by itself.
        measured = labelled.map(lambda rows: measure_alone(rows.dataset, rows.rows, folds))
        return ground.joined.party.tell(OWN_SCORES, Alone, measured)

    sizes = ground.joined.sizes
    weights = weights_in(sizes, labelled)

    def measured_with(changes: Mapping[str, int]) -> AtCoordinator[Alone]:
        models = labelled.map(
            lambda rows: own_models(rows.dataset.varied(changes), rows.rows, rows.binned, folds)
        )
        programs: Sequence[Callable[[], AtCoordinator[Results]]] = [
            partial(_results, ground.joined, settings, weights, models.map(itemgetter(number)))
            for number in range(len(folds))
        ]
        return gathered(ground.side_by_side(programs)).map(
            lambda results: Alone.of(by_set(folds, results))
        )

    rivals = map(measured_with, own_changes(settings.tree, len(sizes.label_owners_columns)))
    return gathered([*rivals]).map(lambda rivals: reduce(Alone.or_better, rivals))


def _results(
    joined: Joined, settings: TrainingSettings, weights: Weights, model: AtLabelOwner[OwnModel]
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
        measure = deviances if joined.sizes.label.is_count else errors
        return measure(said[0], truth, weights, subsamples, used, scale)
    placed = class_rows(said, truth, weights, subsamples, used, classes)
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
    cells = placed.cells(len(outcomes.verdicts), len(outcomes.prior))
    verdicts, probabilities, prior = map(np.array, outcomes)
    table = ClassTable(cells.counts, verdicts, probabilities, prior, cells.weights)
    return ClassResults(table, placed.said[0], placed)

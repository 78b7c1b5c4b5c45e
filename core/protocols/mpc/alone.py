"""What the label owner reaches by itself, on the held-out rows that the join keeps.

It trains those models in the clear, but does not know which rows to measure them on. A table of
those rows would tell it, since it knows each row's cell. So the coordinator gets the tables, and
the label owner only the metrics.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vertree.core.assessment.diagnostics import Alone
from vertree.core.assessment.held_out import ClassResults, HeldOut, Results
from vertree.core.assessment.intervals import Scorecard
from vertree.core.assessment.tallies import boosted_numbers
from vertree.core.crypto.masked.party import Seat
from vertree.core.crypto.masked.rings import FLAGS, WORD64
from vertree.core.crypto.masked.values import Masked
from vertree.core.fit.label_side import Scored
from vertree.core.fit.pooled import PooledRows, measure_alone
from vertree.core.fit.training import grow_folds
from vertree.core.prepare.folds import Use, tested_folds
from vertree.core.protocols.mpc.disclosures import ALONE, OWN_OUTCOMES, OWN_SCORES
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.measuring import class_rows, errors
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.metrics import ClassTable, Metrics
from vertree.core.tree.tree import Node


class _Outcomes(NamedTuple):
    """A single tree's `ClassTable` without its counts."""

    verdicts: list[int]
    probabilities: list[list[float]]
    prior: list[float]


@dataclass(frozen=True)
class _OwnModel:
    """One fold's, on all the job's rows. Only the dealer has it."""

    scored: Scored
    is_held_out: Flags
    subsamples: Ints
    on_own_rows: Results


def alone_of(joined: Joined, labelled: LabelledRows, settings: TrainingSettings) -> Alone:
    """As `measure_alone` gives it. The dealer has the metrics, the coordinator the rest."""
    party, folds, holds_out = joined.party, settings.folds, joined.sizes.task.holds_out
    if not (folds or holds_out):
        return Alone.of({})
    if settings.join == "left":
        own = party.at_dealer(lambda: measure_alone(labelled.dataset, labelled.rows))
        told = party.tell(OWN_SCORES, Seat.DEALER, dict[str, Scorecard], lambda: own.scorecards)
        return Alone(party.at_dealer(lambda: own.metrics), told)
    models = party.at_dealer(lambda: _own_models(labelled))
    tested = [
        _results(joined, settings, party.at_dealer(lambda: models[at]))
        for at in range(folds + holds_out)
    ]
    by_set = {"test": tested[folds:], "cv": tested[:folds]}
    found = party.at_coordinator(lambda: Alone.of({key: own for key, own in by_set.items() if own}))
    metrics = party.tell(ALONE, Seat.COORDINATOR, dict[str, Metrics], lambda: found.metrics)
    return Alone(metrics, party.at_coordinator(lambda: found.scorecards))


def _own_models(labelled: LabelledRows) -> list[_OwnModel]:
    """Those of the folds, and then the one for any test set."""
    dataset, rows, models = labelled.dataset, labelled.rows, []

    class OwnRows(PooledRows):
        def tally_held_out(self, trees: Sequence[Node]) -> HeldOut:
            held_out, scored = super().tally_held_out(trees), self.scored(np.arange(len(rows)))
            is_held_out, subsamples = (
                self.side.uses == Use.HELD_OUT,
                dataset.sampler.subsamples(self.fold),
            )
            models.append(_OwnModel(scored, is_held_out, subsamples[rows], held_out.results))
            return held_out

    folds = tested_folds(dataset.settings, dataset.holds_out)
    grow_folds(OwnRows(dataset, rows, lambda: [labelled.binned]), dataset.settings, folds)
    return models


def _results(joined: Joined, settings: TrainingSettings, model: _OwnModel) -> Results:
    """At the coordinator."""
    party, (rows,), classes = joined.party, joined.kept.shape, joined.sizes.task.classes
    scored, is_boosted = party.at_dealer(lambda: model.scored), settings.tree.is_boosting
    used = (Masked.dealt(party, FLAGS, (rows,), lambda: model.is_held_out) & joined.kept).masked()
    numbers = boosted_numbers(classes) if classes and is_boosted else 1
    said = Masked.dealt(party, WORD64, (numbers, rows), lambda: scored.said)

    if not classes:
        scale = party.at_dealer(lambda: (scored.origin, scored.unit))
        return errors(said[0], lambda: scored.truth, lambda: model.subsamples, used, lambda: scale)
    placed = class_rows(said, lambda: scored.truth, lambda: model.subsamples, used, classes)
    if is_boosted:
        return party.at_coordinator(lambda: ClassResults(*placed.boosted_table(classes), placed))
    told = party.tell(OWN_OUTCOMES, Seat.DEALER, _Outcomes, lambda: _outcomes(model.on_own_rows))

    def by_leaf() -> ClassResults:
        counts = placed.counts(len(told.verdicts), classes)
        return ClassResults(ClassTable(counts, *map(np.array, told)), placed.said[0], placed)

    return party.at_coordinator(by_leaf)


def _outcomes(results: Results) -> _Outcomes:
    assert isinstance(results, ClassResults)
    table = results.table
    assert table.probabilities is not None and table.prior is not None
    return _Outcomes(table.verdicts.tolist(), table.probabilities.tolist(), table.prior.tolist())

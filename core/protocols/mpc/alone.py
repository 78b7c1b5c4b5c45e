"""What the label owner reaches by itself, on the held-out rows that the join keeps.

It trains those models in the clear, but does not know which rows to measure them on. A table of
those rows would tell it, since it knows each row's cell. So the coordinator gets the tables, and
the label owner only the metrics.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vertree.core.crypto.masked.party import Seat
from vertree.core.crypto.masked.rings import FLAGS, WORD32, WORD64
from vertree.core.crypto.masked.values import Masked
from vertree.core.fit.label_side import Scored, Tally
from vertree.core.fit.pooled import PooledRows, metrics_alone
from vertree.core.fit.training import evaluation_of, train
from vertree.core.prepare.folds import Use
from vertree.core.prepare.labels import NumberLabels
from vertree.core.protocols.mpc.disclosures import ALONE, OWN_OUTCOMES
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.measuring import class_table, error_sums
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.arrays import Flags
from vertree.core.tree.metrics import ClassTable, Evaluation, Metrics, measure, rounded


class _Outcomes(NamedTuple):
    """A `ClassTable` without its counts."""

    verdicts: list[int]
    probabilities: list[list[float]] | None
    prior: list[float] | None


@dataclass(frozen=True)
class _OwnModel:
    """One fold's, on all the job's rows. Only the dealer has it."""

    scored: Scored
    is_held_out: Flags
    on_own_rows: Evaluation


def measure_alone(
    joined: Joined, labelled: LabelledRows, settings: TrainingSettings
) -> dict[str, Metrics]:
    """At the dealer, as `metrics_alone` gives them."""
    party, folds, holds_out = joined.party, settings.folds, joined.sizes.task.holds_out
    if settings.join == "left" or not (folds or holds_out):
        return party.at_dealer(lambda: metrics_alone(labelled.dataset, labelled.rows))
    models = party.at_dealer(lambda: _own_models(labelled))
    tested = [
        _evaluation(joined, party.at_dealer(lambda: models[at])) for at in range(folds + holds_out)
    ]
    parts = {"test": tested[folds:], "cv": tested[:folds]}
    return party.tell(
        ALONE,
        Seat.COORDINATOR,
        dict[str, Metrics],
        lambda: {name: rounded(measure(own)) for name, own in parts.items() if own},
    )


def _own_models(labelled: LabelledRows) -> list[_OwnModel]:
    """Those of the folds, and then the one for any test set."""
    dataset, rows, models = labelled.dataset, labelled.rows, []

    class Alone(PooledRows):
        def tally(self, held_out: bool) -> Tally:
            tally, single = super().tally(held_out), not dataset.settings.tree.is_boosting
            if held_out:
                evaluation = evaluation_of(tally, self._root if single else None, self.side.target)
                scored = self.scored(np.arange(len(rows)))
                models.append(_OwnModel(scored, self.side.uses == Use.HELD_OUT, evaluation))
            return tally

    binned = dataset.binned(isinstance(dataset.labels, NumberLabels))
    train(Alone(dataset, rows, lambda: [binned.take(rows)]), dataset.settings)
    return models


def _evaluation(joined: Joined, model: _OwnModel) -> Evaluation:
    """At the coordinator."""
    party, shape, classes = joined.party, joined.kept.shape, joined.sizes.task.classes
    scored = party.at_dealer(lambda: model.scored)
    used = (Masked.dealt(party, FLAGS, shape, lambda: model.is_held_out) & joined.kept).masked()
    said = Masked.dealt(party, WORD32 if classes else WORD64, shape, lambda: scored.said)
    if not classes:
        return error_sums(said, lambda: scored.truth, used, lambda: (scored.origin, scored.unit))
    told = party.tell(OWN_OUTCOMES, Seat.DEALER, _Outcomes, lambda: _outcomes(model.on_own_rows))
    counts = class_table(
        said, lambda: scored.truth, used, classes, len(told.verdicts) if told else 0
    )

    def table() -> ClassTable:
        probabilities, prior = (None if own is None else np.array(own) for own in told[1:])
        return ClassTable(counts, np.array(told.verdicts), probabilities, prior)

    return party.at_coordinator(table)


def _outcomes(table: Evaluation) -> _Outcomes:
    assert isinstance(table, ClassTable)
    probabilities, prior = (
        None if own is None else own.tolist() for own in (table.probabilities, table.prior)
    )
    return _Outcomes(table.verdicts.tolist(), probabilities, prior)

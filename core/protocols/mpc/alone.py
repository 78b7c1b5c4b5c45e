"""What the label owner reaches by itself, on the held-out rows that the join keeps.

It trains that model in the clear. Only the tallies are secret, since it does not know those rows.
"""

from typing import Any

import numpy as np

from vertree.core.crypto.masked.party import Seat
from vertree.core.crypto.masked.rings import FLAGS, WORD32, WORD64
from vertree.core.crypto.masked.values import Masked
from vertree.core.fit.label_side import Tally
from vertree.core.fit.pooled import PooledRows, metrics_alone
from vertree.core.fit.training import train
from vertree.core.prepare.folds import Use
from vertree.core.prepare.labels import NumberLabels
from vertree.core.protocols.mpc.disclosures import ALONE
from vertree.core.protocols.mpc.folds import LabelledRows
from vertree.core.protocols.mpc.join import Joined
from vertree.core.protocols.mpc.measuring import as_table, cell_counts, moments
from vertree.core.settings.training import TrainingSettings
from vertree.core.tree.metrics import ErrorSums, Metrics


def measure_alone(
    joined: Joined, labelled: LabelledRows, settings: TrainingSettings
) -> dict[str, Metrics]:
    """At the dealer, as `metrics_alone` gives them."""
    party, tallies = joined.party, settings.folds + joined.sizes.task.holds_out
    if settings.join == "left" or not tallies:
        return party.at_dealer(lambda: metrics_alone(labelled.dataset, labelled.rows))
    if not party.is_dealer:
        for _ in range(tallies):
            _tally(joined, None, None)
        return {}

    class Alone(PooledRows):
        def tally(self, held_out: bool) -> Tally:
            if not held_out:
                return super().tally(held_out)
            return _tally(joined, self.scored(np.arange(len(rows))), self.side.uses == Use.HELD_OUT)

    dataset, rows = labelled.dataset, labelled.rows
    binned = dataset.binned(isinstance(dataset.labels, NumberLabels))
    metrics = train(Alone(dataset, rows, lambda: [binned.take(rows)]), dataset.settings).metrics
    return {name: own for name, own in metrics.items() if name != "train"}


def _tally(joined: Joined, scored: Any, is_held_out: Any) -> Tally:
    """At the dealer, which alone has every row `scored`, and the (rows,) flags."""
    party, shape, classes = joined.party, joined.kept.shape, joined.sizes.task.classes
    used = (Masked.dealt(party, FLAGS, shape, lambda: is_held_out) & joined.kept).masked()
    if not classes:
        found = moments(
            Masked.dealt(party, WORD64, shape, lambda: scored.said), lambda: scored.truth, used
        )
        return party.at_dealer(lambda: ErrorSums.of(found, scored.origin, scored.unit))
    cells = Masked.dealt(party, WORD32, shape, lambda: scored.said * classes + scored.truth)
    counts = cell_counts(cells, used)
    told = party.tell(ALONE, Seat.COORDINATOR, list[int], lambda: counts.tolist())
    return party.at_dealer(lambda: as_table(np.array(told, np.int64), *scored.table))

"""What the label owner reaches without its partners, which the verdict compares with.

Its own model is the job's learner on its own columns, trained on all its training rows, whether
or not they match.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vertree.core.assessment.diagnostics import Alone
from vertree.core.assessment.held_out import HeldOut, Results
from vertree.core.fit.job import grow_folds
from vertree.core.fit.pooled_rows import PooledRows
from vertree.core.fit.scored import Scored
from vertree.core.fit.training import ClearBackend
from vertree.core.prepare.dataset import BinnedColumns, Dataset
from vertree.core.prepare.folds import Fold, Use, tested_folds
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.tree import Node


def measure_alone(dataset: Dataset, job_rows: Ints, counts_only: bool = False) -> Alone:
    """Measure the own model on the held-out rows among `job_rows`, which are places in the file.

    The result is empty if the job holds no rows out.
    """
    is_unmatched = np.ones(len(dataset.table), bool)
    is_unmatched[job_rows] = False

    class TestedOnMatchedRows(PooledRows):
        def uses(self, fold: Fold) -> Ints:
            uses = super().uses(fold)
            if not fold.for_pruning:
                uses[is_unmatched & (uses == Use.HELD_OUT)] = Use.NONE
            return uses

    if not (folds := tested_folds(dataset.settings, dataset.holds_out)):
        return Alone.of({})
    binned = dataset.binned().take(dataset.usable)
    rows = TestedOnMatchedRows(dataset, dataset.usable, [binned], counts_only)
    by_set = grow_folds(ClearBackend(rows, dataset.settings), folds).held_out
    return Alone.of({name: [fold.results for fold in folds] for name, folds in by_set.items()})


@dataclass(frozen=True)
class OwnModel:
    """What one fold's own model says of every row, for a label owner that cannot see the join."""

    scored: Scored
    is_held_out: Flags
    subsamples: Ints
    on_all_held_out: Results
    """Its results on the held-out rows, matched or not."""


def own_models(dataset: Dataset, rows: Ints, binned: BinnedColumns) -> list[OwnModel]:
    """Train the own model of each tested fold, on these `rows` of the file, which have `binned`."""
    models = []

    class ScoringEveryRow(PooledRows):
        def tally_held_out(self, trees: Sequence[Node]) -> HeldOut:
            held_out = super().tally_held_out(trees)
            model = OwnModel(
                scored=self.scored(np.arange(len(rows))),
                is_held_out=self.side.uses == Use.HELD_OUT,
                subsamples=dataset.sampler.subsamples(self.fold)[rows],
                on_all_held_out=held_out.results,
            )
            models.append(model)
            return held_out

    backend = ClearBackend(ScoringEveryRow(dataset, rows, [binned]), dataset.settings)
    grow_folds(backend, tested_folds(dataset.settings, dataset.holds_out))
    return models

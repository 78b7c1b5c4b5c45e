"""What the label owner reaches without its partners, which the verdict compares with.

Its *own model* is the job's learner on its own columns, trained on all its training rows, whether
or not they match. Under an inner join the matched rows may be unlike the others, and a partner of
noise would get the credit for that. So a second model trains on the matched rows only, and the
label owner alone is the better of the two.

`max_columns` may help a model or hold it back, and the label owner alone has no need of it. So it
trains its own model both with that limit and without, and the better counts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from vertree.core.assessment.diagnostics import Alone
from vertree.core.assessment.held_out import HeldOut, Results
from vertree.core.fit.job import grow_folds
from vertree.core.fit.pooled_rows import PooledRows
from vertree.core.fit.ranking import chooses_columns
from vertree.core.fit.scored import Scored
from vertree.core.fit.training import ClearBackend
from vertree.core.prepare.dataset import BinnedColumns, Dataset
from vertree.core.prepare.folds import Fold, Use
from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Flags, Ints
from vertree.core.tree.tree import Node


def leaves_rows_out(offered: int, in_job: int) -> bool:
    """Say whether the join calls for that second model. Owners know their matches only in tens."""
    return round(in_job, -1) < round(offered, -1)


def own_changes(settings: TreeSettings, columns: int) -> list[dict[str, int]]:
    """List how each of its own models differs from the job's, if the label owner has `columns`."""
    return [{}, {"max_columns": 0}] if chooses_columns(settings, columns) else [{}]


def measure_alone(
    dataset: Dataset, job_rows: Ints, folds: Sequence[Fold], counts_only: bool = False
) -> Alone:
    """Measure the label owner alone, on the rows that these `folds` hold out among `job_rows`.

    Those are places in the file.
    """
    is_unmatched = np.ones(len(dataset.table), bool)
    is_unmatched[job_rows] = False

    class TestedOnMatchedRows(PooledRows):
        def uses(self, fold: Fold) -> Ints:
            uses = super().uses(fold)
            if not fold.for_pruning:
                uses[is_unmatched & (uses == Use.HELD_OUT)] = Use.NONE
            return uses

    def measured(kind: type[PooledRows], dataset: Dataset, rows: Ints) -> Alone:
        source = kind(dataset, rows, [dataset.binned().take(rows)], counts_only)
        return alone_of(grow_folds(ClearBackend(source, dataset.settings), folds).held_out)

    varied = map(dataset.varied, own_changes(dataset.settings.tree, len(dataset.table.columns)))
    alone = reduce(
        Alone.or_better, (measured(TestedOnMatchedRows, one, dataset.usable) for one in varied)
    )
    if leaves_rows_out(len(dataset.usable), len(job_rows)):
        return alone.or_better(measured(PooledRows, dataset, job_rows))
    return alone


def alone_of(held_out: Mapping[str, Sequence[HeldOut]]) -> Alone:
    """Measure a model of the label owner's columns, from each set's folds."""
    return Alone.of({name: [fold.results for fold in folds] for name, folds in held_out.items()})


@dataclass(frozen=True)
class OwnModel:
    """What one fold's own model says of every row, for a label owner that cannot see the join."""

    scored: Scored
    is_held_out: Flags
    subsamples: Ints
    on_all_held_out: Results
    """Its results on the held-out rows, matched or not."""


def own_models(
    dataset: Dataset, rows: Ints, binned: BinnedColumns, folds: Sequence[Fold]
) -> list[OwnModel]:
    """Train each fold's own model, on these `rows` of the file, which have `binned`."""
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
    grow_folds(backend, folds)
    return models

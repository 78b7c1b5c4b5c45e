"""Training with every table at hand: the reference that every protocol must equal."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from vertree.core.assessment.diagnostics import Alone
from vertree.core.errors import InputError
from vertree.core.fit.alone import measure_alone
from vertree.core.fit.comparison import Contest, Variant
from vertree.core.fit.job import Series, grow_series
from vertree.core.fit.pooled_rows import PooledRows
from vertree.core.fit.profile import Counted, check_classes, figures_of
from vertree.core.fit.training import ClearBackend, train
from vertree.core.model.building import label_part, owner_part, skeletons_of
from vertree.core.model.conclusions import conclusions_of
from vertree.core.model.findings import Compared, Profiled, Value
from vertree.core.model.parts import new_job_id
from vertree.core.model.storage import Model
from vertree.core.model.strengths import FEWEST_IN_A_CLASS
from vertree.core.model.trained import Trained
from vertree.core.prepare.dataset import ABSENT, Dataset
from vertree.core.prepare.folds import tested_folds
from vertree.core.prepare.id_habits import IdStyle, side_by_side
from vertree.core.prepare.join import joined_rows
from vertree.core.prepare.keys import paired_ids
from vertree.core.prepare.sample import matches_in_file, rates_from
from vertree.core.system.arrays import Flags
from vertree.core.system.progress import Progress, quiet, titled
from vertree.core.tree.layout import ColumnLayout

POOLED = "pooled"
"""The name of the only owner in a model grown from one table."""


class _WithPartners(PooledRows):
    """Rows whose label owner also trains by itself, for the verdict on its partners."""

    def measure_alone(self) -> Alone:
        folds = tested_folds(self._labelled.settings, self._labelled.holds_out)
        return measure_alone(self._labelled, self._rows, folds, self._counts_only)


class Pool:
    """The owners' datasets, joined and binned as a job would have them."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        self.label_owner = next(at for at, dataset in enumerate(datasets) if dataset.labels)
        self.labelled = labelled = datasets[self.label_owner]
        ids = paired_ids([dataset.table for dataset in datasets], self.label_owner)
        offered = joined_rows(ids, self.label_owner, labelled.usable, "left")
        self._has = np.stack(offered) != ABSENT
        self._is_kept = self._has.all(axis=0) | (labelled.settings.join == "left")
        rows = [places[self._is_kept] for places in offered]
        if not all((places != ABSENT).any() for places in rows):
            styles = {dataset.table.origin: IdStyle.of(dataset.table) for dataset in datasets}
            pairs = list(combinations(styles, 2))
            raise InputError(f"no ID is common to all owners. {side_by_side(styles, pairs)}")
        self.rows = rows[self.label_owner]
        """The job's rows, as places in the label owner's file."""
        self.matches = [places != ABSENT for places in rows]
        """For each owner, which of the job's rows it has."""
        matched = (round(int(has.sum()), -1) for has in self.matches)
        self.files = [
            dataset.binned(matches_in_file(count, len(labelled.usable), labelled.population))
            for dataset, count in zip(datasets, matched, strict=True)
        ]
        """Each owner's bins for its whole file."""
        self.columns = [file.take(places) for file, places in zip(self.files, rows, strict=True)]
        """Each owner's bins for the job's rows."""

    def overlap_of(self, partner: int) -> float:
        """Return the fraction of the label owner's rows that the owner with this number has."""
        return self._fraction(self._has[partner])

    def match_rate_of(self, partner: int) -> float:
        """Do as `overlap_of` does, for the rows that the join keeps."""
        return self._fraction(self._has[partner] & self._is_kept)

    def _fraction(self, flags: Flags) -> float:
        """Return the fraction of the file that these flags for the offered rows stand for."""
        if sample := self.labelled.sample:
            return float(rates_from(sample.portions[flags].sum(), len(flags)))
        return int(flags.sum()) / len(flags)


def fit(dataset: Dataset, progress: Progress = quiet) -> tuple[Model, Trained]:
    """Grow the model of one table, whose one owner is called `POOLED`."""
    return fit_joined({POOLED: dataset}, progress)


def fit_joined(
    datasets: Mapping[str, Dataset], progress: Progress = quiet, counts_only: bool = False
) -> tuple[Model, Trained]:
    """Grow the model that these owners would grow together, with a part for each."""
    pool = Pool(list(datasets.values()))
    label_owner = pool.label_owner
    labelled = pool.labelled
    settings = labelled.settings
    kind = _WithPartners if len(datasets) > 1 else PooledRows
    source = kind(labelled, pool.rows, pool.columns, counts_only)
    trained = source.as_stored(train(source, settings, progress))

    job = new_job_id()
    counts = {name: len(dataset.table.columns) for name, dataset in datasets.items()}
    rates = {
        name: pool.match_rate_of(owner)
        for owner, name in enumerate(datasets)
        if owner != label_owner
    }
    overlaps = {name: pool.overlap_of(list(datasets).index(name)) for name in rates}
    shapes = source.handed_shapes
    whole = trained.as_part(
        job,
        None,
        settings,
        counts,
        label_owner,
        match_rates=rates,
        shapes=shapes,
        overlaps=overlaps,
    )
    label = label_part(labelled, source.side.scale, source.values(trained.trees))
    label = label.concluded(conclusions_of(whole, with_profile=True))
    layout = ColumnLayout(label_owner, tuple(counts.values()))
    parts = {}
    for number, (name, dataset) in enumerate(datasets.items()):
        skeletons = skeletons_of(trained.trees, layout, number)
        its_label = label if number == label_owner else None
        parts[name] = owner_part(dataset, pool.files[number], job, name, skeletons, its_label)
    return Model(whole, parts), trained


def profile_joined(datasets: Mapping[str, Dataset]) -> Profiled:
    """Rank all the owners' columns, by name, against a label that has classes."""
    for dataset in datasets.values():
        check_classes(dataset)
    pool = Pool(list(datasets.values()))
    labelled = pool.labelled
    counted = Counted.of(labelled, pool.rows)
    label_owner = list(datasets)[pool.label_owner]
    found = Profiled(
        label_owner=label_owner,
        classes=len(counted.weights),
        rows=counted.rows,
        holds_out=labelled.holds_out,
        join=labelled.settings.join,
        columns=tuple(
            figures
            for owner, columns in zip(datasets, pool.columns, strict=True)
            for figures in figures_of(owner, columns, counted, labelled)
        ),
        thinly_matched=tuple(
            owner
            for owner, has in zip(datasets, pool.matches, strict=True)
            if owner != label_owner
            and (counted.weights[:, has] > 0).sum(axis=1).min() < FEWEST_IN_A_CLASS
        ),
    )
    names = {
        owner: [column.name for column in dataset.table.columns]
        for owner, dataset in datasets.items()
    }
    return found.named(names).ranked()


def compare_joined(
    datasets: Mapping[str, Dataset],
    trials: Sequence[Mapping[str, Value]],
    progress: Progress = quiet,
) -> Compared:
    """Compare these `trials` of settings or, without any, the partners."""
    pool = Pool(list(datasets.values()))
    contest = Contest(pool.labelled.settings, list(datasets), pool.label_owner, trials)
    folds = contest.folds(pool.labelled.holds_out)

    def backend(variant: Variant) -> ClearBackend:
        labelled = pool.labelled.varied(variant.changes)
        columns = [pool.columns[owner] for owner in sorted({pool.label_owner, *variant.partners})]
        return ClearBackend(PooledRows(labelled, pool.rows, columns), labelled.settings)

    grown = grow_series(
        [
            Series(backend(variant), folds, titled(progress, f"model {number}"))
            for number, variant in enumerate(contest.variants, 1)
        ]
    )
    alone = Alone.of({}) if trials else measure_alone(pool.labelled, pool.rows, folds)
    held_out = [series.held_out for series in grown]
    return contest.judged(held_out, alone)

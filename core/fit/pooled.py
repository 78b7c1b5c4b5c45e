"""Training with every table at hand: the reference that every protocol must equal."""

from collections.abc import Mapping

from vertree.core.assessment.diagnostics import Alone
from vertree.core.errors import InputError
from vertree.core.fit.alone import measure_alone
from vertree.core.fit.pooled_rows import PooledRows
from vertree.core.fit.training import train
from vertree.core.model.building import label_part, owner_part, skeletons_of
from vertree.core.model.conclusions import conclusions_of
from vertree.core.model.parts import new_job_id
from vertree.core.model.storage import Model
from vertree.core.model.trained import Trained
from vertree.core.prepare.dataset import ABSENT, Dataset
from vertree.core.prepare.join import joined_rows
from vertree.core.system.progress import Progress, quiet
from vertree.core.tree.layout import ColumnLayout

POOLED = "pooled"
"""The name of the only owner in a model grown from one table."""


class _WithPartners(PooledRows):
    """Rows whose label owner also trains by itself, for the verdict on its partners."""

    def measure_alone(self) -> Alone:
        return measure_alone(self._labelled, self._rows, self._counts_only)


def fit(dataset: Dataset, progress: Progress = quiet) -> tuple[Model, Trained]:
    """Grow the model of one table, whose one owner is called `POOLED`."""
    return fit_joined({POOLED: dataset}, progress)


def fit_joined(
    datasets: Mapping[str, Dataset], progress: Progress = quiet, counts_only: bool = False
) -> tuple[Model, Trained]:
    """Grow the model that these owners would grow together, with a part for each."""
    everyone = list(datasets.values())
    label_owner = next(number for number, dataset in enumerate(everyone) if dataset.labels)
    labelled = everyone[label_owner]
    settings = labelled.settings
    ids = [dataset.table.ids for dataset in everyone]
    rows = joined_rows(ids, label_owner, labelled.usable, settings.join)
    if not all((places != ABSENT).any() for places in rows):
        raise InputError("no ID is common to all owners")

    matched = [round(int((places != ABSENT).sum()), -1) for places in rows]
    binned = [dataset.binned(count) for dataset, count in zip(everyone, matched, strict=True)]
    columns = [whole_file.take(places) for whole_file, places in zip(binned, rows, strict=True)]
    kind = _WithPartners if len(everyone) > 1 else PooledRows
    source = kind(labelled, rows[label_owner], columns, counts_only)
    trained = train(source, settings, progress)
    trained = trained.in_fine_bins(source.working.handed_shapes, source.working.maps)

    job = new_job_id()
    counts = {name: len(dataset.table.columns) for name, dataset in datasets.items()}
    whole = trained.as_part(job, None, settings, counts, label_owner)
    label = label_part(labelled, source.side.scale, source.values(trained.trees))
    label = label.concluded(conclusions_of(whole, with_profile=True))
    layout = ColumnLayout(label_owner, tuple(counts.values()))
    parts = {}
    for number, (name, dataset) in enumerate(datasets.items()):
        skeletons = skeletons_of(trained.trees, layout, number)
        its_label = label if number == label_owner else None
        parts[name] = owner_part(dataset, binned[number], job, name, skeletons, its_label)
    return Model(whole, parts), trained

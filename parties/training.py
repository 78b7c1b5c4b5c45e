"""An owner's program for a training job, around its protocol's half."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vertree.core.assessment.diagnostics import Alone
from vertree.core.errors import RefusalError
from vertree.core.fit.alone import measure_alone
from vertree.core.fit.job import Backend, grow_folds
from vertree.core.model.building import label_part, owner_part
from vertree.core.model.parts import Conclusions
from vertree.core.prepare.dataset import Dataset
from vertree.core.prepare.folds import Fold, Use, folds_of, tested_folds
from vertree.core.prepare.labels import ClassLabels
from vertree.core.protocols.job_settings import JobSettings, check_served
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.system.arrays import Ints
from vertree.core.system.progress import Progress
from vertree.core.system.typed_json import read_json, write_json
from vertree.parties.alignment import align
from vertree.parties.folds import BoostingProgram, FoldProgram, TreeProgram
from vertree.parties.job import Job
from vertree.parties.site import DataSource
from vertree.wire.generated.common_pb2 import Done
from vertree.wire.generated.job_pb2 import Scorecards, Stage, TrainAlone


def dataset_for(settings: JobSettings, source: DataSource, name: str) -> Dataset:
    """Read an owner's file, or raise a `RefusalError` if it needs more than the protocol can do."""
    overrides = {"class_weight": source.class_weight, "task": source.task}
    chosen = settings.changed(tree={key: value for key, value in overrides.items() if value})
    dataset = Dataset.read(source.data, chosen, source.reading, name, source.guards)
    task = "classification" if isinstance(dataset.labels, ClassLabels) else "regression"
    if dataset.labels and settings.tree.task not in ("auto", task):
        raise RefusalError(f"its dataset is for {task}, which a job cannot change")
    check_served(settings, dataset)
    return dataset


def train_fold_by_fold(job: Job, settings: JobSettings, dataset: Dataset) -> None:
    """Grow each fold's model, and store this owner's part of the last."""
    channel = job.channel
    rows = align(job, dataset.table, dataset.usable)
    _check_classes(dataset, rows)
    channel.send(Done())
    final = grow_folds(_Follower(job, settings, dataset, rows), folds_of(settings)).model
    if dataset.labels and (tested := tested_folds(settings, dataset.holds_out)):
        channel.receive(TrainAlone)
        alone = measure_alone(dataset, rows, tested, PROTOCOLS[settings.protocol].counts_only)
        channel.send(Scorecards(scorecards=write_json(Alone, alone)))
    stage = channel.receive(Stage)
    job.admission.note_dominance(stage.rests_on_one_column)
    skeletons = final.first_trees(stage.trees)
    label = None
    if dataset.labels:
        conclusions = read_json(Conclusions, stage.conclusions, "the assessment")
        label = label_part(dataset, final.scale, final.values(stage.trees)).concluded(conclusions)
    job.admission.keep(
        owner_part(dataset, final.binned, job.terms.job, job.site.name, skeletons, label)
    )
    channel.send(Done())


@dataclass(frozen=True)
class _Follower(Backend[FoldProgram[Any], None]):
    """An owner's back end. It takes the coordinator's steps, and learns no tally."""

    job: Job
    settings: JobSettings
    dataset: Dataset
    rows: Ints

    def grow_tree(self, fold: Fold, progress: Progress) -> TreeProgram:
        program = TreeProgram(self.job, self.settings, self.dataset, fold, self.rows)
        program.grow_single_tree()
        return program

    def start_boosting(self, fold: Fold) -> BoostingProgram:
        return BoostingProgram(self.job, self.settings, self.dataset, fold, self.rows)

    def test(self, model: FoldProgram[Any], fold: Fold) -> None:
        model.help_measure()


def _check_classes(dataset: Dataset, rows: Ints) -> None:
    fewest = dataset.guards.fewest_rows
    labels = dataset.labels
    if fewest > 1 and isinstance(labels, ClassLabels):
        training = rows[dataset.sampler.uses(Fold())[rows] == Use.TRAINING]
        if ((sizes := np.bincount(labels.classes[training])) < fewest)[sizes > 0].any():
            raise RefusalError(
                f"a class has fewer training rows than its policy's min_class_rows = {fewest}, and "
                "count tables would give those rows away; merge it with rename, or use protocol mpc"
            )

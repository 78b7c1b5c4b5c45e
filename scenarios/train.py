"""Training: across a scenario's owners, or on one table for comparison."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from vertree.coordinator.checkpoints import (
    Checkpoint,
    holding,
    interrupted_in,
    remove,
    to_resume,
    training_with,
)
from vertree.core.errors import InputError, VertreeError
from vertree.core.model.parts import new_job_id
from vertree.core.model.storage import RESULT_FILE, Model
from vertree.core.prepare.id_habits import match_notes
from vertree.core.protocols.job_settings import JobSettings
from vertree.core.protocols.jobs.train import ONLY_BOOSTING_RESUMES, can_be_resumed
from vertree.core.protocols.protocol import PROTOCOLS
from vertree.core.protocols.resuming import job_facts
from vertree.core.protocols.terms import Terms
from vertree.core.render.summary import Json
from vertree.core.settings.base import COORDINATOR, only
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.training import TrainingSettings
from vertree.core.system.folders import CHECKPOINTS, writing
from vertree.core.system.progress import Progress, quiet
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import (
    Backend,
    CoordinatorSetup,
    OwnerSetup,
    Reports,
)
from vertree.scenarios.results import Result, local_cost, new_run_folder, row_counts
from vertree.scenarios.scenario import Scenario


@contextmanager
def saving(out: Path | None, overwrite: bool) -> Iterator[Callable[[Result], Result]]:
    """Check `out` before the work begins, and yield a function that saves a result there."""
    if out is None:
        yield lambda result: result
        return
    shelf = out / CHECKPOINTS
    if not overwrite and any(checkpoint.has_rounds for checkpoint in interrupted_in(shelf)):
        raise InputError(
            f"{out} holds an interrupted job; carry on with vertree run --resume, or start again "
            "with --overwrite"
        )
    with new_run_folder(out, overwrite) as folder:

        def save(result: Result) -> Result:
            with writing(out, VertreeError):
                return result.written_into(folder)

        yield save
    for superseded in interrupted_in(shelf):
        remove(superseded)


def train_into(
    out: Path | None,
    settings: JobSettings,
    owners: Sequence[OwnerSetup],
    overwrite: bool = False,
    resume: bool = False,
    backend: Backend = as_processes,
    progress: Progress = quiet,
) -> Result:
    """Train as `train` does, and save the result in any `out`, which meanwhile has a checkpoint.

    With `resume`, carry on with the job that was interrupted there, or else start afresh.
    """
    if out is None:
        if resume:
            raise InputError("--resume needs the --out of the interrupted job")
        return train(settings, owners, backend, progress)
    shelf = out.absolute() / CHECKPOINTS
    told, _ = with_class_names_at_home(settings.for_local_job()[0], owners)
    resumed = None
    notes = []
    if resume:
        resumed = to_resume(shelf, job_facts([owner.name for owner in owners], told))
    if resume and not resumed:
        if (out / RESULT_FILE).exists() and not overwrite:
            raise InputError(f"{out} holds a finished run, and no job to resume")
        reason = (
            f"{out} holds no interrupted job" if can_be_resumed(told) else ONLY_BOOSTING_RESUMES
        )
        notes.append(f"{reason}, so this job started from the beginning")
    # The checkpoint is made once `out` has been checked, and is kept until the result is in place.
    with ExitStack() as until_saved, saving(out, overwrite or resumed is not None) as save:
        checkpoint = None
        if can_be_resumed(told):
            if not out.exists():
                until_saved.callback(_remove_if_empty, out)
            checkpoint = until_saved.enter_context(holding(shelf, resumed))
        result = train(settings, owners, backend, progress, checkpoint)
        return save(replace(result, notes=(*notes, *result.notes)))


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def setups_of(scenario: Scenario) -> list[OwnerSetup]:
    """What each of a scenario's owners is started with."""
    return [
        OwnerSetup(name=name, data=file.data, reading=file.reading)
        for name, file in scenario.owners.items()
    ]


def train(
    settings: JobSettings,
    owners: Sequence[OwnerSetup],
    backend: Backend = as_processes,
    progress: Progress = quiet,
    checkpoint: Checkpoint | None = None,
) -> Result:
    """Run one training job on `backend`, and gather every party's part into one model."""
    start = time.perf_counter()
    cpu_start = time.process_time()
    settings, stand_in = settings.for_local_job()
    settings, owners = with_class_names_at_home(settings, owners)
    names = tuple(owner.name for owner in owners)
    terms = Terms(job=new_job_id(), owners=names, work=training_with(checkpoint, settings))
    folder = checkpoint.folder if checkpoint else None
    if folder:
        owners = [
            owner.model_copy(update={"unfinished": folder / "owners" / owner.name})
            for owner in owners
        ]
    reports = backend(CoordinatorSetup(terms=terms, checkpoint=folder), owners, progress)
    parts = {name: report.part for name, report in reports.owners.items() if report.part}
    model = Model(reports.coordinator.part, parts)
    alignment = reports.coordinator.alignment
    assert alignment is not None
    cost = cost_of(reports, time.perf_counter() - start, time.process_time() - cpu_start)
    cost |= PROTOCOLS[settings.protocol].machinery()
    rows = row_counts(model, alignment)
    return Result(model, rows, cost, (*stand_in, *notes_of(reports), *_idle_options(settings)))


def with_class_names_at_home(
    settings: JobSettings, owners: Sequence[OwnerSetup]
) -> tuple[JobSettings, Sequence[OwnerSetup]]:
    """Move any weights by class name to the label owner, since the terms may hold no names."""
    if not isinstance(weights := settings.tree.class_weight, dict):
        return settings, owners
    weighted = {"class_weight": weights}
    moved = [
        owner.model_copy(update=weighted) if owner.reading.label else owner for owner in owners
    ]
    return settings.changed(tree={"class_weight": "none"}), moved


def fit(
    data: Path | pa.Table,
    reading: ReadSettings,
    settings: TrainingSettings,
    progress: Progress = quiet,
) -> Result:
    """Grow the model of one pooled table, in this process."""
    from vertree.core.fit.pooled import POOLED

    return _fit_here(settings, [OwnerSetup(name=POOLED, data=data, reading=reading)], progress)


def fit_scenario(
    settings: JobSettings, owners: Sequence[OwnerSetup], progress: Progress = quiet
) -> Result:
    """Pool the owners' files in this process: the reference that `train` must equal."""
    settings, _ = settings.for_local_job()
    counts_only = PROTOCOLS[settings.protocol].counts_only and not settings.tree.is_boosting
    is_weighted = any(owner.reading.weight for owner in owners)
    return _fit_here(
        only(TrainingSettings, settings.spelled_out()),
        owners,
        progress,
        counts_only and not is_weighted,
    )


def _fit_here(
    settings: TrainingSettings,
    owners: Sequence[OwnerSetup],
    progress: Progress,
    counts_only: bool = False,
) -> Result:
    from vertree.core.fit.pooled import fit_joined
    from vertree.core.prepare.dataset import Dataset
    from vertree.core.prepare.join import partners_have, pooled_match_notes

    start = time.perf_counter()
    cpu_start = time.process_time()
    datasets = {
        owner.name: Dataset.read(
            owner.data, settings, owner.reading, owner.name if len(owners) > 1 else "the table"
        )
        for owner in owners
    }
    model, trained = fit_joined(datasets, progress, counts_only)
    rows = row_counts(model)
    notes = [note for dataset in datasets.values() for note in dataset.notes]
    if len(owners) > 1:
        tables = {name: dataset.table for name, dataset in datasets.items()}
        label_owner = next(name for name, dataset in datasets.items() if dataset.labels)
        tables[label_owner] = tables[label_owner].take(datasets[label_owner].usable)
        rows["partners"] = partners_have(tables, label_owner)
        notes += pooled_match_notes(tables, label_owner, rows["partners"])
        if settings.join == "left":
            rows["matched"] = min(rows["partners"].values())
        rows["owners"] = {name: len(dataset.usable) for name, dataset in datasets.items()}
    cost = local_cost(start, cpu_start, trained.seconds)
    return Result(model, rows, cost, (*notes, *_idle_options(settings)))


def _idle_options(settings: TrainingSettings) -> list[str]:
    tree = settings.tree
    idle = (tree.model_extra or {}).keys() - type(tree.options).model_fields.keys()
    return [f"{key} has no effect under learner {tree.learner}" for key in sorted(idle)]


def cost_of(reports: Reports, seconds: float, launcher_cpu_seconds: float) -> Json:
    """A job's time, traffic and memory, given the wall and CPU seconds of this process.

    Its CPU time is the parties' sum. Starting them and relaying for them is listed apart.
    """
    parties = {**reports.owners, COORDINATOR: reports.coordinator}
    traffic = reports.coordinator.traffic
    if reports.startup_cpu_seconds is None:  # The parties were this process's threads.
        cpu = {"cpu_seconds": launcher_cpu_seconds, "launcher_cpu_seconds": 0.0}
    else:
        cpu = {
            "cpu_seconds": sum(report.cpu_seconds for report in parties.values()),
            "launcher_cpu_seconds": launcher_cpu_seconds + reports.startup_cpu_seconds,
        }
    return {
        "seconds": {"total": seconds, "fit": reports.coordinator.fit_seconds},
        **cpu,
        "bytes": traffic.bytes,
        "rounds": traffic.rounds,
        "trips": traffic.one_way_trips,
        "critical_bytes": traffic.critical_bytes,
        "bytes_by_phase": traffic.by_phase,
        "parties": {
            name: {"cpu_seconds": report.cpu_seconds, "peak_memory": report.peak_memory}
            for name, report in parties.items()
        },
    }


def notes_of(reports: Reports) -> tuple[str, ...]:
    """The owners' notes for the user, and one more if few IDs matched or more of them might."""
    notes = [note for report in reports.owners.values() for note in report.notes]
    counts = reports.coordinator.alignment
    assert counts is not None
    are_few = all(counts.matched_at(name) < rows / 2 for name, rows in counts.owners_rows.items())
    label_owner = list(counts.owners_rows)[counts.label_owner]
    notes += match_notes(reports.id_styles, label_owner, counts.partners_have, are_few)
    return tuple(notes)

"""Predicting and evaluating with a saved model whose parts are all at hand."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
import pyarrow as pa

from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.fit import pooled
from vertree.core.model.parts import new_job_id
from vertree.core.model.predictions import Answers, Predictions, Question
from vertree.core.model.rereading import read_later
from vertree.core.model.storage import Model
from vertree.core.protocols.terms import PredictionTask, Terms
from vertree.core.render.naming import class_names
from vertree.core.render.summary import Json, metrics
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.progress import quiet
from vertree.core.tables.table import Table
from vertree.scenarios.local.launcher import as_processes
from vertree.scenarios.local.messages import Backend, CoordinatorSetup, OwnerSetup, Reports
from vertree.scenarios.train import notes_of

Files = Mapping[str, tuple[Path | pa.Table, ReadSettings]]
"""Each owner's data, and the reading settings that differ from those of training."""


@dataclass(frozen=True)
class Predicted:
    """The label owner's predictions, with notes for the user."""

    predictions: Predictions
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Evaluated:
    """The metrics of one set of rows, as `--json` gives them, with notes for the user."""

    metrics: Json
    notes: tuple[str, ...]


def predict(
    model: Model,
    files: Files,
    question: Question,
    positive: str | None = None,
    backend: Backend = as_processes,
) -> Predicted:
    """Predict each row of the label owner's file. `positive` is the class of a threshold."""
    coordinator, label = model.whole()
    answers = Answers.to(question, label, positive)
    if model.pooled:
        table = _pooled_table(model, files, labelled=False)
        found = answers.of_leaf[pooled.leaves_of(model, table)]
        return Predicted(answers.for_rows(table, np.arange(len(table)), found), table.notes)
    task = PredictionTask(model_job=coordinator.job, question=question)
    reports = _jointly(model, files, task, positive, backend)
    predictions = reports.owners[coordinator.owners[coordinator.label_owner]].result
    assert isinstance(predictions, Predictions)
    notes = notes_of(reports)
    if lacking := predictions.unanswered:
        rows = f"{lacking:,} of {len(predictions.answer_of_row):,} rows"
        notes = (f"{rows} have no prediction, because another owner lacks their ID", *notes)
    return Predicted(predictions, notes)


def evaluate(
    model: Model,
    files: Files,
    question: Question,
    positive: str | None = None,
    backend: Backend = as_processes,
) -> Evaluated:
    """Measure the model on the labelled rows that all the files have."""
    coordinator, label = model.whole()
    verdicts = Answers.to(question, label, positive).of_leaf
    if model.pooled:
        table = _pooled_table(model, files, labelled=True)
        scores = pooled.evaluate(model, table, verdicts)
        return Evaluated(metrics(scores, class_names(model)), table.notes)
    task = PredictionTask(model_job=coordinator.job, evaluate=True)
    reports = _jointly(model, files, task, None, backend, tuple(verdicts.tolist()))
    label_owner = reports.owners[coordinator.owners[coordinator.label_owner]]
    measured = reports.coordinator.metrics or label_owner.result
    assert measured is not None and not isinstance(measured, Predictions) and label_owner.matching
    notes = notes_of(reports)
    if lacking := label_owner.matching.rows - label_owner.matching.common:
        notes = (f"left out {lacking:,} labelled rows whose ID another owner lacks", *notes)
    return Evaluated(metrics(measured, class_names(model)), notes)


def _pooled_table(model: Model, files: Files, labelled: bool) -> Table:
    data, changes = files[pooled.POOLED]
    table = read_later(model.owners[pooled.POOLED], data, changes, labelled)
    if not len(table):
        raise InputError(f"{table.origin} has no row with a label")
    return table


def _jointly(
    model: Model,
    files: Files,
    task: PredictionTask,
    positive: str | None,
    backend: Backend,
    verdicts: tuple[int, ...] = (),
) -> Reports:
    coordinator, _ = model.whole()
    for name in files:
        if name not in coordinator.owners:
            hint = suggestion(name, coordinator.owners)
            raise InputError(f"the model has no owner {quoted(name)}; {hint}")
    setups = []
    for name in coordinator.owners:
        if name not in files:
            raise InputError(f"every owner takes part, so add --data {name}=FILE")
        data, reading = files[name]
        setup = OwnerSetup(name=name, data=data, reading=reading)
        setup.part = model.owners[name]
        setup.positive = positive if setup.part.label else None
        setups.append(setup)
    terms = Terms(job=new_job_id(), owners=coordinator.owners, task=task)
    reports = backend(
        CoordinatorSetup(terms=terms, part=coordinator, verdicts=verdicts), setups, quiet
    )
    _refuse_swapped_files(model, reports)
    return reports


def _refuse_swapped_files(model: Model, reports: Reports) -> None:
    """Owners may use the same column names, so a swap need not fail by itself."""
    now = {
        name: set(report.matching.header)
        for name, report in reports.owners.items()
        if report.matching
    }
    then = {name: set(part.column_names) for name, part in model.owners.items()}
    for one, other in permutations(now, 2):
        moved = (then[one] - now[one]) & (now[other] - then[other])
        if moved and then[one] <= now[other] and then[other] <= now[one]:
            raise InputError(
                f"the files of {one} and {other} seem to be swapped: {other}'s has "
                f"{one}'s column {quoted(min(moved))}, and {one}'s lacks it"
            )

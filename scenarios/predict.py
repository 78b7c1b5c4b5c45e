"""Predicting and evaluating with a saved model whose parts are all at hand."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import pyarrow as pa

from vertree.core.assessment.segments import Measurement
from vertree.core.errors import InputError, quoted, suggestion
from vertree.core.model.evaluation import in_units
from vertree.core.model.explanations import published_by
from vertree.core.model.kinds import SingleTree
from vertree.core.model.match_rates import (
    MatchRateError,
    match_counts,
    notes_on_falls,
    rates_to_keep,
    refuse_shortfall,
    with_local_advice,
)
from vertree.core.model.parts import LabelPart, new_job_id
from vertree.core.model.pooled_prediction import count_matches, evaluate_pooled, predict_pooled
from vertree.core.model.predictions import (
    Predictions,
    Question,
    check_question,
    positive_class,
)
from vertree.core.model.rereading import read_later
from vertree.core.model.sealed import with_used_columns
from vertree.core.model.storage import Model
from vertree.core.prepare.join import pooled_match_notes
from vertree.core.protocols.jobs.evaluate import Evaluation
from vertree.core.protocols.jobs.predict import Prediction
from vertree.core.protocols.terms import AnyWork, Terms
from vertree.core.render.labels import class_names
from vertree.core.render.measurement import beyond_metrics
from vertree.core.render.summary import Json, metrics
from vertree.core.settings.reading import ReadSettings
from vertree.core.system.progress import Progress, quiet
from vertree.core.tables.table import Table
from vertree.core.tree.metrics import Metrics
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
    found: Json
    """The main metric's `score`, and any `segments`."""
    notes: tuple[str, ...]


def predict(
    model: Model,
    files: Files,
    question: Question,
    positive: str | None = None,
    backend: Backend = as_processes,
    progress: Progress = quiet,
) -> Predicted:
    """Predict each row of the label owner's file. `positive` is the class of a threshold.

    Once a partner has left, this one process applies the model, since too few parties may remain.
    """
    coordinator, label = model.whole()
    positive = positive or _positive_of(model, files)
    check_question(question, label, positive)
    about = _about(question, label, positive) + _weighting(model, question)
    if coordinator.protocol is None or model.departed:
        tables = read_tables(model, files, labelled=False)
        notes = check_matches(model, tables) + _notes_in(tables)
        published = {
            name: published_by(part, files[name][1], tables[name].origin)
            for name, part in model.owners.items()
        }
        predictions = predict_pooled(model, tables, question, positive, published)
        return _predicted(model, predictions, about + notes)
    work = Prediction.of(coordinator, question)
    reports = _jointly(model, files, work, positive, backend, progress)
    result = reports.owners[coordinator.owners[coordinator.label_owner]].result
    assert isinstance(result, Predictions)
    return _predicted(model, result, about + _notes_from(model, reports))


def _weighting(model: Model, question: Question) -> tuple[str, ...]:
    """A note if the question turns on probabilities that class weights have shifted."""
    if not model.has_weighted_classes or question == Question(segmenting=question.segmenting):
        return ()
    return (
        "the probabilities are weighted: the model was trained with class weights, so they "
        "overstate the heavier classes",
    )


def _predicted(model: Model, predictions: Predictions, notes: tuple[str, ...]) -> Predicted:
    # In format 1 only the coordinator's part knows of class weights.
    predictions = predictions.model_copy(update={"weighs_classes": model.has_weighted_classes})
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
    progress: Progress = quiet,
) -> Evaluated:
    """Measure the model on the labelled rows that all the files have."""
    coordinator, label = model.whole()
    positive = positive or _positive_of(model, files)
    check_question(question, label, positive)
    about = _about(question, label, positive) + _weighting(model, question)
    if coordinator.protocol is None or model.departed:
        tables = read_tables(model, files, labelled=True, by=question.by)
        notes = check_matches(model, tables) + _notes_in(tables)
        measured = evaluate_pooled(model, tables, question, positive)
        return _evaluated(model, measured, question, about + notes)
    verdicts: tuple[int, ...] = ()
    if (
        label.classes
        and not model.is_boosted
        and Evaluation.of(coordinator, question).protocol is None
    ):
        # The older protocols' table of leaves serves any threshold, given each leaf's class.
        tree = SingleTree.of_coordinator(coordinator)
        verdicts = tuple(tree.answers_by_leaf(question, label, positive).places.tolist())
        question = Question()
    work = Evaluation.of(coordinator, question)
    reports = _jointly(model, files, work, positive, backend, progress, verdicts)
    label_owner = reports.owners[coordinator.owners[coordinator.label_owner]]
    told = label_owner.result
    if exact := reports.coordinator.measured:
        measured = in_units(label, exact)
    else:
        assert isinstance(told, Metrics)
        measured = Measurement(told)
    if isinstance(told, Measurement):
        measured = measured.named([segment.name for segment in told.segments])
    assert label_owner.matching
    notes = about + _notes_from(model, reports)
    if lacking := label_owner.matching.rows - measured.metrics.rows:
        notes = (f"left out {lacking:,} labelled rows whose ID another owner lacks", *notes)
    return _evaluated(model, measured, question, notes)


def _evaluated(
    model: Model, measured: Measurement, question: Question, notes: tuple[str, ...]
) -> Evaluated:
    classes = class_names(model)
    found = beyond_metrics(measured, classes, question.by)
    return Evaluated(metrics(measured.metrics, classes), found, notes)


def _about(question: Question, label: LabelPart, positive: str | None) -> tuple[str, ...]:
    """A note that names the positive class, if the question turns on it."""
    if label.classes is None or (question.threshold is None and not question.explain):
        return ()
    return (f"the positive class is {quoted(label.classes[positive_class(label, positive)])}",)


def _positive_of(model: Model, files: Files) -> str | None:
    """The positive class, as the label owner's settings name it now or did in training."""
    name, part = next((name, part) for name, part in model.owners.items() if part.label)
    return (files[name][1].positive if name in files else None) or part.reading.positive


def read_tables(
    model: Model, files: Files, labelled: bool, by: str | None = None
) -> dict[str, Table]:
    """Read each owner's file as in training, with the label if `labelled`."""
    check_owners(model, files)
    return {
        name: read_later(part, *files[name], labelled, by) for name, part in model.owners.items()
    }


def _notes_in(tables: Mapping[str, Table]) -> tuple[str, ...]:
    return tuple(note for table in tables.values() for note in table.notes)


def check_matches(model: Model, tables: Mapping[str, Table]) -> tuple[str, ...]:
    """Raise an `InputError` if a partner has far fewer rows than usual. Return any lesser notes."""
    counts = count_matches(model, tables)
    on_ids: list[str] = []
    if any(count.has_fallen for count in counts):
        label_owner = next(name for name, part in model.owners.items() if part.label)
        have = {count.partner: count.matched for count in counts}
        on_ids = pooled_match_notes(tables, label_owner, have)
    try:
        refuse_shortfall(counts)
    except MatchRateError as error:
        raise InputError("; ".join([with_local_advice(error), *on_ids])) from None
    left = (f"{name}'s columns count as missing in every row" for name in model.departed)
    return (*left, *notes_on_falls(counts), *on_ids)


def _notes_from(model: Model, reports: Reports) -> tuple[str, ...]:
    """Return a job's notes, after any on a left join's partners that match less than usual."""
    whole, _ = model.whole()
    alignment = reports.coordinator.alignment
    assert alignment is not None
    have = alignment.partners_matched if whole.settings.join == "left" else {}
    counts = match_counts(rates_to_keep(whole), have, alignment.offered)
    return (*notes_on_falls(counts), *notes_of(reports))


def check_owners(model: Model, files: Files) -> None:
    """Raise an `InputError` unless each remaining owner has a file, and no stranger has."""
    for name in files:
        if name not in model.owners and name not in model.departed:
            raise InputError(
                f"the model has no owner {quoted(name)}; {suggestion(name, model.owners)}"
            )
    for name in model.whole()[0].owners:
        if name not in files and name not in model.departed:
            raise InputError(f"every owner takes part, so add --data {name}=FILE")


def _jointly(
    model: Model,
    files: Files,
    work: AnyWork,
    positive: str | None,
    backend: Backend,
    progress: Progress,
    verdicts: tuple[int, ...] = (),
) -> Reports:
    """Run the job on `backend`, with each owner's file and part, and return the reports."""
    coordinator, _ = model.whole()
    check_owners(model, files)
    setups = []
    for name in coordinator.owners:
        data, reading = files[name]
        # A user who holds every part may know which columns the model uses.
        part = with_used_columns(model.owners[name], coordinator)
        reading = reading.changed(positive=positive) if part.label else reading
        setups.append(OwnerSetup(name=name, data=data, reading=reading, part=part))
    terms = Terms(job=new_job_id(), owners=coordinator.owners, work=work)
    reports = backend(
        CoordinatorSetup(terms=terms, part=coordinator, verdicts=verdicts), setups, progress
    )
    _refuse_swapped_files(model, reports)
    return reports


def _refuse_swapped_files(model: Model, reports: Reports) -> None:
    """Raise an `InputError` if two owners seem to have been given each other's files.

    Owners may use the same column names, so a swap need not fail by itself.
    """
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

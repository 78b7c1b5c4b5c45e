"""Commands that apply a saved model to other rows."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vertree.cli.flags import REREADING, AsJson, Given, Overwrite, flags, pair
from vertree.cli.output import print_json, print_table, say, say_notes, showing_progress
from vertree.core.errors import InputError
from vertree.core.settings.base import parse
from vertree.core.settings.reading import ReadSettings
from vertree.core.settings.sources import anchored, may_be_url, source_of
from vertree.core.system.files import refuse_existing_file, write_private

if TYPE_CHECKING:
    from vertree.core.model.predictions import Question
    from vertree.core.model.storage import Model
    from vertree.core.render.summary import Json
    from vertree.scenarios.predict import Files

RunDir = Annotated[Path, typer.Argument(metavar="RUN_DIR", help="A folder that --out wrote.")]
Data = Annotated[
    list[str] | None,
    typer.Option(
        metavar="OWNER=FILE",
        help="Once for each owner. After fit TABLE: FILE. A database's URL will do too.",
    ),
]
FromScenario = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Take each owner's file and reading settings from here."),
]
Probabilities = Annotated[
    bool,
    typer.Option(
        "--probabilities", help="Add each class's probability. In effect this shows the row's leaf."
    ),
]
Explain = Annotated[
    bool,
    typer.Option("--explain", help="Add what each own column and each partner gave to the score."),
]
Threshold = Annotated[
    float | None,
    typer.Option(metavar="X", help="Predict the positive class from this probability up."),
]

Positive = Annotated[
    str | None,
    typer.Option(
        metavar="CLASS",
        help="For --threshold and --explain. Default: as in training, or 1, true or yes.",
    ),
]
Without = Annotated[
    list[str] | None,
    typer.Option(metavar="OWNER", help="A left join: count this partner's columns as missing."),
]
By = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Also measure the segments of this label owner's column."),
]
MatchRate = Annotated[
    list[str] | None,
    typer.Option(metavar="OWNER=RATE", help="A left join: expect this rate, not training's."),
]


@flags(reading=REREADING)
def predict(
    run_dir: RunDir,
    *,
    data: Data = None,
    scenario: FromScenario = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Default: standard output.")
    ] = None,
    probabilities: Probabilities = False,
    explain: Explain = False,
    threshold: Threshold = None,
    positive: Positive = None,
    without: Without = None,
    match_rate: MatchRate = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    reading: Given,
) -> None:
    """Predict jointly. Only the label owner gets the results.

    Example: vertree predict model --data bank=new.csv --data partner=new.xlsx --out predicted.csv
    """
    from vertree.core.model.predictions import WEIGHTED
    from vertree.core.model.score_drift import psi_remarks
    from vertree.scenarios.predict import predict

    if as_json and not out:
        raise InputError("--json prints a summary, so name a file for the predictions with --out")
    model = _model(run_dir, without, match_rate)
    question = _question(probabilities, threshold, positive, explain)
    files = _files(model, data, scenario, reading)
    if out:
        _check_out(out, overwrite, files)
    with showing_progress("predicting") as progress:
        predicted = predict(model, files, question, positive, progress=progress)
    say_notes(predicted.notes + psi_remarks(predicted.predictions))
    if out is None:
        print(predicted.predictions.csv(), end="")
        return
    write_private(out, predicted.predictions.csv())
    rows = predicted.predictions.answer_of_row
    answered = len(rows) - predicted.predictions.unanswered
    if as_json:
        facts = {
            "out": str(out),
            "rows": len(rows),
            "predicted": answered,
            "psi": predicted.predictions.psi,
            "notes": predicted.notes,
        }
        print_json(facts | ({WEIGHTED: True} if predicted.predictions.shows_weighted else {}))
    else:
        say(f"wrote {answered:,} {'prediction' if answered == 1 else 'predictions'} to {out}")


@flags(reading=REREADING)
def evaluate(
    run_dir: RunDir,
    *,
    data: Data = None,
    scenario: FromScenario = None,
    by: By = None,
    segments: Annotated[
        int | None, typer.Option(metavar="N", help="The most segments for --by. Default: 10.")
    ] = None,
    threshold: Threshold = None,
    positive: Positive = None,
    without: Without = None,
    match_rate: MatchRate = None,
    as_json: AsJson = False,
    reading: Given,
) -> None:
    """Measure a saved model on other labelled files.

    Example: vertree evaluate model --data bank=march.csv --data partner=march.xlsx
    """
    from vertree.core.model.predictions import segmenting_of
    from vertree.scenarios.predict import evaluate

    model = _model(run_dir, without, match_rate)
    question = _question(False, threshold, positive)
    question = question.model_copy(update={"segmenting": segmenting_of(by, segments)})
    with showing_progress("evaluating") as progress:
        files = _files(model, data, scenario, reading)
        evaluated = evaluate(model, files, question, positive, progress=progress)
    say_notes(evaluated.notes)
    described = {
        "rows": {"aligned": evaluated.metrics["rows"]},
        "metrics": {"test": evaluated.metrics},
        **evaluated.found,
        "notes": evaluated.notes,
    }
    if as_json:
        print_json(described)
    else:
        print_evaluation(evaluated.metrics, evaluated.found, model.whole()[0].protocol)


def print_evaluation(metrics: "Json", found: "Json", protocol: str | None) -> None:
    """Print an evaluation's metrics and what else it `found`, of a model from this protocol."""
    from vertree.scenarios.reports.evaluation import evaluation_remarks, evaluation_tables

    for table in evaluation_tables(metrics, found):
        print_table(table)
    print(evaluation_remarks(metrics, found, protocol))


@flags(reading=REREADING)
def serve(
    run_dir: RunDir,
    *,
    data: Data = None,
    scenario: FromScenario = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65_535, help="Of 127.0.0.1.")] = 8700,
    threshold: Threshold = None,
    positive: Positive = None,
    without: Without = None,
    match_rate: MatchRate = None,
    reading: Given,
) -> None:
    """Start the parties, and answer POST /predict over HTTP until stopped.

    Example: vertree serve model --data bank=customers.csv --data partner=all.csv --port 8700
    """
    from vertree.scenarios.serve import serve

    model = _model(run_dir, without, match_rate)
    with suppress(KeyboardInterrupt):
        files = _files(model, data, scenario, reading)
        serve(model, files, _question(False, threshold, None), positive, port, say)


def _model(run_dir: Path, without: list[str] | None, match_rate: list[str] | None) -> "Model":
    from vertree.core.model.storage import load_model

    named = [pair(text, "--match-rate", "OWNER=RATE") for text in match_rate or ()]
    try:
        rates = {name: float(rate) for name, rate in named}
    except ValueError:
        raise InputError("--match-rate takes a number from 0 to 1, as in partner=0.3") from None
    return load_model(run_dir).for_use(without or (), rates)


def _question(
    probabilities: bool, threshold: float | None, positive: str | None, explain: bool = False
) -> "Question":
    from vertree.core.model.predictions import Question

    if positive is not None and threshold is None and not explain:
        raise InputError("--positive needs --threshold or --explain")
    return parse(
        Question, {"probabilities": probabilities, "threshold": threshold, "explain": explain}
    )


def _check_out(out: Path, overwrite: bool, files: "Files") -> None:
    from vertree.core.tables.read.formats import names_other_format

    if names_other_format(out):
        raise InputError(f"predictions are CSV, so {out} should end in .csv")
    if any(
        isinstance(path, Path) and path.resolve() == out.resolve() for path, _ in files.values()
    ):
        raise InputError(f"--out names {out}, whose data would be lost")
    refuse_existing_file(out, overwrite)


def _files(
    model: "Model", data: list[str] | None, scenario: Path | None, reading: Given
) -> "Files":
    from vertree.core.fit.pooled import POOLED
    from vertree.scenarios.scenario import load_scenario

    changes = parse(ReadSettings, reading)
    if model.pooled:
        if scenario or not data or len(data) > 1:
            raise InputError("a model from one table takes one --data FILE")
        return {POOLED: (source_of(data[0]), changes)}
    files = {}
    for name, owner in load_scenario(scenario).owners.items() if scenario else ():
        files[name] = owner.data, owner.reading.changed(**reading)
    if any(may_be_url(text.partition("=")[0]) for text in data or ()):
        raise InputError("--data takes OWNER=URL, so put the owner's name before the database")
    named = [pair(text, "--data", "OWNER=FILE") for text in data or ()]
    if len(dict(named)) < len(named):
        raise InputError("--data names an owner twice")
    for name, path in named:
        source = anchored(source_of(path), Path())
        files[name] = source, files[name][1] if name in files else changes
    return files

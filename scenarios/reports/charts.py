"""What a result's plots show, apart from how they are drawn. All follow from aggregate tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from vertree.core.render.summary import Json
from vertree.core.render.verdict import METRIC_NAMES, assessed_sets, figure_text, short_figure
from vertree.core.system.arrays import Floats
from vertree.core.tables.table import number_text
from vertree.scenarios.reports import tables

BLUE = "#1f6fb2"
ORANGE = "#c8610a"
GREY = "#90a4ae"
_MOST_BARS = 20


@dataclass(frozen=True)
class Line:
    """A series of points, which are joined, left apart, or dashed as a guide for the eye."""

    name: str
    xs: Sequence[float]
    ys: Sequence[float]
    colour: str = BLUE
    style: Literal["line", "points", "guide"] = "line"


@dataclass(frozen=True)
class Chart:
    """A chart of lines on two axes. A line without a name stays out of the key."""

    title: str
    caption: str
    x_name: str
    y_name: str
    lines: Sequence[Line]
    has_whole_xs: bool = False
    x_ticks: Mapping[float, str] | None = None
    y_ticks: Mapping[float, str] | None = None
    """Names for places on an axis, in place of its numbers."""


@dataclass(frozen=True)
class Bar:
    """One named bar. Its `text` is its `value` as it is printed."""

    name: str
    value: float
    text: str


@dataclass(frozen=True)
class Bars:
    """A chart of bars, listed from the top down, with values from 0 to 1."""

    title: str
    caption: str
    bars: Sequence[Bar]


def curves(described: Json) -> list[Chart]:
    """Return a `summary`'s charts, on the rows of its verdict. They need held-out rows."""
    sets = assessed_sets(described)
    if not sets:
        return []
    assessment = described["assessment"][sets[0]]
    scores = described["metrics"][sets[0]]
    charts = []
    if assessment["bands"] and described["task"] == "regression":
        charts = [_predicted_against_actual(described, assessment["bands"], scores)]
    elif assessment["bands"]:
        charts = _two_class_charts(described, assessment, scores)
    curve = assessment.get("learning_curve")
    return [*charts, _learning_curve(curve)] if curve and curve["held_out"] else charts


def class_aucs(described: Json) -> list[Bars]:
    """Return a chart of each class's AUC on the verdict's rows, if there are over two classes."""
    sets = assessed_sets(described)
    classes = described["metrics"][sets[0]].get("classes", {}) if sets else {}
    aucs = {
        name: scores["auc"] for name, scores in classes.items() if scores.get("auc") is not None
    }
    if len(classes) <= 2 or not aucs:
        return []
    lowest = sorted(aucs, key=aucs.__getitem__)[:_MOST_BARS]
    caption = "Each class against the rest, hardest first. 0.5 is a blind guess."
    if len(lowest) < len(classes):
        caption += f" These are {len(lowest):,} of {len(classes):,} classes."
    bars = [Bar(name, aucs[name], figure_text(described, aucs[name])) for name in lowest]
    return [Bars("AUC by class", caption, bars)]


def importance(described: Json) -> list[Bars]:
    """Return charts of the owners' and the leading columns' importance, where there is any."""
    found = described.get("importance", {})
    charts = []
    if any(found.get("owners", {}).values()):
        bars = [
            Bar(name, fraction, f"{fraction:.1%}") for name, fraction in found["owners"].items()
        ]
        charts.append(Bars("Importance by owner", "Use by this model, not worth.", bars))
    if columns := found.get("columns"):
        bars = [
            Bar(tables.column_name(entry), entry["share"], f"{entry['share']:.1%}")
            for entry in columns[:_MOST_BARS]
        ]
        caption = f"The first {len(bars)} of {len(columns):,}." if len(bars) < len(columns) else ""
        charts.append(Bars("Importance by column", caption, bars))
    return charts


def _from_the_top(bands: Sequence[Json]) -> Floats:
    """Return the (3, bands) fractions, predictions and rates, from the highest scores down."""
    keys = ("share", "predicted", "actual")
    return np.array([[band[key] for band in reversed(bands)] for key in keys], float)


def _roc_alone(assessment: Json) -> list[Line]:
    """Return the ROC curve of the label owner alone, if its bands are known."""
    fractions, _, rates = _from_the_top(assessment.get("alone_bands", ()))
    if not (fractions * rates).any() or not (fractions * (1 - rates)).any():
        return []
    found = _running_fraction(fractions * rates)
    return [Line("label owner alone", _running_fraction(fractions * (1 - rates)), found, ORANGE)]


def _two_class_charts(described: Json, assessment: Json, scores: Json) -> list[Chart]:
    positive = described["positive"]
    fractions, predicted, rates = _from_the_top(assessment["bands"])
    weighted = bool(described.get("weighted_probabilities"))
    reading = (
        "The probabilities are weighted, so they are not rates and will miss the dashed line."
        if weighted
        else "On the dashed line, probabilities can be read as rates."
    )
    calibration = Chart(
        "Calibration, weighted" if weighted else "Calibration",
        f"Each point is a band of rows, with its rate of “{positive}”. {reading}",
        "weighted probability" if weighted else "predicted probability",
        "actual rate",
        _against_diagonal([0, *predicted, *rates], predicted.tolist(), rates.tolist()),
    )
    if not rates.any() or not (1 - rates).any():  # The other curves need rows of both classes.
        return [calibration]
    rows = _running_fraction(fractions)
    found = _running_fraction(fractions * rates)
    others = _running_fraction(fractions * (1 - rates))
    chance = Line("chance", [0, 1], [0, 1], GREY, "guide")
    taken = "share of rows, highest scores first"
    ranking = f"How well the scores rank “{positive}” above the other class."
    if (alone := _roc_alone(assessment)) and assessment["alone"]:
        ranking += (
            f" The label owner alone has {figure_text(described, assessment['alone']['value'])}."
        )
    roc = Chart(
        f"ROC: AUC {short_figure(scores['auc'])}",
        ranking,
        "false positive rate",
        "true positive rate",
        [chance, Line("with the partners" if alone else "model", others, found), *alone],
    )
    gains = Chart(
        "Gains",
        f"The highest-scoring fifth of the rows holds about {np.interp(0.2, rows, found):.0%} "
        f"of “{positive}”.",
        taken,
        "share of positives found",
        [chance, Line("model", rows, found)],
    )
    widest = int(np.abs(np.subtract(found, others)).argmax())
    negative = next((name for name in scores["classes"] if name != positive), "the rest")
    ks = Chart(
        f"KS: {short_figure(scores.get('ks'))}",
        "KS is the widest gap between the two classes' curves.",
        taken,
        "share of the class",
        [
            Line(positive, rows, found),
            Line(negative, rows, others, ORANGE),
            Line("widest gap", [rows[widest]] * 2, [others[widest], found[widest]], GREY, "guide"),
        ],
    )
    return [roc, calibration, gains, ks]


def _predicted_against_actual(described: Json, bands: Sequence[Json], scores: Json) -> Chart:
    predicted, actual = ([band[key] for band in bands] for key in ("predicted", "actual"))
    subject = f"“{described['label']}”" if "label" in described else "the label, scaled to 0–1"
    low = min(*predicted, *actual)
    high = max(*predicted, *actual)
    if not suits_an_axis(low, high):
        predicted, actual = (
            [(mean - low) / (high - low or 1) for mean in means] for means in (predicted, actual)
        )
        subject += f", scaled so that 0 is {number_text(low)} and 1 is {number_text(high)}"
    if "exposure" in described:
        subject += f" for each unit of “{described['exposure']}”"
    metric = "d2" if "d2" in scores else "r2"
    score = "is undefined" if scores[metric] is None else short_figure(scores[metric])
    return Chart(
        f"Predicted against actual: {METRIC_NAMES[metric]} {score}",
        f"Each point is a band of rows, with its means of {subject}. Single rows scatter more.",
        "mean prediction",
        "actual mean",
        _against_diagonal([*predicted, *actual], predicted, actual),
    )


def suits_an_axis(low: float, high: float) -> bool:
    """Whether ticks from `low` to `high` can be worked out, and told apart by their six digits."""
    size = max(abs(low), abs(high))
    return (size == 0 or 1e-100 < size < 1e100) and not 0 < high - low < 1e-4 * size


def _learning_curve(curve: Json) -> Chart:
    lines = [
        Line(name, range(len(curve[key])), curve[key], colour)
        for name, key, colour in (("training", "train", ORANGE), ("held out", "held_out", BLUE))
        if curve[key]
    ]
    further = "more trees" if curve["by"] == "trees" else "deeper splits"
    caption = f"Higher is better. Once the held-out line stops rising, {further} only fit noise."
    return Chart("Learning curve", caption, curve["by"], curve["measure"], lines, has_whole_xs=True)


def _against_diagonal(
    covered: Sequence[float], predicted: Sequence[float], actual: Sequence[float]
) -> list[Line]:
    ends = [float(min(covered)), float(max(covered))]
    return [
        Line("exact", ends, ends, GREY, "guide"),
        Line("bands", predicted, actual, style="points"),
    ]


def _running_fraction(amounts: Floats) -> list[float]:
    """Return the running total of (bands,) amounts, scaled to run from 0 to exactly 1."""
    totals = np.cumsum(amounts)
    return [0.0, *(totals / totals[-1]).tolist()]

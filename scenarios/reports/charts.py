"""What a result's plots show, apart from how they are drawn. All follow from aggregate tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from vertree.core.render.summary import Json
from vertree.core.render.verdict import assessed_sets, short_figure
from vertree.core.system.arrays import Floats
from vertree.scenarios.reports import tables

BLUE, ORANGE, GREY = "#1f6fb2", "#c8610a", "#90a4ae"
_MOST_BARS = 20


@dataclass(frozen=True)
class Line:
    """Points that are joined, left apart, or joined by dashes as a guide for the eye."""

    name: str
    xs: Sequence[float]
    ys: Sequence[float]
    colour: str = BLUE
    style: Literal["line", "points", "guide"] = "line"


@dataclass(frozen=True)
class Chart:
    """Lines on two axes. Users' names appear only in `caption` and in the lines' names."""

    title: str
    caption: str
    x_name: str
    y_name: str
    lines: Sequence[Line]
    has_whole_xs: bool = False


@dataclass(frozen=True)
class Bar:
    """`text` is `value` as it is printed."""

    name: str
    value: float
    text: str


@dataclass(frozen=True)
class Bars:
    """Bars from the top down, with values from 0 to 1."""

    title: str
    caption: str
    bars: Sequence[Bar]


def curves(described: Json) -> list[Chart]:
    """The charts of a `summary`, on the rows of its verdict. None if no rows were held out."""
    sets = assessed_sets(described)
    if not sets:
        return []
    assessment, scores = described["assessment"][sets[0]], described["metrics"][sets[0]]
    charts = []
    if assessment["bands"] and described["task"] == "regression":
        charts = [_predicted_against_actual(described, assessment["bands"], scores)]
    elif assessment["bands"]:
        charts = _two_class_charts(described, assessment["bands"], scores)
    curve = assessment.get("learning_curve")
    return [*charts, _learning_curve(curve)] if curve and curve["held_out"] else charts


def class_aucs(described: Json) -> list[Bars]:
    """With over two classes, each one's AUC on the rows of the verdict, lowest first."""
    sets = assessed_sets(described)
    classes = described["metrics"][sets[0]].get("classes", {}) if sets else {}
    aucs = {name: own["auc"] for name, own in classes.items() if own.get("auc") is not None}
    if len(classes) <= 2 or not aucs:
        return []
    lowest = sorted(aucs, key=aucs.__getitem__)[:_MOST_BARS]
    caption = "Each class against the rest, hardest first. 0.5 is a blind guess."
    if len(lowest) < len(classes):
        caption += f" These are {len(lowest):,} of {len(classes):,} classes."
    bars = [Bar(name, aucs[name], short_figure(aucs[name])) for name in lowest]
    return [Bars("AUC by class", caption, bars)]


def importance(described: Json) -> list[Bars]:
    """The owners' shares and those of the leading columns, as far as any has a share."""
    found, charts = described.get("importance", {}), []
    if any(found.get("owners", {}).values()):
        bars = [Bar(name, share, f"{share:.1%}") for name, share in found["owners"].items()]
        charts.append(Bars("Importance by owner", "", bars))
    if columns := found.get("columns"):
        bars = [
            Bar(tables.column_name(entry), entry["share"], f"{entry['share']:.1%}")
            for entry in columns[:_MOST_BARS]
        ]
        caption = f"The first {len(bars)} of {len(columns):,}." if len(bars) < len(columns) else ""
        charts.append(Bars("Importance by column", caption, bars))
    return charts


def _two_class_charts(described: Json, bands: Sequence[Json], scores: Json) -> list[Chart]:
    positive = described["positive"]
    shares, predicted, rates = (
        np.array([band[key] for band in reversed(bands)], float)
        for key in ("share", "predicted", "actual")
    )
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
    rows, found = _running_share(shares), _running_share(shares * rates)
    others = _running_share(shares * (1 - rates))
    chance = Line("chance", [0, 1], [0, 1], GREY, "guide")
    taken = "share of rows, highest scores first"
    roc = Chart(
        f"ROC: AUC {short_figure(scores['auc'])}",
        f"How well the scores rank “{positive}” above the other class.",
        "false positive rate",
        "true positive rate",
        [chance, Line("model", others, found)],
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
    return Chart(
        f"Predicted against actual: R² {short_figure(scores['r2'])}",
        f"Each point is a band of rows, with its means of {subject}. Single rows scatter more.",
        "mean prediction",
        "actual mean",
        _against_diagonal([*predicted, *actual], predicted, actual),
    )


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


def _running_share(amounts: Floats) -> list[float]:
    """From 0 to exactly 1, although the bands' figures are rounded."""
    totals = np.cumsum(amounts)
    return [0.0, *(totals / totals[-1]).tolist()]

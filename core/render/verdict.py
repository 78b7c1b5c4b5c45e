"""Whether the partners are worth having, in a few plain sentences."""

import math
from typing import Literal, TypedDict

from vertree.core.errors import printable
from vertree.core.render.summary import Json
from vertree.core.tree.metrics import significant

Finding = Literal["lift", "none", "harm", "untested"]

METRIC_NAMES = {"auc": "AUC", "accuracy": "accuracy", "r2": "R²", "d2": "deviance explained"}

_ANSWERS = {
    "lift": "The partners improve the model: the lift is distinguishable from none.",
    "none": "No lift was shown: the partners' effect is not distinguishable from none.",
    "harm": "The joint model is worse than the label owner's own, by more than chance explains.",
    "untested": "No verdict: the held-out rows are too few to tell a lift from none.",
}
_DETAILS = {
    "metrics": "the other metrics",
    "owners": "importance by owner",
    "alone": "the other metrics of the label owner alone",
    "classes": "the figures by class",
    "curve": "the learning curve",
    "folds": "each fold's score",
    "columns": "importance by column",
    "losses": "Gini, Brier score and log loss",
    "overlaps": "each partner's match rate",
    "bands": "the plots of predictions and the deciles",
    "training": "the figures on the training rows",
    "alone_bands": "the ROC curve of the label owner alone",
}
_OTHER_ANSWERS = {
    "lift": "which is distinguishable from none",
    "none": "which is not distinguishable from none",
    "harm": "which is a loss beyond chance",
    "untested": "on too few rows for an interval",
}


class Verdict(TypedDict):
    """The `verdict` of the JSON output. Each sentence of `text` is a line, the answer first."""

    finding: Finding
    text: str


def verdict(described: Json, is_pooled: bool) -> Verdict:
    """Return the verdict on a model's `summary`. `is_pooled` says that it came from one table."""
    sets = assessed_sets(described)
    if not sets:
        return {"finding": "untested", "text": _without_assessment(described)}
    first, *others = sets
    assessment = described["assessment"][first]
    finding = finding_of(assessment["lift"])
    lines = [_scores(described, first)]
    if assessment["lift"]:
        lines = [
            _ANSWERS[finding],
            *lines,
            f"The lift is {_estimate(described, assessment['lift'], '+')}.",
        ]
    elif is_pooled:
        lines.append("One table has no partners, so there is no lift to measure.")
    else:
        lines.append("There is no verdict on the lift, which these rows cannot measure.")
    for name in others:
        if lift := described["assessment"][name]["lift"]:
            answer = _OTHER_ANSWERS[finding_of(lift)]
            lines.append(
                f"{_where(described, name)} it is {_estimate(described, lift, '+')}, {answer}."
            )
        else:
            lines.append(_scores(described, name))
    lifts = (described["assessment"][name]["lift"] for name in sets)
    if described.get("join") == "left" and "lift" in map(finding_of, lifts):
        lines.append(
            "Under a left join, part of a lift can come from being matched at all, whatever the "
            "partners' columns hold."
        )
    if "group" in described:
        lines.append(_grouping(described))
    return {"finding": finding, "text": "\n".join(lines)}


def assessed_sets(described: Json) -> list[str]:
    """Return those of `test` and `cv` that a summary assesses. The verdict rests on the first."""
    return [name for name in ("test", "cv") if name in described.get("assessment", {})]


def finding_of(lift: Json | None) -> Finding:
    """Return what a lift's interval shows, which depends on where it lies against zero."""
    if lift is None or lift["low"] is None or lift["high"] is None:
        return "untested"
    if lift["low"] > 0:
        return "lift"
    return "harm" if lift["high"] < 0 else "none"


def digits_of(described: Json) -> int:
    """Return how many digits the figures of a summary's assessment have."""
    return int(described["told"]["digits"]) if "told" in described else 3


def row_count(described: Json, name: str) -> str:
    """Return the number of rows in one of a summary's sets. The label owner's is only rough."""
    rows = described["metrics"][name]["rows"]
    if "told" not in described:
        return f"{rows:,}"
    return f"about {rows:,}" if rows else "at most 5"


def withheld_note(described: Json) -> str:
    """Return sentences on what the label owner was not told and why, or else nothing."""
    told = described.get("told", {})
    if told.get("awaits_approval"):
        return (
            "This is the verdict alone: for the details, have every partner run vertree approve, "
            "and then the coordinator vertree coordinator report."
        )
    withheld = told.get("withheld")
    if not withheld:
        return ""
    return (
        f"Left out: {', '.join(_DETAILS[detail] for detail in withheld)}.\n"
        "Each figure says a little about the partners' rows, so the label owner is told more of "
        "them only when more rows match. The coordinator has them all."
    )


def figure_text(described: Json, value: float | None, sign: Literal["", "+"] = "") -> str:
    """Return one of a summary's figures, and a label owner's score with its fixed decimals."""
    digits = digits_of(described)
    if "told" in described and value and abs(value) <= 2 and value == round(value, digits):
        return f"{value:{sign}.{digits}f}"
    return short_figure(value, sign, digits)


def short_figure(value: float | None, sign: Literal["", "+"] = "", digits: int = 3) -> str:
    """Return a figure to an assessment's significant digits, or a dash for None."""
    if value is None:
        return "-"
    value = significant(value, digits)
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e9:
        return f"{value:{sign}.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    return f"{value:{sign},.{decimals}f}"


def _without_assessment(described: Json) -> str:
    if described.get("metrics", {}).keys() & {"test", "cv"}:
        return "No verdict: this model was stored without intervals.\nTrain it again to get one."
    return (
        "No verdict: no rows were held out, and figures on training rows flatter a model.\n"
        "To get one, train with --test-fraction 0.25 or --folds 5 (the settings test_fraction "
        "and folds)."
    )


def _grouping(described: Json) -> str:
    group = printable(described["group"])
    if "hold_out" in described:
        return f"No {group} was both trained on and held out, and the intervals go by {group}."
    return f"Rows with the same {group} were held out together, and the intervals go by {group}."


def _scores(described: Json, name: str) -> str:
    assessment = described["assessment"][name]
    start = f"{_where(described, name)}, {METRIC_NAMES[assessment['metric']]} is"
    if assessment["joint"] is None:
        return f"{start} undefined, because the label does not vary among them."
    joint = _estimate(described, assessment["joint"])
    if assessment["alone"] is None:
        return f"{start} {joint}."
    alone = _estimate(described, assessment["alone"])
    return f"{start} {joint} with the partners, and {alone} for the label owner alone."


def _where(described: Json, name: str) -> str:
    rows = row_count(described, name)
    if name == "cv":
        return f"In cross-validation on {rows} rows"
    return f"On {rows} held-out row{'' if rows == '1' else 's'}"


def _estimate(described: Json, estimate: Json, sign: Literal["", "+"] = "") -> str:
    keys = ("value", "low", "high")
    value, low, high = (figure_text(described, estimate[key], sign) for key in keys)
    if estimate["low"] is None or estimate["high"] is None:
        return value
    return f"{value} (95% interval {low} to {high})"

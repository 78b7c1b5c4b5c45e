"""Whether the partners are worth having, in a few plain sentences."""

import math
from typing import Literal, TypedDict

from vertree.core.render.summary import Json
from vertree.core.tree.metrics import three_digits

Finding = Literal["lift", "none", "harm", "untested"]

METRIC_NAMES = {"auc": "AUC", "accuracy": "accuracy", "r2": "R²"}

_ANSWERS = {
    "lift": "The partners improve the model: the lift is distinguishable from none.",
    "none": "No lift was shown: the partners' effect is not distinguishable from none.",
    "harm": "The joint model is worse than the label owner's own, by more than chance explains.",
    "untested": "No verdict: the held-out rows are too few to tell a lift from none.",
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
        lines = [_ANSWERS[finding], *lines, f"The lift is {_estimate(assessment['lift'], '+')}."]
    elif is_pooled:
        lines.append("One table has no partners, so there is no lift to measure.")
    else:
        lines.append("There is no verdict on the lift, which these rows cannot measure.")
    for name in others:
        if lift := described["assessment"][name]["lift"]:
            answer = _OTHER_ANSWERS[finding_of(lift)]
            lines.append(f"{_where(described, name)} it is {_estimate(lift, '+')}, {answer}.")
        else:
            lines.append(_scores(described, name))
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


def short_figure(value: float | None, sign: Literal["", "+"] = "") -> str:
    """Return a figure to an assessment's three significant digits, or a dash for None."""
    if value is None:
        return "-"
    value = three_digits(value)
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e9:
        return f"{value:{sign}.3g}"
    decimals = max(0, 2 - math.floor(math.log10(abs(value))))
    return f"{value:{sign},.{decimals}f}"


def _without_assessment(described: Json) -> str:
    if described.get("metrics", {}).keys() & {"test", "cv"}:
        return "No verdict: this model was stored without intervals.\nTrain it again to get one."
    return (
        "No verdict: no rows were held out, and figures on training rows flatter a model.\n"
        "To get one, train with --test-fraction 0.25 or --folds 5 (the settings test_fraction "
        "and folds)."
    )


def _scores(described: Json, name: str) -> str:
    assessment = described["assessment"][name]
    start = f"{_where(described, name)}, {METRIC_NAMES[assessment['metric']]} is"
    if assessment["joint"] is None:
        return f"{start} undefined, because the label does not vary among them."
    joint = _estimate(assessment["joint"])
    if assessment["alone"] is None:
        return f"{start} {joint}."
    alone = _estimate(assessment["alone"])
    return f"{start} {joint} with the partners, and {alone} for the label owner alone."


def _where(described: Json, name: str) -> str:
    rows = described["metrics"][name]["rows"]
    if name == "cv":
        return f"In cross-validation on {rows:,} rows"
    return f"On {rows:,} held-out row{'' if rows == 1 else 's'}"


def _estimate(estimate: Json, sign: Literal["", "+"] = "") -> str:
    value, low, high = (short_figure(estimate[key], sign) for key in ("value", "low", "high"))
    if estimate["low"] is None or estimate["high"] is None:
        return value
    return f"{value} (95% interval {low} to {high})"

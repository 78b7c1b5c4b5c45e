"""An evaluation's figures as tables and sentences."""

from vertree.core.assessment.segments import FEWEST_ROWS
from vertree.core.render.summary import Json
from vertree.core.render.verdict import METRIC_NAMES, short_figure
from vertree.scenarios.reports import tables
from vertree.scenarios.reports.tables import Rows

_BY_SEGMENT = {
    "gini": "Gini",
    "ks": "KS",
    "brier": "Brier score",
    "log_loss": "log loss",
    "mae": "MAE",
    "rmse": "RMSE",
    "deviance": "deviance",
}
_OF_PROBABILITIES = ("mae", "rmse")


def evaluation_tables(metrics: Json, found: Json) -> list[Rows]:
    """Return the tables of one set of `metrics`, and of any segments in `beyond_metrics`."""
    result = {"metrics": {"evaluated": metrics}}
    overall, *by_class = tables.scores(result)
    return [overall, *tables.validation_metrics(result), *by_class, *_segments(found)]


def evaluation_remarks(metrics: Json, found: Json, protocol: str | None) -> str:
    """Return the lines under those tables. `protocol` is the one that trained the model."""
    lines = []
    if score := found["score"]:
        name = METRIC_NAMES[score["metric"]]
        interval = f"95% interval {_interval(score)}"
        remark = "too few rows for an interval" if score["low"] is None else interval
        lines.append(f"{name[0].upper()}{name[1:]} is {short_figure(score['value'])} ({remark}).")
    elif protocol not in (None, "mpc"):
        lines.append(f"A model from {protocol} gives no interval; one from mpc or fit does.")
    segments = found.get("segments", ())
    if any(segment["rows"] is None for segment in segments):
        lines.append(
            f"A segment needs {FEWEST_ROWS} matched rows, and any policy's min_rows. If under five "
            "rows are then left over, the smallest segment is left out with them."
        )
    return "\n".join([*lines, tables.evaluation_remarks(metrics)])


def _segments(found: Json) -> list[Rows]:
    """Return one table with a row for each segment, or none if none has figures."""
    segments = found.get("segments", ())
    measured = [segment["metrics"] for segment in segments if segment["metrics"]]
    if not measured:
        return []
    shown = [key for key in _BY_SEGMENT if any(one.get(key) is not None for one in measured)]
    if "accuracy" in measured[0]:
        shown = [key for key in shown if key not in _OF_PROBABILITIES]
    metric = METRIC_NAMES[found["score"]["metric"]] if found["score"] else "score"
    rows = [[found["by"], "rows", metric, "95% interval", *(_BY_SEGMENT[key] for key in shown)]]
    for segment in segments:
        score = segment["score"]
        metrics = segment["metrics"] or {}
        rows.append(
            [
                segment["segment"],
                "too few" if segment["rows"] is None else f"{segment['rows']:,}",
                short_figure(score["value"]) if score else "-",
                _interval(score) if score and score["low"] is not None else "-",
                *(short_figure(metrics.get(key)) for key in shown),
            ]
        )
    return [rows]


def _interval(score: Json) -> str:
    return f"{short_figure(score['low'])} to {short_figure(score['high'])}"

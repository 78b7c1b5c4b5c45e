"""What an evaluation found, as JSON."""

from dataclasses import asdict

from vertree.core.assessment.diagnostics import short_estimate
from vertree.core.assessment.intervals import Estimate, MetricName, main_metric
from vertree.core.assessment.segments import Measurement
from vertree.core.render.summary import Json, metrics
from vertree.core.tree.metrics import CountMetrics


def beyond_metrics(measured: Measurement, classes: tuple[str, ...], by: str | None) -> Json:
    """Return the main metric's `score` with its interval, and any `segments` of the column `by`.

    A segment without a name goes by its number, from 1.
    """
    is_count = isinstance(measured.metrics, CountMetrics)
    metric: MetricName = "d2" if is_count else main_metric(len(classes))

    def score(estimate: Estimate | None) -> Json | None:
        short = short_estimate(estimate)
        return None if short is None else {"metric": metric, **asdict(short)}

    described: Json = {"score": score(measured.score)}
    if by is None:
        return described
    segments = [
        {
            "segment": f"segment {number}" if segment.name is None else segment.name,
            "rows": segment.rows,
            "score": score(segment.score),
            "metrics": metrics(segment.metrics, classes) if segment.metrics else None,
        }
        for number, segment in enumerate(measured.segments, 1)
    ]
    return described | {"by": by, "segments": segments}

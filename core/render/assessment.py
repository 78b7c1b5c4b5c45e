"""A model's assessment as JSON, about the positive class or in the label's units."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from vertree.core.assessment.bands import Band, decile_names, near_deciles
from vertree.core.assessment.diagnostics import Assessment, Diagnostics, short_bands
from vertree.core.model.storage import Model
from vertree.core.render.kinds import Kind, kind_of
from vertree.core.render.labels import class_names
from vertree.core.tree.metrics import three_digits

_FEWEST_FROM_BANDS = 5


def assessment(
    model: Model, diagnostics: Diagnostics, training_rows: int, positive: int
) -> dict[str, Any]:
    """Return a summary's `assessment`, which has an entry for each set of held-out rows.

    `positive` is the number of the class that the bands are about.
    """
    kind = kind_of(model)
    measure, unit = _loss(model, kind)

    def in_units(curve: tuple[float, ...]) -> list[float]:
        return [three_digits(saved * unit) for saved in curve]

    return {
        name: asdict(assessed, dict_factory=_without_curve)
        | {
            "folds": [*map(asdict, assessed.folds)],
            "bands": _bands(model, assessed, assessed.bands, positive),
            "alone_bands": _bands(model, assessed, assessed.alone_bands, positive),
            "deciles": _deciles(model, assessed, positive),
            "learning_curve": {
                "by": kind.curve_step,
                "measure": measure,
                "train": in_units(kind.training_curve(diagnostics, training_rows)),
                "held_out": in_units(assessed.curve),
            },
        }
        for name, assessed in diagnostics.assessments.items()
    }


def _without_curve(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if name != "curve"}


def _bands(
    model: Model, assessed: Assessment, bands: Sequence[Band], positive: int
) -> list[dict[str, float]]:
    label = model.label
    # The stored bands are about the second class, from its lowest probability to its highest.
    is_flipped = _is_flipped(assessed, positive)

    def named(value: float) -> float:
        if is_flipped:
            return round(1 - value, 12)
        return label.value(value) if label and assessed.metric in ("r2", "d2") else value

    return [
        {"share": band.share, "predicted": named(band.predicted), "actual": named(band.actual)}
        for band in (reversed(bands) if is_flipped else bands)
    ]


def _is_flipped(assessed: Assessment, positive: int) -> bool:
    return assessed.metric == "auc" and positive == 0


def _deciles(model: Model, assessed: Assessment, positive: int) -> list[dict[str, Any]]:
    """List the deciles from the highest predictions down.

    A label owner, like a model of format 2, has only the bands to make them from, and so no `rows`.
    """
    rows: list[int | None] = [decile.rows for decile in assessed.deciles]
    stored = [decile.band for decile in assessed.deciles]
    if not stored:
        stored = list(short_bands(near_deciles(assessed.bands), len(class_names(model))))
        rows = [None] * len(stored)
        if len(stored) < _FEWEST_FROM_BANDS:
            return []
    bands = _bands(model, assessed, stored, positive)[::-1]
    if not _is_flipped(assessed, positive):
        rows.reverse()
    names = decile_names([band["share"] for band in bands])
    return [
        {"decile": name, "rows": count, **band}
        for name, count, band in zip(names, rows, bands, strict=True)
    ]


def _loss(model: Model, kind: Kind) -> tuple[str, float]:
    """Return what the learning curve measures, and what a stored 1 is in those terms."""
    if class_names(model):
        return f"{kind.class_loss} saved per row", 1.0
    span = model.label.span if model.label else 1.0
    if model.is_count:
        exposure = model.label.exposure if model.label else None
        measure = (
            "deviance saved per row"
            if model.label
            else "deviance saved per row, label scaled to 0–1"
        )
        return measure, span * (exposure.longest if exposure else 1.0)
    if not 1e-100 < span < 1e100:  # Errors in the label's squared units might not be floats.
        return "squared error saved per row, label scaled to 0–1", kind.error_unit**2
    unit = span * kind.error_unit
    return "squared error saved per row", unit * unit

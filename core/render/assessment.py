"""A model's assessment as JSON, about the positive class or in the label's units."""

from dataclasses import asdict
from typing import Any

import numpy as np

from vertree.core.assessment.diagnostics import Assessment, Diagnostics, learning_curve
from vertree.core.model.storage import Model
from vertree.core.render.naming import class_names
from vertree.core.tree.gradients import DEVIATION
from vertree.core.tree.metrics import three_digits


def assessment(
    model: Model, diagnostics: Diagnostics, training_rows: int, positive: int
) -> dict[str, Any]:
    """By set of held-out rows. `positive` is the number of the class that the bands are about."""
    measure, unit = _loss(model)

    def in_units(curve: tuple[float, ...]) -> list[float]:
        return [three_digits(saved * unit) for saved in curve]

    return {
        name: asdict(own, dict_factory=_without_curve)
        | {
            "folds": [*map(asdict, own.folds)],
            "bands": _bands(model, own, positive),
            "learning_curve": {
                "by": "trees" if model.is_boosted else "depth",
                "measure": measure,
                "train": in_units(_training_curve(model, diagnostics, training_rows)),
                "held_out": in_units(own.curve),
            },
        }
        for name, own in diagnostics.assessments.items()
    }


def _without_curve(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if name != "curve"}


def _bands(model: Model, own: Assessment, positive: int) -> list[dict[str, float]]:
    label, is_flipped = model.label, own.metric == "auc" and positive == 0

    def named(value: float) -> float:
        if is_flipped:
            return round(1 - value, 12)
        return label.value(value) if label and own.metric == "r2" else value

    return [
        {"share": band.share, "predicted": named(band.predicted), "actual": named(band.actual)}
        for band in own.bands[:: -1 if is_flipped else 1]
    ]


def _loss(model: Model) -> tuple[str, float]:
    """What the learning curve measures, and what a stored 1 is in those terms."""
    label = model.label
    if class_names(model):
        return f"{'log loss' if model.is_boosted else 'Brier score'} saved per row", 1.0
    unit = label.span if label else 1.0
    if label and label.boosting:
        unit *= label.boosting.unit * DEVIATION
    return "squared error saved per row", unit * unit


def _training_curve(model: Model, diagnostics: Diagnostics, rows: int) -> tuple[float, ...]:
    boosting = model.label.boosting if model.label else None
    if boosting is None:
        return diagnostics.training_curve
    return learning_curve(
        [np.reshape(boosting.savings, (-1, len(boosting.base))).sum(axis=1)], rows
    )

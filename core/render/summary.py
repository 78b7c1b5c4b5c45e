"""A whole model as JSON: its trees, settings and metrics, under the names that are at hand."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from vertree.core.assessment.diagnostics import Diagnostics
from vertree.core.model.storage import Model
from vertree.core.render.assessment import assessment
from vertree.core.render.importance import importance
from vertree.core.render.kinds import kind_of
from vertree.core.render.labels import class_names, positive_of_two
from vertree.core.render.settings import resolved
from vertree.core.tree.metrics import Metrics, RegressionMetrics, WeightedClassMetrics

Json = dict[str, Any]


def summary(model: Model, index: int | None = None) -> Json:
    """Return all that the parts at hand say, as the JSON of `run` and `show` has it.

    Given an `index`, a boosted model has that one `tree` in place of its `trees`.

    A boosted model's leaves add to `base`, giving the log-odds of the second class, the predicted
    number, or the logarithm of a count's rate. Beyond two classes, each tree names its `class`,
    and `base` is by class. With row weights, a single tree's `counts` are weights, scaled up if
    they average below 1. `correct` and `confusion` still count rows, and `weighted_confusion` goes
    by weight. `told` comes only from the label owner's part without the coordinator's. It has the
    figures' `digits`, the details that are `withheld`, and whether the part `awaits_approval`.
    """
    described = kind_of(model).as_json(index)
    for part in model.owners.values():
        if part.reading.weight is not None:
            described["weight"] = part.reading.weight
        if part.label and part.label.exposure:
            described["exposure"] = part.label.exposure.name
        if part.reading.group:
            described["group"] = part.reading.group
        if part.reading.hold_out:
            described["hold_out"] = part.reading.hold_out
    if monotone := _monotone(model):
        described["monotone"] = monotone
    if noise := _noise(model):
        described["noise"] = noise
    if model.has_weighted_classes:
        described["weighted_probabilities"] = True
    if coordinator := model.coordinator:
        alpha = coordinator.alpha
        if alpha and model.label:
            alpha = float(f"{alpha * model.label.span * model.label.span:.15g}")
            if not 0 < alpha < math.inf:  # No float holds it in the label's squared units.
                alpha = None
        described |= {
            "job": coordinator.job,
            "protocol": coordinator.protocol,
            "learner": coordinator.settings.tree.learner,
            "version": coordinator.version,
            "settings": coordinator.settings.model_dump(mode="json"),
            "resolved_settings": resolved(model, coordinator.settings, alpha),
            "match_rates": coordinator.overlaps,
            "join": coordinator.settings.join,
            "alpha": alpha,
        } | _measured(model, coordinator.scores, coordinator.diagnostics)
    elif model.label and (told := model.label.conclusions):
        part = next(part for part in model.owners.values() if part.label)
        if part.settings:
            described["resolved_settings"] = resolved(model, part.settings)
        described |= {
            "job": part.job,
            "version": part.version,
            "match_rates": told.overlaps,
            "protocol": told.protocol,
            "learner": told.learner,
            "join": part.join,
        }
        described |= _measured(model, told.scores, told.diagnostics)
        described["told"] = {
            "digits": told.digits,
            "withheld": list(told.withheld),
            "awaits_approval": told.awaits_approval,
        }
    if model.label and model.label.alone:
        described["label_owner_alone"] = _in_label_units(model, model.label.alone)
    return described


def metrics(scores: Metrics, classes: tuple[str, ...]) -> Json:
    """Return one set of metrics as JSON, with these names for the classes."""
    apart = "class_aucs", "psi", "weighted_confusion"
    figures = {key: value for key, value in vars(scores).items() if key not in apart}
    if scores.psi is not None:
        figures["psi"] = scores.psi
    if isinstance(scores, RegressionMetrics):
        return figures
    if not scores.confusion:  # It was withheld from the label owner.
        return figures | {"confusion": {}, "classes": {}}
    cells: Sequence[tuple[int, int, float]] = scores.confusion
    confusion = _by_class_name(cells, classes)
    figures["confusion"] = confusion
    if isinstance(scores, WeightedClassMetrics):
        cells = scores.weighted_confusion
        figures["weighted_confusion"] = _by_class_name(cells, classes)
    actual_mass = defaultdict[int, float](float)
    predicted_mass = defaultdict[int, float](float)
    for actual, guess, mass in cells:
        actual_mass[actual] += mass
        predicted_mass[guess] += mass
    right = {actual: mass for actual, guess, mass in cells if actual == guess}
    per_class = {}
    for number, (name, auc) in enumerate(zip_longest(classes, scores.class_aucs)):
        found = right.get(number, 0)
        per_class[name] = {
            "rows": sum(confusion.get(name, {}).values()),
            "precision": found / predicted_mass[number] if predicted_mass[number] else None,
            "recall": found / actual_mass[number] if actual_mass[number] else None,
            "auc": auc,
        }
    return figures | {"classes": per_class}


def _monotone(model: Model) -> Json:
    """Return the direction of each monotone column, by the owners whose parts are at hand."""
    parts = model.owners.items()
    return {name: part.reading.monotone for name, part in parts if part.reading.monotone}


def _noise(model: Model) -> Json:
    """Return each noisy column's ε, k and keep rate, by the owners whose parts are at hand."""
    return {
        name: {
            used.column: {"epsilon": used.epsilon, "values": used.size, "kept": used.keep_rate}
            for used in part.noise
        }
        for name, part in model.owners.items()
        if part.noise
    }


def _by_class_name(
    cells: Sequence[tuple[int, int, float]], classes: tuple[str, ...]
) -> dict[str, dict[str, float]]:
    """Nest a confusion matrix's cells by the names of the actual and then the predicted class."""
    nested: dict[str, dict[str, float]] = {}
    for actual, guess, amount in cells:
        nested.setdefault(classes[actual], {})[classes[guess]] = amount
    return nested


def _measured(model: Model, scores: dict[str, Metrics], diagnostics: Diagnostics) -> Json:
    names = class_names(model)
    positive = positive_of_two(model)
    described: Json = {"task": "classification" if names else "regression"}
    if model.label:
        described["label"] = model.label.name
    if len(names) == 2:
        described["positive"] = names[positive]
    if diagnostics.alone:
        described["label_owner_alone"] = _in_label_units(model, diagnostics.alone)
    return described | {
        "metrics": _in_label_units(model, scores),
        "importance": importance(model, diagnostics),
        "assessment": assessment(model, diagnostics, scores["train"].rows, positive),
    }


def _in_label_units(model: Model, scores: dict[str, Metrics]) -> Json:
    """Return each set's metrics as JSON, with a regression's errors in the label's units.

    Without the label owner's part, errors stay on the coordinator's scale from 0 to 1.
    """
    span = model.label.span if model.label else 1.0
    classes = class_names(model)
    described = {}
    for name, measured in scores.items():
        scaled = measured.scaled(span) if isinstance(measured, RegressionMetrics) else measured
        described[name] = metrics(scaled, classes)
    return described

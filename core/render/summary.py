"""A model's metrics and the importance of its columns, under the names that are at hand."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from vertree.core.assessment.diagnostics import Diagnostics
from vertree.core.model.storage import Model
from vertree.core.render.assessment import assessment
from vertree.core.render.naming import class_names, name_tree, positive_of_two, score_unit
from vertree.core.tree.metrics import Metrics, RegressionMetrics
from vertree.core.tree.tree import children_in

Json = dict[str, Any]


def summary(model: Model, index: int | None = None) -> Json:
    """All that the parts at hand say, as the JSON of `run` and `show` has it.

    Given an `index`, a boosted model has that one `tree` in place of its `trees`.
    """
    described: Json = _ensemble(model) if model.is_boosted else {"tree": name_tree(model).as_json()}
    if model.is_boosted and index is not None:
        described["tree"] = described.pop("trees")[index]
    for part in model.owners.values():
        if part.reading.weight is not None:
            described["weight"] = part.reading.weight
    if model.has_weighted_classes:
        described["weighted_probabilities"] = True
    if coordinator := model.coordinator:
        alpha = coordinator.alpha
        if alpha and model.label:
            alpha = float(f"{alpha * model.label.span * model.label.span:.15g}")
        described |= {
            "job": coordinator.job,
            "protocol": coordinator.protocol,
            "learner": coordinator.settings.tree.learner,
            "settings": coordinator.settings.model_dump(mode="json"),
            "alpha": alpha,
        } | _measured(model, coordinator.scores, coordinator.diagnostics)
    elif told := model.label.conclusions if model.label else None:
        job = next(iter(model.owners.values())).job
        described |= {"job": job, "protocol": told.protocol, "learner": told.learner}
        described |= _measured(model, told.scores, told.diagnostics)
    if model.label and model.label.alone:
        described["label_owner_alone"] = _in_label_units(model, model.label.alone)
    return described


def metrics(scores: Metrics, classes: tuple[str, ...]) -> Json:
    """One set of metrics as JSON, with these names for the classes."""
    figures = {key: own for key, own in vars(scores).items() if key not in ("class_aucs", "psi")}
    figures |= {} if scores.psi is None else {"psi": scores.psi}
    if isinstance(scores, RegressionMetrics):
        return figures
    confusion: dict[str, dict[str, int]] = {}
    predicted: Counter[str] = Counter()
    for actual, guess, rows in scores.confusion:
        confusion.setdefault(classes[actual], {})[classes[guess]] = rows
        predicted[classes[guess]] += rows
    per_class = {}
    for name, auc in zip_longest(classes, scores.class_aucs):
        rows, right = sum(confusion.get(name, {}).values()), confusion.get(name, {}).get(name, 0)
        per_class[name] = {
            "rows": rows,
            "precision": right / predicted[name] if predicted[name] else None,
            "recall": right / rows if rows else None,
            "auc": auc,
        }
    return figures | {"confusion": confusion, "classes": per_class}


def column_importance(model: Model) -> list[float]:
    """On the training rows: each column's share of the fall in impurity, or of boosting's gain."""
    part = model.coordinator
    assert part is not None
    falls, gains = np.zeros(sum(part.column_counts)), list[Sequence[float]]()
    if not part.is_boosted:
        losses = part.objective.loss(part.sums, part.sums[:, 0])
        below = [losses[children].sum() for children in children_in(part.trees[0].shape)]
        gains = [(losses - below).tolist()]
    elif model.label and model.label.boosting:
        gains = list(model.label.boosting.gains)
    for tree, own in zip(part.trees, gains, strict=False):
        for split, gain in zip(tree.splits, own, strict=True):
            if split:
                falls[split.route.column] += max(0.0, gain)
    return list((falls / (falls.sum() or 1)).tolist())


def importance(model: Model, diagnostics: Diagnostics) -> Json:
    """The importance of the columns that have any, highest first, and of each owner.

    It is measured on held-out `rows`, or else on the training rows.
    """
    rows = diagnostics.most_telling or "train"
    by_column, by_owner = _amounts(model, diagnostics)
    total = sum(by_owner.values()) or 1
    columns = [
        {"column": name, "owner": None if model.pooled else owner, "share": amount / total}
        for owner, name, amount in sorted(by_column, key=lambda entry: -entry[2])
        if amount
    ]
    owners = {} if model.pooled else {name: own / total for name, own in by_owner.items()}
    return {"columns": columns, "owners": owners, "rows": rows}


def _amounts(
    model: Model, diagnostics: Diagnostics
) -> tuple[list[tuple[str, str, float]], dict[str, float]]:
    """Each known column's owner, name and importance, and each owner's importance in all."""
    part, label, is_held_out = model.coordinator, model.label, bool(diagnostics.most_telling)
    if part is None and is_held_out:
        assert label is not None and label.conclusions is not None
        own = next(own for own in model.owners.values() if own.label)
        named = zip(own.column_names, diagnostics.importance, strict=True)
        return [(own.owner, *entry) for entry in named], label.conclusions.importance
    # On training rows it takes the coordinator's splits, and in boosting the label owner's gains.
    if part is None or (part.is_boosted and label is None and not is_held_out):
        return [], {}
    columns, owners = [], dict.fromkeys(part.owners, 0.0)
    for number, amount in enumerate(diagnostics.importance or column_importance(model)):
        owner, place = part.owner_of(number)
        held = model.owners.get(owner)
        columns.append((owner, held.column_names[place] if held else f"column {place + 1}", amount))
        owners[owner] += amount
    return columns, owners


def _measured(model: Model, scores: dict[str, Metrics], diagnostics: Diagnostics) -> Json:
    names, positive = class_names(model), positive_of_two(model)
    described: Json = {"task": "classification" if names else "regression"}
    described |= {"label": model.label.name} if model.label else {}
    described |= {"positive": names[positive]} if len(names) == 2 else {}
    return described | {
        "metrics": _in_label_units(model, scores),
        "importance": importance(model, diagnostics),
        "assessment": assessment(model, diagnostics, scores["train"].rows, positive),
    }


def _ensemble(model: Model) -> Json:
    """With `base`, the score that the trees' values add to: by class if there are over two."""
    trees = [name_tree(model, index).as_json() for index in range(len(model.shapes))]
    label, names = model.label, class_names(model)
    if len(names) > 2:
        trees = [{"class": names[index % len(names)]} | tree for index, tree in enumerate(trees)]
    if label is None or label.boosting is None:
        return {"trees": trees}
    base = [score * score_unit(label) for score in label.boosting.base]
    if not names:
        return {"trees": trees, "base": label.value(label.boosting.origin)}
    return {
        "trees": trees,
        "base": dict(zip(names, base, strict=True)) if len(base) > 1 else base[0],
    }


def _in_label_units(model: Model, scores: dict[str, Metrics]) -> Json:
    """Without the label owner's part, errors stay on the coordinator's scale from 0 to 1."""
    span, classes = model.label.span if model.label else 1.0, class_names(model)
    return {
        rows: metrics(own.scaled(span) if isinstance(own, RegressionMetrics) else own, classes)
        for rows, own in scores.items()
    }

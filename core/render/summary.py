"""A model's metrics and the importance of its columns, under the names that are at hand."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from vertree.core.model.storage import Model
from vertree.core.render.naming import class_names, name_tree, score_unit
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
        task = "classification" if coordinator.target.classes else "regression"
        alpha = coordinator.alpha
        if alpha and model.label:
            alpha = float(f"{alpha * model.label.span * model.label.span:.15g}")
        described |= {
            "job": coordinator.job,
            "protocol": coordinator.protocol,
            "task": task,
            "settings": coordinator.settings.model_dump(mode="json"),
            "alpha": alpha,
            "metrics": _in_label_units(model, coordinator.scores),
            "importance": importance(model),
        }
    if model.label and model.label.alone:
        described["label_owner_alone"] = _in_label_units(model, model.label.alone)
    return described


def metrics(scores: Metrics, classes: tuple[str, ...]) -> Json:
    """One set of metrics as JSON, with these names for the classes."""
    if isinstance(scores, RegressionMetrics):
        return asdict(scores)
    confusion: dict[str, dict[str, int]] = {}
    predicted: Counter[str] = Counter()
    for actual, guess, rows in scores.confusion:
        confusion.setdefault(classes[actual], {})[classes[guess]] = rows
        predicted[classes[guess]] += rows
    per_class = {}
    for name in classes:
        rows, right = sum(confusion.get(name, {}).values()), confusion.get(name, {}).get(name, 0)
        per_class[name] = {
            "rows": rows,
            "precision": right / predicted[name] if predicted[name] else None,
            "recall": right / rows if rows else None,
        }
    return vars(scores) | {"confusion": confusion, "classes": per_class}


def column_importance(model: Model) -> list[float]:
    """Each column's share of the fall in impurity, as in scikit-learn, or of boosting's gain."""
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


def importance(model: Model) -> Json:
    """The importance of the columns that have any, highest first, and of each owner."""
    part = model.coordinator
    assert part is not None
    if part.is_boosted and model.label is None:  # Only the label owner keeps the gains.
        return {"columns": [], "owners": {}}
    columns, owners = [], dict.fromkeys(part.owners, 0.0)
    for number, share in enumerate(column_importance(model)):
        owner, place = part.owner_of(number)
        held = model.owners.get(owner)
        name = held.column_names[place] if held else f"column {place + 1}"
        owners[owner] += share
        if share:
            columns.append(
                {"column": name, "owner": None if model.pooled else owner, "share": share}
            )
    columns.sort(key=lambda entry: -entry["share"])  # type: ignore[operator]
    return {"columns": columns, "owners": {} if model.pooled else owners}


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

"""A result's figures as DataFrames."""

from collections.abc import Sequence
from itertools import zip_longest

import pandas as pd

from vertree.core.render.effects import Effect
from vertree.core.render.summary import Json


def frames_of(described: Json, effects: Sequence[Effect]) -> dict[str, pd.DataFrame]:
    """Return the tables of a `summary` and its `effects`. One that does not apply is empty."""
    sets = described["metrics"]
    assessments = described.get("assessment", {})
    models = {"joint": sets, "alone": described.get("label_owner_alone", {})}
    metrics = [
        {"set": name, "model": model}
        | {key: value for key, value in scores.items() if not isinstance(value, dict)}
        for model, by_set in models.items()
        for name, scores in by_set.items()
    ]
    classes = [
        {"set": name, "class": label, **class_scores}
        for name, scores in sets.items()
        for label, class_scores in scores.get("classes", {}).items()
    ]
    confusion = [
        (name, actual, predicted, rows)
        for name, scores in sets.items()
        for actual, guesses in scores.get("confusion", {}).items()
        for predicted, rows in guesses.items()
    ]
    lift = [
        {"set": name, "estimate": key, "metric": assessment["metric"], **assessment[key]}
        for name, assessment in assessments.items()
        for key in ("joint", "alone", "lift")
        if assessment[key]
    ]
    folds = [
        {"fold": number, **fold}
        for number, fold in enumerate(assessments.get("cv", {}).get("folds", ()), 1)
    ]
    by_step = [
        (effect.name, effect.owner, name, step, score)
        for effect in effects
        for name, scores in effect.scores.items()
        for step, score in zip([*effect.steps, None], scores, strict=True)
    ]

    def listed(key: str, *columns: str) -> pd.DataFrame:
        entries = [
            {"set": name, **entry}
            for name, assessment in assessments.items()
            for entry in assessment[key]
        ]
        return pd.DataFrame(entries, columns=["set", *columns, "share", "predicted", "actual"])

    learning = [
        (name, curve["by"], step, *point)
        for name, assessment in assessments.items()
        if (curve := assessment.get("learning_curve"))
        for step, point in enumerate(zip_longest(curve["train"], curve["held_out"]))
    ]
    importance = described["importance"]
    class_keys = ["set", "class", "rows", "precision", "recall", "auc"]
    lift_keys = ["set", "estimate", "metric", "value", "low", "high"]
    return {
        "metrics": pd.DataFrame(metrics).set_index(["set", "model"]),
        "lift": pd.DataFrame(lift, columns=lift_keys).set_index(["set", "estimate"]),
        "folds": pd.DataFrame(folds, columns=["fold", "joint", "alone"]).set_index("fold"),
        "classes": pd.DataFrame(classes, columns=class_keys).set_index(["set", "class"]),
        "confusion": pd.DataFrame(confusion, columns=["set", "actual", "predicted", "rows"]),
        "bands": listed("bands"),
        "alone_bands": listed("alone_bands"),
        "deciles": listed("deciles", "decile", "rows"),
        "effects": pd.DataFrame(by_step, columns=["column", "owner", "class", "values", "effect"]),
        "learning_curve": pd.DataFrame(
            learning, columns=["set", "by", "step", "train", "held_out"]
        ),
        "importance": pd.DataFrame(importance["columns"], columns=["column", "owner", "share"]),
        "owners": pd.DataFrame(importance["owners"].items(), columns=["owner", "share"]),
    }

"""A job's settings as they took effect."""

from typing import Any

from vertree.core.model.parts import UsedSettings
from vertree.core.model.storage import Model
from vertree.core.render.labels import class_names
from vertree.core.tree.losses import loss_for

_SINGLE_TREE_ONLY = ("criterion", "prune", "alpha", "binary")


def resolved(model: Model, used: UsedSettings, alpha: float | None = None) -> dict[str, Any]:
    """Return the settings as JSON, with the value that the job chose for each that was left open.

    `alpha` is the price of a leaf that pruning used, if the parts at hand hold it.
    """
    settings = used.model_dump(mode="json")
    tree = settings["tree"]
    classes = len(class_names(model))
    tree["task"] = "classification" if classes else "regression"
    defaults: dict[str, Any] = {"regroup": True, "target_bins": 0, "alpha": alpha}
    if model.is_boosted:
        loss = model.label.loss if model.label else loss_for(classes, name=used.tree.loss)
        tree["loss"] = loss.name
        defaults["l2"] = loss.default_l2
    # A setting that an older format lacks had no effect on its model, and stays out.
    tree |= {name: value for name, value in defaults.items() if tree.get(name, value) is None}
    return settings


def in_effect(settings: dict[str, Any]) -> dict[str, Any]:
    """Flatten `resolved` settings, and leave out those that do not apply to this kind of model."""
    tree = settings["tree"]
    idle = {"tree", "class_weight" if tree["task"] == "regression" else "target_bins"}
    if tree["learner"] == "boost":
        idle.update(_SINGLE_TREE_ONLY)
    if tree["learner"] in ("cart", "id3"):
        idle.add("binary")
    flat = tree | settings
    if tree["task"] == "regression":  # Whichever criterion is set, it is one for classes.
        flat["criterion"] = "squared error"
    return {name: value for name, value in flat.items() if name not in idle and value is not None}

"""A job's settings as they took effect."""

from typing import Any

from vertree.core.model.parts import UsedSettings
from vertree.core.model.storage import Model
from vertree.core.render.labels import class_names
from vertree.core.tree.losses import loss_for


def resolved(model: Model, used: UsedSettings, alpha: float | None = None) -> dict[str, Any]:
    """Return the settings that bear on this model, each with the value that the job gave it.

    `alpha` is the price of a leaf that pruning used, if the parts at hand hold it.
    """
    job = used.model_dump(mode="json")
    settings: dict[str, Any] = job.pop("tree") | job
    classes = len(class_names(model))
    settings["task"] = "classification" if classes else "regression"
    defaults: dict[str, Any] = {"regroup": True, "target_bins": 0, "alpha": alpha}
    idle = {"target_bins" if classes else "class_weight"}
    if not classes:
        settings["criterion"] = "squared error"
    if settings["learner"] in ("cart", "id3"):
        idle.add("binary")
    if model.is_boosted:
        loss = model.label.loss if model.label else loss_for(classes, name=used.tree.loss)
        settings["loss"] = loss.name
        defaults["l2"] = loss.default_l2
        idle |= {"criterion", "prune", "binary"}
    chosen = {
        name: defaults.get(name) if value is None else value for name, value in settings.items()
    }
    return {name: value for name, value in chosen.items() if name not in idle and value is not None}

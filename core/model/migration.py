"""Bringing stored parts up to the present format, as they are read.

Each step takes and returns a part as JSON. Damage raises whatever the step trips over.
"""

from typing import Any

from vertree.core.settings.base import COORDINATOR


def from_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """Format 2 has a list of trees, and outcomes and sums by node."""
    values = values | {"format": 2}
    return _coordinator(values) if values["role"] == COORDINATOR else _owner(values)


def from_format_2(values: dict[str, Any]) -> dict[str, Any]:
    """Format 3 can be sealed. An older model is not, and its leaves stay with its label owner."""
    values = values | {"format": 3}
    if values["role"] == COORDINATOR and len(values["target"].get("weights", ())) > 2:
        tree = values["settings"]["tree"]
        if tree["learner"] == "boost":  # Each class was boosted against the rest.
            values["settings"] = values["settings"] | {"tree": tree | {"loss": "logistic"}}
    if not (label := values.get("label")):
        return values
    if label.get("boosting"):
        boosting = dict(label["boosting"])
        scale = {key: boosting.pop(key) for key in ("origin", "unit") if key in boosting}
        scale["loss"] = "squared" if label["classes"] is None else "logistic"
        values["label"] = label | {"boosting": boosting, "scale": scale}
    if values.get("protocol"):
        # Under mpc the label owner brings bins, and the thresholds of its tests will do for those.
        tests = [test for tree in values["trees"] for test in tree["tests"].values()]
        values["columns"] = {
            name: column | {"thresholds": _thresholds(tests, name)}
            for name, column in values["columns"].items()
        }
    return values


def _thresholds(tests: list[dict[str, Any]], column: str) -> list[float]:
    return sorted(
        {
            test["threshold"]
            for test in tests
            if test["column"] == column and test["threshold"] is not None
        }
    )


def _owner(values: dict[str, Any]) -> dict[str, Any]:
    fragment = dict(values.pop("fragment"))
    values |= {"columns": fragment.pop("columns"), "trees": [fragment]}
    if label := values.get("label"):
        of_leaves = label["outcomes"][::-1]
        by_node = [None if children else of_leaves.pop() for children in fragment["shape"]]
        values["label"] = label | {"outcomes": by_node + of_leaves}
    return values


def _coordinator(values: dict[str, Any]) -> dict[str, Any]:
    sums = values.pop("counts")
    target = dict(values["target"])
    if (levels := target.pop("levels")) is not None:
        # A node had a count for each level of the target, and now has the target's sum and a count.
        target = {"top": 2 ** (62 - sum(sums[0]).bit_length())}
        levels = [round(float(level) * target["top"]) for level in levels]
        sums = [
            [sum(int(n) * level for n, level in zip(counts, levels, strict=True)), sum(counts)]
            for counts in sums
        ]
    tree = {"shape": values.pop("shape"), "splits": values.pop("splits"), "sums": sums}
    return values | {"target": target, "trees": [tree]}

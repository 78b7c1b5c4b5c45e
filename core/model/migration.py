"""Bringing stored parts of format 1 up to format 2, as they are read."""

from typing import Any

from vertree.core.settings.base import COORDINATOR


def from_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """The same part as JSON of format 2. Damage raises whatever it trips over."""
    values = values | {"format": 2}
    return _coordinator(values) if values["role"] == COORDINATOR else _owner(values)


def _owner(values: dict[str, Any]) -> dict[str, Any]:
    fragment = dict(values.pop("fragment"))
    values |= {"columns": fragment.pop("columns"), "trees": [fragment]}
    if label := values.get("label"):
        of_leaves = label["outcomes"][::-1]
        by_node = [None if children else of_leaves.pop() for children in fragment["shape"]]
        values["label"] = label | {"outcomes": by_node + of_leaves}
    return values


def _coordinator(values: dict[str, Any]) -> dict[str, Any]:
    sums, target = values.pop("counts"), dict(values["target"])
    if (levels := target.pop("levels")) is not None:
        # A node had a count for each level of the target, and now has the target's sum and a count.
        target = {"top": 2 ** (62 - sum(sums[0]).bit_length())}
        levels = [round(float(level) * target["top"]) for level in levels]
        sums = [
            [sum(int(n) * level for n, level in zip(own, levels, strict=True)), sum(own)]
            for own in sums
        ]
    tree = {"shape": values.pop("shape"), "splits": values.pop("splits"), "sums": sums}
    return values | {"target": target, "trees": [tree]}

"""A boosted model in a few lines, since nobody reads fifty trees."""

from collections import Counter

from vertree.core.errors import printable
from vertree.core.model.storage import Model
from vertree.core.render.naming import class_names, name_tree
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.tree import depth_of

_MOST_COLUMNS = 10


def as_overview(model: Model) -> str:
    """The model's size, and the columns that it splits on most often, as far as they are named."""
    roots = [name_tree(model, index) for index in range(len(model.shapes))]
    depth, leaves = max(map(depth_of, model.shapes)), sum(shape.count(0) for shape in model.shapes)
    outputs = outputs_for(len(class_names(model)))
    rounds = f", {len(roots) // outputs:,} for each of {outputs:,} classes," if outputs > 1 else ""
    lines = [
        f"{len(roots):,} boosted trees{rounds} of depth up to {depth}, with {leaves:,} leaves."
    ]
    inner = (node for root in roots for node in root.depth_first() if node.column)
    uses = Counter(
        node.column + (f" [{node.owner}]" if node.owner else "") for node in inner if node.column
    )
    if uses:
        lines.append(
            "Splits: "
            + ", ".join(f"{name} ({count:,})" for name, count in uses.most_common(_MOST_COLUMNS))
        )
        lines[-1] += ", …" if len(uses) > _MOST_COLUMNS else ""
    lines.append("vertree show --tree N draws any one of them.")
    return "\n".join(map(printable, lines))

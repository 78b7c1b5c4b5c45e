"""A boosted model in a few lines, since nobody reads fifty trees."""

from collections import Counter

from vertree.core.errors import printable
from vertree.core.model.storage import Model
from vertree.core.render.naming import class_names, name_tree
from vertree.core.tree.gradients import outputs_for
from vertree.core.tree.tree import depth_of

HOW_TO_DRAW = "vertree show --tree N draws any one of the trees."

_MOST_COLUMNS = 10


def as_overview(model: Model) -> str:
    """The model's size, and the columns that it splits on most often, as far as they are named."""
    trees, outputs = len(model.shapes), outputs_for(len(class_names(model)))
    depth, leaves = max(map(depth_of, model.shapes)), sum(shape.count(0) for shape in model.shapes)
    size = f"{trees:,} boosted tree{'' if trees == 1 else 's'}"
    if outputs > 1:
        size += f", {trees // outputs:,} for each of {outputs:,} classes,"
    lines = [f"{size} of depth up to {depth}, with {leaves:,} lea{'f' if leaves == 1 else 'ves'}."]
    uses = Counter(
        f"{node.column} [{node.owner}]" if node.owner else node.column
        for index in range(trees)
        for node in name_tree(model, index).depth_first()
        if node.column
    )
    if uses:
        listed = [f"{name} ({count:,})" for name, count in uses.most_common(_MOST_COLUMNS)]
        lines.append(f"Splits: {', '.join(listed)}{', …' if len(uses) > len(listed) else '.'}")
    if model.has_weighted_classes:
        lines.append("It was trained with class weights, so its probabilities are weighted.")
    return "\n".join(map(printable, lines))


def caption(model: Model, index: int) -> str:
    """Which tree this is, counting from 1, and what its leaves mean."""
    which, names = f"Tree {index + 1:,} of {len(model.shapes):,}.", class_names(model)
    if model.label is None:
        return f"{which} Only the label owner's part has the leaves' values."
    if not names:
        return printable(f"{which} Each leaf adds to the predicted {model.label.name}.")
    favoured = names[index % len(names)] if len(names) > 2 else names[-1]
    odds = "weighted log-odds" if model.has_weighted_classes else "log-odds"
    return printable(f"{which} Each leaf adds to the {odds} of {model.label.name} = {favoured}.")

"""A tree's splits in words, as far as the parts at hand can name them."""

from vertree.core.model.parts import SplitTest, UsedColumn
from vertree.core.model.storage import Model
from vertree.core.render.nodes import OR_MISSING, NamedNode
from vertree.core.tree.tree import children_in


def name_splits(model: Model, index: int) -> list[NamedNode]:
    """Return one tree's linked nodes by number, with their columns and tests but no outcomes."""
    coordinator = model.coordinator
    shape = model.shapes[index]
    splits = coordinator.trees[index].splits if coordinator else (None,) * len(shape)
    nodes = [NamedNode(number) for number in range(len(shape))]
    for node, children, split in zip(nodes, children_in(shape), splits, strict=True):
        node.children = [nodes[child] for child in children]
        for branch, child in enumerate(node.children, 1):
            child.parent = node
            child.test = f"takes branch {branch}"
        if coordinator and split:
            node.owner, place = coordinator.owner_of(split.route.column)
            node.column = f"column {place + 1}"
            node.subject = node.column
    for owner, part in model.opened().owners.items():
        for number, test in part.trees[index].tests.items() if part.trees else ():
            node = nodes[number]
            split = splits[number]
            node.column = test.column
            node.owner = None if model.pooled else owner
            node.subject = _subject(model, owner, test.column)
            texts = _tests(
                test, part.columns[test.column], shape[number], split.seen if split else None
            )
            for child, text in zip(node.children, texts, strict=True):
                child.test = text
    return nodes


def _subject(model: Model, owner: str, column: str) -> str:
    """Return a column's name, with its owner in front if two owners use that name."""
    is_ambiguous = sum(column in part.column_names for part in model.owners.values()) > 1
    return f"{owner}.{column}" if is_ambiguous else column


def _tests(
    test: SplitTest, column: UsedColumn, branches: int, seen: tuple[int, ...] | None
) -> list[str]:
    """Return each branch's test. Given the bins `seen` in training, it names only those."""
    if column.bins:
        groups: list[list[str]] = [[] for _ in range(branches)]
        for number in range(len(column.bins)) if seen is None else seen:
            if number < len(column.bins):
                groups[test.branches[number]] += column.bins[number]
        texts = [_membership(group) for group in groups]
        missing = test.branches[-2]
        had_missing = seen is None or len(column.bins) in seen
    elif test.threshold is None:
        return ["is not missing", "is missing"]
    else:
        edge = column.type.text(test.threshold)
        texts = [f"<= {edge}", f"> {edge}"]
        missing = test.branches[-1]
        had_missing = seen is None or bool(seen)
    if had_missing:
        texts[missing] = texts[missing] + OR_MISSING if texts[missing] else "is missing"
    return texts


def _membership(values: list[str]) -> str:
    if len(values) > 1:
        return f"in {{{', '.join(values)}}}"
    return f"= {values[0]}" if values else ""

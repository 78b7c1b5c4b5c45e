"""The tree as an outline, and as rules."""

from vertree.core.errors import printable
from vertree.core.render.nodes import USUAL_DIGITS, NamedNode, Rate
from vertree.core.tables.table import number_text
from vertree.core.tree.metrics import significant

LONGEST_TEST = 160
"""Beyond this a set of categories is cut short, except in rules and JSON."""

_MOST_CLASSES_LISTED = 6


def shortened(text: str, most: int) -> str:
    """Return `text` in at most `most` characters, with its middle left out if need be."""
    half = most // 2
    return text if len(text) <= most else f"{text[: half - 1]}…{text[-half:]}"


def outcome(node: NamedNode) -> str:
    """Return what a leaf predicts, and on how many training rows."""
    facts = [] if node.rows is None else [f"{node.rows:,} row{'' if node.rows == 1 else 's'}"]
    counts = node.counts or {}
    total = sum(counts.values())
    if counts and (wrong := total - counts[str(node.prediction)]):
        facts.append(
            f"{_percent_of(wrong, total)} wrong by weight"
            if node.is_weighted
            else f"{wrong:,} wrong"
        )
    return prediction(node) + (f" ({', '.join(facts)})" if facts else "")


def leaf_facts(node: NamedNode) -> list[str]:
    """Return a leaf's outcome, and then its rate if it has one."""
    if node.rate is None:
        return [outcome(node)]
    return [outcome(node), f"{rate_name(node.rate)} = {percentage(node.rate.probability)}"]


def rate_name(rate: Rate) -> str:
    """Return a name like "P(yes)" or "weighted P(yes)". A bare "P" is the predicted class's."""
    name = "P" if rate.of is None else f"P({rate.of})"
    return f"weighted {name}" if rate.is_weighted else name


def percentage(fraction: float) -> str:
    """Return a fraction as a percentage of about three digits. Only 0 and 1 read 0% and 100%."""
    if 0.1 <= fraction <= 0.999:
        decimals = 1
    elif 0.01 <= fraction < 0.1:
        decimals = 2
    else:
        decimals = 3
    least = 1e-5
    if 0 < fraction < 1:
        fraction = min(max(fraction, least), 1 - least)
    return f"{round(100 * fraction, decimals):g}%"


def prediction(node: NamedNode) -> str:
    """Return a node's class or value, or a question mark if no part at hand holds it."""
    if node.value is not None:
        return f"{node.value:+.4g}"
    if isinstance(node.prediction, float):
        if node.digits > USUAL_DIGITS:
            return number_text(significant(node.prediction, node.digits))
        return f"{node.prediction:.{USUAL_DIGITS}g}"
    return "?" if node.prediction is None else node.prediction


def as_text(root: NamedNode, most_lines: int | None = None) -> str:
    """Return an outline with a line for each branch.

    Given `most_lines`, of at least 2, it keeps the upper levels and counts the leaves left out.
    """
    nodes = root.depth_first()
    shown = nodes if most_lines is None else _upper_nodes(root, most_lines)
    numbers = {node.number for node in shown}
    lines = [_heading(root)]
    indents = {root.number: ""}
    for node in nodes:
        if (parent := node.parent) and node.number in numbers:
            is_last = node is parent.children[-1]
            indents[node.number] = indents[parent.number] + ("   " if is_last else "│  ")
            line = indents[parent.number] + ("└─ " if is_last else "├─ ")
            line += f"{parent.column or '?'} {shortened(node.test, LONGEST_TEST)}"
            line += f" [{parent.owner}]" if parent.owner else ""
            if not node.children:
                line += f" → {', '.join(leaf_facts(node))}"
            elif node.children[0].number not in numbers:
                line += f" {_folded([node])}"
            lines.append(line)
    if left_out := [child for child in root.children if child.number not in numbers]:
        lines.append(f"└─ {_folded(left_out)}")
    return "\n".join(map(printable, lines))


def as_rules(root: NamedNode) -> str:
    """Return a line for each leaf, in the form that `hide` takes."""
    leaves = (node for node in root.depth_first() if not node.children)
    return "\n".join(printable(f"{leaf.rule() or 'always'} => {outcome(leaf)}") for leaf in leaves)


def _upper_nodes(root: NamedNode, most_lines: int) -> list[NamedNode]:
    """Return the nodes that get a line.

    Whole levels are taken while they fit. In the next, the splits with the most rows come first.
    """
    if 1 + len(root.children) > most_lines:
        # The heading takes one line, and the count of what is left out takes another.
        return [root, *root.children[: max(most_lines - 2, 0)]]
    shown = [root]
    level = [root]
    while level:
        below: list[NamedNode] = []
        is_whole = True
        for node in sorted(level, key=lambda node: -(node.rows or 0)):
            if len(shown) + len(below) + len(node.children) <= most_lines:
                below += node.children
            else:
                is_whole = False
        shown += below
        level = below if is_whole else []
    return shown


def _folded(branches: list[NamedNode]) -> str:
    leaves = sum(not node.children for branch in branches for node in branch.depth_first())
    return f"… {leaves:,} more lea{'f' if leaves == 1 else 'ves'}"


def _heading(root: NamedNode) -> str:
    if not root.children:
        return f"all rows → {', '.join(leaf_facts(root))}"
    if root.rows is None:
        return "all rows"
    if root.counts is None:
        mean = "weighted mean" if root.is_weighted else "mean"
        return f"{root.rows:,} rows, {mean} {prediction(root)}"
    if len(root.counts) > _MOST_CLASSES_LISTED:
        return f"{root.rows:,} rows in {len(root.counts):,} classes"
    if root.is_weighted:
        total = sum(root.counts.values())
        classes = (f"{name} ({_percent_of(weight, total)})" for name, weight in root.counts.items())
        return f"{root.rows:,} rows, by weight: {', '.join(classes)}"
    classes = (f"{name} ({count:,})" for name, count in root.counts.items())
    return f"{root.rows:,} rows: {', '.join(classes)}"


def _percent_of(part: float, whole: float) -> str:
    return f"{100 * part / whole:.3g}%"

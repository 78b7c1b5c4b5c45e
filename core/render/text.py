"""The tree as an outline, and as rules."""

from vertree.core.errors import printable
from vertree.core.render.naming import NamedNode

LONGEST_TEST = 160
"""Beyond this a set of categories is cut short, except in rules and JSON."""

_MOST_CLASSES_LISTED = 6


def shortened(text: str, most: int) -> str:
    """At most `most` characters, with the middle left out."""
    half = most // 2
    return text if len(text) <= most else f"{text[: half - 1]}…{text[-half:]}"


def outcome(node: NamedNode) -> str:
    """What a leaf predicts, and on how many training rows."""
    facts = [] if node.rows is None else [f"{node.rows:,} row{'' if node.rows == 1 else 's'}"]
    counts = node.counts or {}
    total = sum(counts.values())
    if counts and (wrong := total - counts[str(node.prediction)]):
        facts.append(
            f"{_share(wrong, total)} wrong by weight" if node.is_weighted else f"{wrong:,} wrong"
        )
    return prediction(node) + (f" ({', '.join(facts)})" if facts else "")


def prediction(node: NamedNode) -> str:
    """A class, a value, or a question mark without the part that knows."""
    if node.value is not None:
        return f"{node.value:+.4g}"
    if isinstance(node.prediction, float):
        return f"{node.prediction:.6g}"
    return "?" if node.prediction is None else node.prediction


def as_text(root: NamedNode) -> str:
    """An outline with a line for each branch."""
    lines, indents = [_heading(root)], {root.number: ""}
    for node in root.depth_first():
        if parent := node.parent:
            is_last = node is parent.children[-1]
            indents[node.number] = indents[parent.number] + ("   " if is_last else "│  ")
            line = indents[parent.number] + ("└─ " if is_last else "├─ ")
            line += f"{parent.column or '?'} {shortened(node.test, LONGEST_TEST)}"
            line += f" [{parent.owner}]" if parent.owner else ""
            lines.append(line if node.children else f"{line} → {outcome(node)}")
    return "\n".join(map(printable, lines))


def as_rules(root: NamedNode) -> str:
    """A line for each leaf, in the form that `hide` takes."""
    leaves = (node for node in root.depth_first() if not node.children)
    return "\n".join(printable(f"{leaf.rule() or 'always'} => {outcome(leaf)}") for leaf in leaves)


def _heading(root: NamedNode) -> str:
    if not root.children:
        return f"all rows → {outcome(root)}"
    if root.rows is None:
        return "all rows"
    if root.counts is None:
        mean = "weighted mean" if root.is_weighted else "mean"
        return f"{root.rows:,} rows, {mean} {prediction(root)}"
    if len(root.counts) > _MOST_CLASSES_LISTED:
        return f"{root.rows:,} rows in {len(root.counts):,} classes"
    if root.is_weighted:
        total = sum(root.counts.values())
        shares = (f"{name} ({_share(weight, total)})" for name, weight in root.counts.items())
        return f"{root.rows:,} rows, by weight: {', '.join(shares)}"
    return f"{root.rows:,} rows: " + ", ".join(f"{name} ({n:,})" for name, n in root.counts.items())


def _share(part: float, whole: float) -> str:
    return f"{100 * part / whole:.3g}%"

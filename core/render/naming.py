"""The tree in words, as far as the parts at hand can name it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vertree.core.model.parts import LabelPart, SplitTest, UsedColumn
from vertree.core.model.storage import Model
from vertree.core.tables.table import category_finder
from vertree.core.tree.gradients import ONE
from vertree.core.tree.objectives import likeliest
from vertree.core.tree.tree import children_in


@dataclass(frozen=True)
class Rate:
    """One class's share of a node, from 0 to 1."""

    share: float
    of: str | None
    """The positive one of two classes. With more it is None, and the class is the predicted one."""
    is_weighted: bool = False
    """Whether class weights have shifted it."""


@dataclass
class NamedNode:
    """A field is None where it does not apply, or where the part that holds it is absent."""

    number: int
    rows: int | None = None
    counts: dict[str, float] | None = None
    """Each class's rows or, if rows have weights, their weight."""
    is_weighted: bool = False
    prediction: str | float | None = None
    rate: Rate | None = None
    """In a single tree with classes."""
    mean: float | None = None
    """In a regression tree: the prediction as a number, even where that is a duration's text."""
    value: float | None = None
    """In a boosted tree, what it adds to the score."""
    column: str | None = None
    owner: str | None = None
    subject: str = "?"
    """The column as rules name it: with its owner in front if two owners use the name."""
    test: str = ""
    """What the parent's column is for the rows that come here."""
    parent: "NamedNode | None" = field(default=None, repr=False, compare=False)
    children: list["NamedNode"] = field(default_factory=list)

    @property
    def condition(self) -> str:
        """The test that leads here, with its column."""
        return f"{self.parent.subject} {self.test}" if self.parent else ""

    def path(self) -> list["NamedNode"]:
        """The nodes from below the root down to this one."""
        nodes = [self]
        while nodes[-1].parent:
            nodes.append(nodes[-1].parent)
        return nodes[-2::-1]

    def rule(self) -> str:
        """All the conditions on the way here."""
        return " and ".join(node.condition for node in self.path())

    def depth_first(self) -> list["NamedNode"]:
        """This node and those below, in the order in which an outline lists them."""
        nodes, waiting = [], [self]
        while waiting:
            nodes.append(waiting.pop())
            waiting += reversed(nodes[-1].children)
        return nodes

    def as_json(self) -> dict[str, Any]:
        """The `tree` of the JSON output."""
        entries: dict[int, dict[str, Any]] = {}
        for node in reversed(self.depth_first()):
            keys = ("rows", "counts", "prediction", "value", "column", "owner")
            entry = {key: getattr(node, key) for key in keys if getattr(node, key) is not None}
            if node.children:
                entry["branches"] = [
                    {"test": child.test, "node": entries[child.number]} for child in node.children
                ]
            entries[node.number] = entry
        return entries[self.number]


def name_tree(model: Model, index: int = 0) -> NamedNode:
    """The root of the model's tree or, if it is boosted, of the one with this index."""
    coordinator, shape = model.coordinator, model.shapes[index]
    splits = coordinator.trees[index].splits if coordinator else (None,) * len(shape)
    nodes = [NamedNode(number) for number in range(len(shape))]
    for node, children, split in zip(nodes, children_in(shape), splits, strict=True):
        node.children = [nodes[child] for child in children]
        for branch, child in enumerate(node.children, 1):
            child.parent, child.test = node, f"takes branch {branch}"
        if coordinator and split:
            node.owner, place = coordinator.owner_of(split.route.column)
            node.column = node.subject = f"column {place + 1}"
    if model.is_boosted:
        _name_values(model.label, index, nodes)
    else:
        _name_outcomes(model, nodes)
    for owner, trees in model.own_trees.items():
        part = model.owners[owner]
        for number, test in trees[index].tests.items():
            node, split = nodes[number], splits[number]
            node.column, node.owner = test.column, None if model.pooled else owner
            node.subject = column_subject(model, owner, test.column)
            texts = _tests(
                test, part.columns[test.column], shape[number], split.seen if split else None
            )
            for child, text in zip(node.children, texts, strict=True):
                child.test = text
    return nodes[0]


def column_subject(model: Model, owner: str, column: str) -> str:
    """A column's name, with its owner in front if two owners use that name."""
    shared = sum(column in part.column_names for part in model.owners.values()) > 1
    return f"{owner}.{column}" if shared else column


def class_names(model: Model) -> tuple[str, ...]:
    """Numbered without the label owner's part, and empty in regression."""
    if model.label or model.coordinator is None:
        return (model.label.classes if model.label else None) or ()
    return tuple(f"class {at + 1}" for at in range(model.coordinator.target.classes))


def score_unit(label: LabelPart) -> float:
    """What a boosted score of 1 is, in log-odds or in the label's units."""
    assert label.boosting is not None
    return 1 / ONE if label.classes else label.boosting.unit * label.span


def _name_values(label: LabelPart | None, index: int, nodes: list[NamedNode]) -> None:
    if label and label.boosting:
        for node, score in zip(nodes, label.boosting.values[index], strict=True):
            node.value = score * score_unit(label)


def _name_outcomes(model: Model, nodes: list[NamedNode]) -> None:
    names, label = class_names(model), model.label
    outcomes: list[Sequence[float] | None] = [*label.outcomes] if label else [None] * len(nodes)
    if coordinator := model.coordinator:
        objective, sums = coordinator.objective, coordinator.sums
        row_weight = coordinator.target.row_weight
        for node, own, rows, values in zip(
            nodes,
            sums.T.tolist(),
            objective.rows(sums).tolist(),
            objective.values(sums).tolist(),
            strict=True,
        ):
            node.rows, outcomes[node.number] = rows, outcomes[node.number] or values
            node.is_weighted = row_weight is not None
            weighted = own if row_weight is None else [_tidy(count * row_weight) for count in own]
            node.counts = dict(zip(names, weighted, strict=False)) if names else None
    positive, is_weighted = positive_of_two(model), model.has_weighted_classes
    for node, outcome in zip(nodes, outcomes, strict=True):
        if outcome and names:
            predicted = int(likeliest(np.array([outcome]))[0])
            node.prediction = names[predicted]
            if len(names) == 2:
                node.rate = Rate(outcome[positive], names[positive], is_weighted)
            elif len(names) > 2:
                node.rate = Rate(outcome[predicted], None, is_weighted)
        elif outcome:
            node.prediction = _value(label, outcome[0])
            node.mean = label.value(outcome[0]) if label else outcome[0]


def positive_of_two(model: Model) -> int:
    """The class that the label owner named in training, or else the second."""
    for part in model.owners.values():
        if part.label and part.label.classes and part.reading.positive is not None:
            number_of = category_finder(part.label.classes, part.label.type.keep_case)
            if (number := number_of(part.reading.positive)) is not None:
                return number
    return 1


def _value(label: LabelPart | None, scaled: float) -> float | str:
    """A regression's value. A duration is text, so that it has its unit."""
    value = label.value(scaled) if label else scaled
    if label and label.type.kind == "duration":
        return label.type.text(round(value) if abs(value) >= 60 else value)
    return value


def _tidy(weight: float) -> float:
    rounded = float(f"{weight:.9g}")
    return int(rounded) if rounded.is_integer() else rounded


def _tests(
    test: SplitTest, column: UsedColumn, branches: int, seen: tuple[int, ...] | None
) -> list[str]:
    """Each branch's test. Given the bins `seen` in training, it names those and no others."""
    if column.bins:
        groups: list[list[str]] = [[] for _ in range(branches)]
        for number in range(len(column.bins)) if seen is None else seen:
            if number < len(column.bins):
                groups[test.branches[number]] += column.bins[number]
        texts = [_membership(group) for group in groups]
        missing, had_missing = test.branches[-2], seen is None or len(column.bins) in seen
    elif test.threshold is None:
        return ["is not missing", "is missing"]
    else:
        edge = column.type.text(test.threshold)
        texts = [f"<= {edge}", f"> {edge}"]
        missing, had_missing = test.branches[-1], seen is None or bool(seen)
    if had_missing:
        texts[missing] = f"{texts[missing]} or missing" if texts[missing] else "is missing"
    return texts


def _membership(values: list[str]) -> str:
    if len(values) > 1:
        return f"in {{{', '.join(values)}}}"
    return f"= {values[0]}" if values else ""

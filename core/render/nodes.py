"""A tree whose splits and outcomes are in words, which every form of output is made from."""

from dataclasses import dataclass, field
from typing import Any

USUAL_DIGITS = 6
OR_MISSING = " or missing"
"""Ends the test of the branch that missing values take too."""


@dataclass(frozen=True)
class Rate:
    """The probability that a node gives to one class."""

    probability: float
    of: str | None
    """The positive one of two classes. With more it is None, and the class is the predicted one."""
    is_weighted: bool = False
    """Whether class weights have shifted it."""


@dataclass
class NamedNode:
    """One node of a tree.

    A field is None where it does not apply, or where the part that holds it is absent.
    """

    number: int
    rows: int | None = None
    counts: dict[str, float] | None = None
    """Each class's rows or, if rows have weights, their weight."""
    is_weighted: bool = False
    """Whether the training rows had weights."""
    prediction: str | float | None = None
    rate: Rate | None = None
    """Only a single tree with classes has rates."""
    mean: float | None = None
    """In a regression tree: the prediction as a number, even where that is a duration's text."""
    digits: int = USUAL_DIGITS
    """In a regression tree: how many significant digits of the prediction are printed."""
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
        """Return the nodes from below the root down to this one."""
        nodes = [self]
        while nodes[-1].parent:
            nodes.append(nodes[-1].parent)
        return nodes[:-1][::-1]

    def rule(self) -> str:
        """Return the conditions on the way from the root to this node, joined by "and".

        Among several, one that ends with "or missing" is in brackets.
        """
        conditions = [node.condition for node in self.path()]
        return " and ".join(
            f"({condition})"
            if len(conditions) > 1 and condition.endswith(OR_MISSING)
            else condition
            for condition in conditions
        )

    def depth_first(self) -> list["NamedNode"]:
        """Return this node and those below, in the order in which an outline lists them."""
        nodes = []
        waiting = [self]
        while waiting:
            nodes.append(waiting.pop())
            waiting += reversed(nodes[-1].children)
        return nodes

    def as_json(self) -> dict[str, Any]:
        """Return this node and those below as nested dictionaries: the JSON output's `tree`."""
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

"""Finding a rule in a tree, and deciding whether an edited table still gives it away."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from itertools import chain

import numpy as np

from vertree.core.errors import InputError, printable, quoted
from vertree.core.hiding.trees import Edits, RecipientTree, Way, edited, recipients_trees
from vertree.core.settings.training import TreeSettings
from vertree.core.system.arrays import Flags
from vertree.core.tables.table import category_key

MOST_OVERLAP = 0.8
"""Jaccard, between the rule's rows and those of any node."""


@dataclass(frozen=True)
class Rule:
    text: str
    way: Way
    rows: Flags
    parent_rows: Flags

    @classmethod
    def named(cls, text: str, tree: RecipientTree) -> "Rule":
        ways = {printable(node.rule()): way for way, node in tree.nodes.items() if way}
        for same in (str, _key):
            for rule, way in ways.items():
                if same(rule) in (same(text), same(text.rpartition("=>")[0])):
                    return cls.at(way, tree)
        nearest = "; ".join(map(repr, get_close_matches(text, ways, n=3, cutoff=0)))
        hint = f"the nearest are {nearest}" if ways else "it is a single leaf"
        raise InputError(
            f"the tree with exact thresholds (see --list) has no rule {quoted(text)}; {hint}"
        )

    @classmethod
    def at(cls, way: Way, tree: RecipientTree) -> "Rule":
        own, parent = (np.isin(tree.rows[()], tree.rows[place]) for place in (way, way[:-1]))
        return cls(tree.nodes[way].rule(), way, own, parent)

    @property
    def column(self) -> str:
        return self.way[-1][0]

    @property
    def can_stay_in_parent(self) -> bool:
        """Otherwise the parent itself, once a leaf, would give the rule's rows away."""
        return bool(self.rows.sum() <= MOST_OVERLAP * self.parent_rows.sum())


@dataclass(frozen=True)
class Leak:
    rule: Rule
    tree: RecipientTree
    way: Way
    """To the node that gives the rule away."""

    @classmethod
    def within(cls, tree: RecipientTree, rule: Rule) -> "Leak | None":
        size, parent_size = rule.rows.sum(), rule.parent_rows.sum()
        for way, rows in tree.rows.items():
            shared = rule.rows[rows].sum()
            if shared > MOST_OVERLAP * (size + len(rows) - shared):
                return cls(rule, tree, way)
            if tree.nodes[way].column == rule.column and (
                way == rule.way[:-1] or len(rows) == parent_size == rule.parent_rows[rows].sum()
            ):
                children = [
                    (*way, (rule.column, at)) for at in range(len(tree.nodes[way].children))
                ]
                return cls(
                    rule, tree, max(children, key=lambda at: rule.rows[tree.rows[at]].mean())
                )
        return None


@dataclass(frozen=True)
class Goal:
    original: RecipientTree
    settings: TreeSettings
    rules: Sequence[Rule]
    due: int | None = None
    """How many of the rules must be hidden so far. None: all."""

    @property
    def due_rules(self) -> Sequence[Rule]:
        return self.rules[: self.due]

    @cached_property
    def other_nodes(self) -> list[Way]:
        """Those that are not below any rule's parent."""
        parents = [rule.way[:-1] for rule in self.rules]
        return [
            way
            for way in self.original.nodes
            if not any(
                len(way) > len(parent) and way[: len(parent)] == parent for parent in parents
            )
        ]


@dataclass(frozen=True)
class Verdict:
    """What some edits achieve. Each tree is grown only when a question needs it."""

    goal: Goal
    edits: Edits

    @cached_property
    def tree(self) -> RecipientTree:
        return RecipientTree.on(edited(self.goal.original.table, self.edits), self.goal.settings)

    @cached_property
    def lost(self) -> list[Way]:
        """The other nodes that are gone, or that hold other rows, the edited ones aside."""
        before, after = self.goal.original.rows, self.tree.rows
        untouched = ~np.isin(before[()], [row for row, _ in self.edits])
        return [
            way
            for way in self.goal.other_nodes
            if way not in after
            or not np.array_equal(
                before[way][untouched[before[way]]], after[way][untouched[after[way]]]
            )
        ]

    @property
    def kept(self) -> float:
        return 1 - len(self.lost) / len(self.goal.other_nodes)

    @property
    def is_local(self) -> bool:
        """Every other split stays, and so does every row of every other node."""
        before, after = self.goal.original.rows, self.tree.rows
        return not self.lost and all(
            len(before[at]) == len(after[at]) for at in self.goal.other_nodes
        )

    @property
    def parents_are_leaves(self) -> bool:
        parents = (self.tree.nodes.get(rule.way[:-1]) for rule in self.goal.due_rules)
        return not any(parent and parent.children for parent in parents)

    @cached_property
    def leak(self) -> Leak | None:
        trees = chain([self.tree], recipients_trees(self.tree.table, self.goal.settings))
        leaks = (Leak.within(tree, rule) for tree in trees for rule in self.goal.due_rules)
        return next(filter(None, leaks), None)


def _key(rule: str) -> list[str]:
    return [category_key(word) for word in rule.split()]
